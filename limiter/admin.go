package limiter

import (
	"context"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

// Status is how one key stands.
type Status struct {
	Usage     []Usage       // of each limit in force, in order
	LockedFor time.Duration // 0 if it is not locked
	// Offences counts the denials on the key's record, those within Grace included.
	// Waiting counts the callers in its line.
	Offences, Waiting int

	LockedByHand bool          // its lock was set by Lock, not earned
	OwnLimits    bool          // the limits in force were set by SetLimits,
	OwnLimitsFor time.Duration // and last this much longer, or Forever
	PausedFor    time.Duration // 0 if it is not paused
}

// Status reads a key. It charges and creates nothing.
func (l *Limiter) Status(ctx context.Context, key string) (Status, error) {
	r, err := l.do(ctx, store.Call{Op: store.OpStatus, Key: key})
	if err != nil {
		return Status{}, err
	}
	return l.status(r.Detail.Status), nil
}

func (l *Limiter) status(from *store.Status) Status {
	st := Status{
		LockedFor: from.LockedFor, LockedByHand: from.LockedByHand, PausedFor: from.PausedFor,
		Offences: from.Offences, Waiting: from.Waiting,
	}
	if from.Own != nil {
		st.OwnLimits, st.OwnLimitsFor = true, from.Own.For
	}
	limits := from.Own.Or(l.policy.Limits)
	for i := range limits {
		st.Usage = append(st.Usage, Usage{})
		st.Usage[i].setUsage(&limits[i], &from.Usage[i])
	}
	return st
}

// Reset forgets a key's usage, grants, pause, lock and record, in every tier. Its own limits stay.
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
func (l *Limiter) checkLimits(field string, limits ...Limit) (*rule.Policy, error) {
	p, err := rule.NewPolicy(rule.Terms{Name: l.policy.Name, Limits: unwrapLimits(limits)})
	if err != nil {
		return nil, rule.Invalid(field, "%v", err)
	}
	return p, nil
}

func (l *Limiter) do(ctx context.Context, c store.Call) (store.Result, error) {
	if err := checkRequest(ctx, c.Key, 0); err != nil {
		return store.Result{}, err
	}
	c.Address(l.policy, c.Key)
	_, err := l.call(ctx, &c, backend.Holder)
	return c.Result, err
}
