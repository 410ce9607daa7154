package store

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/share"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// recordBytes is what a limit, its usage or the rest of a status is reckoned at on the wire.
const recordBytes = 48

// Result is the answer to a Call.
type Result struct {
	Verdict  rule.Verdict // OpAllow and OpWait; Changed and Imposed are set by any operation
	Refusal  Refusal      // OpWait
	Degraded bool         // it was made without the key's state, or may have been
	FellBack bool         // the key's primary did not answer. It stays on the member that asked.
	Detail   *Detail      // nil on a plain Allow
}

// Detail holds the answers of rare operations. It does not change once it is given.
type Detail struct {
	Own       *OwnLimits // that the Verdict's Meter counts in, in place of the policy's
	Status    *Status    // OpStatus
	Keys      []Listed   // OpLocks, OpKeys, OpTop and OpPeriods, in the order of their keys
	Records   []byte     // OpDump, likewise by policy and key; their instants count from the answer
	Truncated bool       // more keys follow
}

// Lock is a lock that began or grew.
type Lock struct {
	Policy, Key string
	For         time.Duration
	Earned      bool
}

// OwnLimits are the limits that a key was given in place of its policy's.
type OwnLimits struct {
	Limits []spec.Limit // in a Status, those that are displaced and still billed follow
	For    time.Duration
}

// Or gives o's limits, or a policy's if o is nil.
func (o *OwnLimits) Or(policy []spec.Limit) []spec.Limit {
	if o == nil {
		return policy
	}
	return o.Limits
}

// Status is how a key stands.
type Status struct {
	Usage []rule.Usage // of each limit
	Own   *OwnLimits
	Rate  float64 // the part of the rates that is in force

	LockedFor, PausedFor time.Duration
	LockedByHand         bool
	Offences, Waiting    int
	Shares               share.Status

	rule.Statement
}

// Listed is one key of a list.
type Listed struct {
	Key    string
	Rank   int64 // OpTop: what it has used of the limit
	Status       // OpPeriods: only its Periods
}

// Bytes is about how much room the key takes on the wire.
func (l *Listed) Bytes() int { return len(l.Key) + l.Status.Bytes() }

// Bytes is about how much room st takes on the wire.
func (st *Status) Bytes() int {
	n := recordBytes*(1+len(st.Usage)) + st.Own.Bytes()
	for i := range st.Credits {
		n += recordBytes + len(st.Credits[i].ID)
	}
	for i := range st.Periods {
		n += recordBytes + len(st.Periods[i].Limit.Zone)
	}
	for _, t := range st.Shares.Tenants {
		n += recordBytes + len(t.Name)
	}
	if st.Current != nil {
		n += recordBytes + len(st.Current.Limit.Zone)
	}
	return n
}

// Bytes is about how much room o takes on the wire. It may be nil.
func (o *OwnLimits) Bytes() (n int) {
	for _, l := range o.Or(nil) {
		n += recordBytes + len(l.Zone)
	}
	return n
}

func status(s *state.State, p *spec.Policy, now state.Now) Status {
	h, limits := rule.HoldsOf(s, p, now), rule.LimitsOf(s, p, now)
	st := Status{LockedFor: h.LockedFor, PausedFor: h.PausedFor, LockedByHand: h.LockedByHand, Offences: h.Offences, Statement: rule.StatementOf(s, now)}
	if limits.Own != nil {
		st.Own = &OwnLimits{slices.Clip(limits.Own.Limits), limits.OwnFor}
	}
	inForce := limits.InForce()
	if i := slices.IndexFunc(inForce, func(m *spec.Meter) bool { return m.IsPacer }); i >= 0 {
		inForce = inForce[:i]
	}
	meters := slices.Concat(inForce, limits.Displaced())
	st.Usage, st.Rate = make([]rule.Usage, len(meters)), rule.RateOf(s, now)
	for i, m := range meters {
		if rule.Measure(s, m, now, &st.Usage[i]); i >= len(inForce) {
			st.Own.Limits, st.Usage[i].Displaced = append(st.Own.Limits, m.Limit), true
		}
	}
	return st
}
