package limiter_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/limiter"
)

// brokenLink is a backend that reaches its store as a member does whose stream breaks.
type brokenLink struct {
	backend.Seal
	store                 *store.Store
	resends, losesRefunds bool
}

func (b *brokenLink) Do(ctx context.Context, c *store.Call) error {
	if b.losesRefunds && c.Op == store.OpGiveBack {
		return store.ErrUnavailable
	}
	if first := *c; b.resends && c.Op == store.OpAllow {
		_ = b.store.Do(ctx, &first)
	}
	err := b.store.Do(ctx, c)
	// A probe finds room that is gone by the time of the charge.
	if c.Probe > 0 {
		c.Verdict = rule.Verdict{Meter: rule.NoMeter}
	}
	return err
}

// chargeThenDeny has a Durable check charged and the next denied, and gives what stays charged.
func (b *brokenLink) chargeThenDeny(t *testing.T) (used int64, err error) {
	b.store = store.New(store.Config{Alone: true, Logger: slog.Default()})
	b.Seal = backend.NewSeal(func(*spec.Policy) backend.Binding {
		return backend.Binding{Node: b, Overrides: new(broadcast.Overrides)}
	}, backend.PublicTicketKeys("test"))
	l, err := limiter.New(b, limiter.Policy{Name: "p", Limits: []limiter.Limit{limiter.FixedWindow(10, time.Hour)}, Durable: true})
	if err != nil {
		t.Fatal(err)
	}
	d, err := limiter.AllowAll(t.Context(), l.Check("tenant", 4).Once("id"), l.Check("key", 11).Once("id"))
	st, statusErr := l.Status(t.Context(), "tenant")
	if d.Allowed || statusErr != nil {
		t.Fatalf("got %+v, and the status gave %v", d, statusErr)
	}
	return st.Usage[0].Used, err
}

func TestADurableChargeThatWasSentTwiceIsGivenBack(t *testing.T) {
	if used, err := (&brokenLink{resends: true}).chargeThenDeny(t); used != 0 || err != nil {
		t.Errorf("%d stays charged, and the error is %v", used, err)
	}
}

func TestADurableChargeThatStandsIsNoDenial(t *testing.T) {
	if used, err := (&brokenLink{losesRefunds: true}).chargeThenDeny(t); used != 4 || !errors.Is(err, limiter.ErrInDoubt) {
		t.Errorf("%d stays charged, and the error is %v; want 4, in doubt", used, err)
	}
}
