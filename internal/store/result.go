package store

import (
	"errors"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
)

// ErrFull refuses a new key. Nothing was changed.
var ErrFull = errors.New("ringfence: the store is full of keys that it may not forget; raise MaxKeys")

// recordBytes is what a limit, its usage or the rest of a status is reckoned at on the wire.
const recordBytes = 48

// Result is the answer to a Call.
type Result struct {
	Verdict rule.Verdict // OpAllow and OpWait; Changed and Imposed are set by any operation
	Refusal Refusal      // OpWait
	Detail  *Detail      // nil on a plain Allow
}

// Detail holds the answers of rare operations. It does not change once it is given.
type Detail struct {
	Admission uint64     // that an earlier call with the same Once was given
	Own       *OwnLimits // that the Verdict's Meter counts in, in place of the policy's
	Status    *Status    // OpStatus
	Locks     []Lock     // OpLocks, in the order of their keys; a full page means there may be more
	Keys      []Listed   // OpKeys and OpTop, in the order of their keys
	Bundle    *Bundle    // OpDump, likewise by policy and key
	Truncated bool       // more keys follow
}

func (r *Result) detail() *Detail {
	if r.Detail == nil {
		r.Detail = &Detail{}
	}
	return r.Detail
}

// NextAfter gives the key that the next page of a list follows, or "" if this is the last.
func (d *Detail) NextAfter() string {
	switch {
	case len(d.Locks) == LocksPage:
		return d.Locks[LocksPage-1].Key
	case d.Truncated && len(d.Keys) > 0:
		return d.Keys[len(d.Keys)-1].Key
	}
	return ""
}

// OwnLimits are the limits that a key was given in place of its policy's.
type OwnLimits struct {
	Limits []rule.Limit
	For    time.Duration
}

// Or gives the limits in force: o's, or a policy's if o is nil.
func (o *OwnLimits) Or(policy []rule.Limit) []rule.Limit {
	if o == nil {
		return policy
	}
	return o.Limits
}

// Bytes is about how much room o takes on the wire. It may be nil.
func (o *OwnLimits) Bytes() (n int) {
	for _, l := range o.Or(nil) {
		n += recordBytes + len(l.Zone)
	}
	return n
}

// Status is how a key stands.
type Status struct {
	Usage                []rule.Usage // of each limit in force
	Own                  *OwnLimits
	Replaced             []rule.Usage // OpStatus with Own: of the policy's limits, for a caller of the first release
	LockedFor, PausedFor time.Duration
	LockedByHand         bool
	Offences, Waiting    int
}

// Bytes is about how much room st takes on the wire.
func (st *Status) Bytes() int { return recordBytes*(1+len(st.Usage)) + st.Own.Bytes() }
