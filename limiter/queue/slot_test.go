package queue_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	seam "github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/limiter"
)

func limiterOn(t *testing.T, b limiter.Backend, name string) *limiter.Limiter {
	t.Helper()
	l, err := limiter.New(b, limiter.Policy{Name: name})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestNoOverrideLetsTwoHostsHaveOneObject(t *testing.T) {
	for _, o := range []limiter.Override{{Mode: limiter.ModeOff}, {Mode: limiter.ModeDryRun}, {Scale: 2}} {
		synctest.Test(t, func(t *testing.T) {
			local, b := limiter.NewLocal(limiter.LocalConfig{}), &backend{delay: time.Second}
			o.For = time.Hour
			if err := limiterOn(t, local, seam.QueueSlots).Override(t.Context(), o); err != nil {
				t.Fatal(err)
			}
			l, cfg := limiterOn(t, local, "backend"), config{Name: "edits", Handle: b.handle}
			leaving, staying := newQueue(t, l, cfg), newQueue(t, l, cfg)
			first := call(t, leaving, "", "x", "1")
			go func() { _ = leaving.Shutdown(t.Context()) }()
			synctest.Wait()
			second := call(t, staying, "", "x", "2")
			b.want(t, "1")
			first.want(t, "1")
			second.want(t, "2")
		})
	}
}

type tracer func(seam.Outcome)

func (f tracer) Start(context.Context, store.Op) func(seam.Outcome) { return f }

func TestSlotsAreNotTraced(t *testing.T) {
	traced := seam.Wrap(limiter.NewLocal(limiter.LocalConfig{}), func(b *seam.Binding) {
		b.Tracer = tracer(func(o seam.Outcome) {
			if o.Policy != "backend" {
				t.Errorf("a span has the policy %q", o.Policy)
			}
		})
	})
	q := newQueue(t, limiterOn(t, traced, "backend"), config{Name: "edits", Handle: new(backend).handle})
	if _, err := q.Do(t.Context(), "", edit{"x", "1"}); err != nil {
		t.Error(err)
	}
}
