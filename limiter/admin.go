package limiter

import (
	"context"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

// Status is how one key stands.
type Status struct {
	Usage     []Usage       // of each limit in force, in order, and then of those that are Displaced
	LockedFor time.Duration // 0 if it is not locked
	// Offences counts the denials on the key's record, those within Grace included.
	// Waiting counts the callers in its line.
	Offences, Waiting int

	LockedByHand bool          // its lock was set by Lock, not earned
	OwnLimits    bool          // the limits in force were set by SetLimits,
	OwnLimitsFor time.Duration // and last this much longer, or Forever
	PausedFor    time.Duration // 0 if it is not paused
	// Rate is the part of the policy's rates that is in force: 1, unless the key is backing off.
	Rate float64

	Credits      []Credit      // that are live, in the order that they will be spent. Grants are in Usage.
	EndedCredits []EndedCredit // the 64 that ended last, latest first
	Periods      []Period      // that have ended and are still kept, oldest first
	Current      *Period       // the billed window that is open, or nil while nothing is used in it

	Tenants     []Tenant // the 20 that have had most of late, most first
	TenantCount int      // all that have asked of late
	Contended   bool     // its tenants want more than it has, and are held to their shares

	Degraded bool // the key has started from zero in the last 5 minutes, and its state may yet come back
}

// Status reads a key. It charges and creates nothing.
func (l *Limiter) Status(ctx context.Context, key string) (Status, error) {
	if err := checkRequest(ctx, key, 0); err != nil {
		return Status{}, err
	}
	l = l.current()
	c := store.Call{Op: store.OpStatus}
	c.Address(l.policy, key)
	if err := l.call(ctx, &c); err != nil {
		return Status{}, err
	}
	st := l.status(key, c.Detail.Status)
	st.Degraded = c.Degraded
	return st, nil
}

func (l *Limiter) status(key string, from *store.Status) Status {
	st := Status{
		LockedFor: from.LockedFor, LockedByHand: from.LockedByHand, PausedFor: from.PausedFor,
		Offences: from.Offences, Waiting: from.Waiting, Rate: from.Rate,
	}
	if st.setShares(&from.Shares); from.Own != nil {
		st.OwnLimits, st.OwnLimitsFor = true, from.Own.For
	}
	limits := from.Own.Or(l.policy.Limits)
	for i := range limits {
		st.Usage = append(st.Usage, Usage{})
		st.Usage[i].setUsage(&limits[i], &from.Usage[i])
	}
	for i := range from.Credits {
		st.addCredit(&from.Credits[i])
	}
	for i := range from.Periods {
		st.Periods = append(st.Periods, periodOf(key, &from.Periods[i]))
	}
	if from.Current != nil {
		st.Current = new(periodOf(key, from.Current))
	}
	return st
}

// Reset forgets a key's usage, grants, pause, backoff, lock and record, in every tier. Its own limits,
// its credits and its ended periods stay, and what the forgotten usage took from credits goes back.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	return l.change(ctx, store.Call{Op: store.OpReset, Key: key})
}

// Lock refuses a key for d, which may be [Forever]. It never shortens a lock.
func (l *Limiter) Lock(ctx context.Context, key string, d time.Duration) error {
	if err := checkDuration(d); err != nil {
		return err
	}
	return l.change(ctx, store.Call{Op: store.OpLock, Key: key, For: d})
}

// Unlock ends a key's lock and clears its record of offences. Its usage stays.
func (l *Limiter) Unlock(ctx context.Context, key string) error {
	return l.change(ctx, store.Call{Op: store.OpUnlock, Key: key})
}

// checkLimits checks limits as a policy's would be.
func checkLimits(field string, limits ...Limit) (*spec.Policy, error) {
	p, err := spec.NewPlan(unwrapLimits(limits))
	if err != nil {
		return nil, spec.Invalid(field, "%v", err)
	}
	return p, nil
}
