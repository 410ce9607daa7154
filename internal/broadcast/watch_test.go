package broadcast_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

func TestAnOverrideThatRunsOutInterruptsAWaitOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table broadcast.Table
		var s state.State
		began := time.Now()
		now := func() state.Now { return state.Now{Mono: time.Since(began), Wall: time.Now().UnixNano()} }
		wait := func() error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			return table.Overrides.While(ctx, "p", table.Overrides.Load().Of("p"), func(ctx context.Context) error {
				<-ctx.Done()
				return ctx.Err()
			})
		}
		rule.SetOverride(&s, spec.Override{Scale: 2}, time.Minute, now().Wall, now())
		table.Merge("p", spec.OverrideKey, &s, now())
		if err := wait(); !errors.Is(err, broadcast.ErrChanged) || time.Since(began) != time.Minute {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
		time.AfterFunc(time.Second, func() { table.Sweep(now()) })
		if err := wait(); !errors.Is(err, context.DeadlineExceeded) || table.Overrides.Load() != nil {
			t.Errorf("when the override was swept away: %v", err)
		}
	})
}
