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
	Usage     []Usage       // in the order of Policy.Limits
	LockedFor time.Duration // 0 if it is not locked
	// Offences counts the denials on the key's record, those within Grace included.
	// Waiting counts the callers in its line.
	Offences, Waiting int
}

// Status reads a key. It charges and creates nothing.
func (l *Limiter) Status(ctx context.Context, key string) (Status, error) {
	r, err := l.do(ctx, store.Call{Op: store.OpStatus, Key: key})
	if err != nil {
		return Status{}, err
	}
	st := Status{LockedFor: r.Detail.Status.LockedFor, Offences: r.Detail.Status.Offences, Waiting: r.Detail.Status.Waiting}
	for i, m := range l.policy.Meters {
		st.Usage = append(st.Usage, Usage{})
		st.Usage[i].setUsage(m, &r.Detail.Status.Usage[i])
	}
	return st, nil
}

// Reset forgets a key's usage, lock and record, in every tier.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	_, err := l.do(ctx, store.Call{Op: store.OpReset, Key: key})
	return err
}

// Lock refuses a key for d, which may be [Forever]. It never shortens a lock.
func (l *Limiter) Lock(ctx context.Context, key string, d time.Duration) error {
	if d <= 0 {
		return rule.Invalid("duration", "%v must be positive", d)
	}
	_, err := l.do(ctx, store.Call{Op: store.OpLock, Key: key, For: d})
	return err
}

// Unlock ends a key's lock and clears its record of offences. Its usage stays.
func (l *Limiter) Unlock(ctx context.Context, key string) error {
	_, err := l.do(ctx, store.Call{Op: store.OpUnlock, Key: key})
	return err
}

func (l *Limiter) do(ctx context.Context, c store.Call) (store.Result, error) {
	if err := checkRequest(ctx, c.Key, 0); err != nil {
		return store.Result{}, err
	}
	c.Address(l.policy, c.Key)
	_, err := l.call(ctx, &c, backend.Holder)
	return c.Result, err
}
