package node_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func TestALockedClientInATightLoopCostsNoNetwork(t *testing.T) {
	nodes := cluster(t, 2, node.Config{})
	here, there := newLimiter(t, nodes[0], hourly("api", 5)), newLimiter(t, nodes[1], hourly("api", 5))
	key := keyOwnedBy(nodes[1], "api")
	lock := func() {
		if err := there.Lock(t.Context(), key, time.Hour); err != nil {
			t.Fatal(err)
		}
		before := nodes[0].Stats().Remembered
		poll.Until(t, "a denial is remembered", func() bool {
			if d := allow(t, here, key); d.Reason != limiter.Locked {
				t.Fatalf("got %+v", d)
			}
			return nodes[0].Stats().Remembered > before
		})
	}

	lock()
	if err := here.Unlock(t.Context(), key); err != nil || !allow(t, here, key).Allowed {
		t.Errorf("the member that unlocked a key still refuses it (%v)", err)
	}
	lock()
	if err := there.Unlock(t.Context(), key); err != nil {
		t.Fatal(err)
	}
	poll.Until(t, "the other member notices", func() bool { return allow(t, here, key).Allowed })
}

func TestADenialThatIsAnOffenceIsNeverRemembered(t *testing.T) {
	nodes := cluster(t, 2, node.Config{})
	p := hourly("api", 1)
	p.Penalty = limiter.Penalty{Lock: time.Hour, Grace: 20}
	l, key := newLimiter(t, nodes[0], p), keyOwnedBy(nodes[1], "api")
	for range 1 + 20 + 1 {
		allow(t, l, key)
	}
	if d := allow(t, l, key); d.Reason != limiter.Locked {
		t.Errorf("got %+v", d)
	}
}

func TestWhatALeaseDidNotSpendGoesBack(t *testing.T) {
	testmode.Long(t)
	for name, end := range map[string]func(*node.Node) error{
		"in time":  func(*node.Node) error { return nil },
		"at Close": (*node.Node).Close,
	} {
		t.Run(name, func(t *testing.T) {
			nodes := cluster(t, 2, node.Config{})
			p := hourly("api", 1e9)
			p.Lease = true
			l, key, calls := newLimiter(t, nodes[0], p), keyOwnedBy(nodes[1], "api"), int64(0)
			poll.Until(t, "leases are in use", func() bool {
				for range 100 {
					allow(t, l, key)
					calls++
				}
				return nodes[0].Stats().Leased > 500
			})
			if err := end(nodes[0]); err != nil {
				t.Fatal(err)
			}
			primary := newLimiter(t, nodes[1], p)
			poll.Until(t, "the count is the calls made", func() bool { return used(t, primary, key) == calls })
		})
	}
}

func TestNoLeaseOutlastsAChangeForLong(t *testing.T) {
	nodes := cluster(t, 3, node.Config{})
	p := hourly("api", 1e9)
	p.Lease = true
	ctx, none := t.Context(), []limiter.Limit{limiter.FixedWindow(0, time.Hour)}
	for name, change := range map[string]func(*limiter.Limiter, string) error{
		"Pause":     func(l *limiter.Limiter, key string) error { return l.Pause(ctx, key, time.Hour) },
		"SetLimits": func(l *limiter.Limiter, key string) error { return l.SetLimits(ctx, key, none, time.Hour) },
		"SetUsed":   func(l *limiter.Limiter, key string) error { return l.SetUsed(ctx, key, p.Limits[0], 2e9) },
	} {
		for i, through := range nodes {
			p.Name = name + strconv.Itoa(i)
			l, key, before := newLimiter(t, nodes[0], p), keyOwnedBy(nodes[1], p.Name), nodes[0].Stats().Leased
			poll.Until(t, "leases are in use", func() bool {
				for range 100 {
					allow(t, l, key)
				}
				return nodes[0].Stats().Leased > before
			})
			if err := change(newLimiter(t, through, p), key); err != nil {
				t.Fatal(err)
			}
			changed := time.Now()
			poll.Until(t, "the lease ends", func() bool {
				late := i == 0 || time.Since(changed) > rule.MaxLease
				if allowed := allow(t, l, key).Allowed; allowed && late {
					t.Fatalf("%s through member %d: a lease still admits", name, i)
				}
				return late
			})
		}
	}
}
