package envoy

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func TestReportsAfterTheResponse(t *testing.T) {
	c := withPolicy(t, "limits: [1000/h], penalty: {lock: 1h}", "descriptor: [key], charge: always")
	c.want(ok, 1000, 0, costing(0, false))
	c.want(ok, 400, 0, costing(600, false))
	c.want(ok, 400, 0, costing(0, false))
	c.want(over, 0, 0, costing(600, false))
	c.want(over, 0, 0, costing(0, false))
	c.wantUsed("k", 1200)
	if s := must(c.limiter().Status(t.Context(), "k")); s.LockedFor > 0 {
		t.Errorf("a report earned a lock of %v", s.LockedFor)
	}
}

func TestSpentHitsAreAlwaysRecorded(t *testing.T) {
	for name, test := range map[string]func(client){
		"when they just fit":      func(c client) { c.want(ok, 0, 0, costing(10, false)); c.wantUsed("k", 10) },
		"when they can never fit": func(c client) { c.want(over, 0, 0, costing(25, false)); c.wantUsed("k", 25) },
		"under a lock": func(c client) {
			must(0, c.limiter().Lock(c.Context(), "k", time.Hour))
			c.want(over, 0, 0, costing(3, false))
			c.wantUsed("k", 3)
		},
		"when another descriptor denies": func(c client) {
			c.want(over, 10, 11, describe("other=o"), costing(3, false))
			c.wantUsed("k", 3)
			c.wantUsed("o", 0)
		},
		"and their denial spares the others": func(c client) {
			c.want(over, 10, 1, describe("other=o"), costing(11, false))
			c.wantUsed("o", 0)
		},
		"without overflow": func(c client) {
			c.want(over, 0, 0, costing(math.MaxUint64, false))
			c.want(over, 0, 0, costing(math.MaxUint64, false))
			c.want(over, 0, 0, costing(0, false))
		},
	} {
		t.Run(name, func(t *testing.T) {
			test(withPolicy(t, "limits: [10/h]", "descriptor: [key], charge: always", "descriptor: [other], charge: if_allowed"))
		})
	}
}

func TestNegativeHitsRefund(t *testing.T) {
	c := withPolicy(t, "limits: [10/h]", "descriptor: [key], charge: if_allowed")
	c.want(ok, 0, 10, describe("key=k"))
	c.want(ok, 3, 0, costing(3, true))
	for left := range uint32(3) {
		c.want(ok, 2-left, 0, describe("key=k"))
	}
	c.want(over, 0, 0, describe("key=k"))
	c.want(ok, 0, 0, costing(0, true))
	c.want(ok, 10, 0, costing(math.MaxUint64, true))
	c.want(over, 10, 11, describe("key=k"))

	c.want(ok, 5, 5, describe("key=k"))
	must(0, c.limiter().Lock(t.Context(), "k", time.Hour))
	c.want(ok, 0, 0, costing(1, true))
	c.wantUsed("k", 4)
}

func TestAnExhaustedKeyTakesNothingFromItsSibling(t *testing.T) {
	c := withPolicy(t, "limits: [100/h], penalty: {lock: 1h}", "descriptor: [tenant]", "descriptor: [key]")
	c.want(ok, 0, 100, describe("key=spent"))
	var retries sync.WaitGroup
	for range 8 {
		retries.Go(func() {
			for range 50 {
				if c.ask(1, describe("tenant=t"), describe("key=spent")).OverallCode != over {
					t.Error("an exhausted key passed")
				}
			}
		})
	}
	for left := range uint32(100) {
		c.want(ok, 99-left, 1, describe("key=sibling"), describe("tenant=t"))
	}
	retries.Wait()
	c.wantUsed("t", 100)
}

func TestManyDescriptorsAreChargedAllOrNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := withPolicy(t, "limits: [2/h, 2 concurrent ttl 1h]", "descriptor: [key]")
		var all []*sent
		for i := range 4 * maxChecks {
			all = append(all, describe(fmt.Sprint("key=", i)))
		}
		c.want(ok, 1, 1, all...)
		c.want(ok, 0, 1, all[40])
		for i, st := range c.want(over, 1, 1, all...).Statuses {
			if denies := i == 40; (st.Code == over) != denies || (st.LimitRemaining == 0) != denies {
				t.Errorf("descriptor %d has %v", i, st)
			}
		}
	})
}

// admitted asks with 0 hits 50 times, and reports after each request that passes.
func (c client) admitted(report func()) (n int) {
	for range 50 {
		if c.ask(0, costing(0, false)).OverallCode == ok {
			n++
			report()
		}
	}
	return n
}

func TestATokenQuotaRunsOut(t *testing.T) {
	for name, start := range map[string]func(*testing.T) client{
		"plain":     func(t *testing.T) client { return withPolicy(t, "limits: [1000/day]", "descriptor: [key]") },
		"converted": func(t *testing.T) client { return converted(t, "key: key"+daily(1000)) },
	} {
		synctest.Test(t, func(t *testing.T) {
			own, whole := start(t), start(t)
			if n := own.admitted(func() { own.ask(0, costing(600, false)) }); n != 2 {
				t.Errorf("a %s rule admitted %d, want 2", name, n)
			}
			if n := whole.admitted(func() { whole.ask(600, describe("key=k")) }); n != 2 {
				t.Errorf("with reports in the request's hits_addend, a %s rule admitted %d, want 2", name, n)
			}
		})
	}
}

func TestATokenQuotaRunsOutInTheFallback(t *testing.T) {
	alone := must(node.Start(t.Context(), node.Config{Bind: "127.0.0.1:0", MinMembers: 2, Logger: slog.New(slog.DiscardHandler)}))
	defer alone.Close()
	c := serveOn(t, alone, "policies: {p: {limits: [1000/day]}}\nenvoy: [{domain: edge, descriptor: [key], policy: p}]", nil, slog.DiscardHandler)
	if n := c.admitted(func() { c.ask(0, costing(600, false)) }); n != 2 {
		t.Errorf("%d were admitted, want 2", n)
	}
}

func TestAStatedCostPassesAfterItsRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := withPolicy(t, "limits: [1/s burst 8]", "descriptor: [key]")
		c.want(ok, 3, 0, costing(5, false))
		wait := c.want(over, 0, 0, costing(5, false)).ResponseHeadersToAdd[0]
		time.Sleep(must(time.ParseDuration(wait.Value + "s")))
		c.want(ok, 3, 0, costing(5, false))
	})
}

func TestChargeIfAllowedChargesNoDenial(t *testing.T) {
	c := withPolicy(t, "limits: [5/h]", "descriptor: [key], charge: if_allowed")
	c.want(ok, 2, 0, costing(3, false))
	c.want(over, 2, 0, costing(math.MaxUint64, false))
	c.want(over, 2, 3, describe("key=k"))
}

const liveAndDry = `
policies: {p: {limits: [1000/min]}, trial: {limits: [2/min], dry_run: true}}
envoy: [{domain: edge, descriptor: [key], policy: p}, {domain: edge, descriptor: [trial], policy: trial}]
`

func TestADryRunChangesNoAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		with, without := serve(t, liveAndDry, nil, slog.DiscardHandler), serve(t, liveAndDry, nil, slog.DiscardHandler)
		for _, hits := range []uint32{1, 1, 1, 500, 500, 1} {
			got := with.ask(hits, describe("trial=k"), describe("key=k"), describe("trial="))
			if want := without.ask(hits, describe("other=k"), describe("key=k"), describe("other=")); got.String() != want.String() {
				t.Errorf("got  %v\nwant %v", got, want)
			}
		}
		if s := must(must(with.live.Current().Pick("trial", "", "")).Status(t.Context(), "k")); s.Usage[0].Used != 1002 {
			t.Errorf("the dry run counted %d, want 1002", s.Usage[0].Used)
		}
	})
}

func TestAFullStoreDeniesButNotForADryRun(t *testing.T) {
	c := serveOn(t, limiter.NewLocal(limiter.LocalConfig{MaxKeys: 1}), liveAndDry, nil, slog.DiscardHandler)
	for _, policy := range []string{"p", "trial"} {
		l := must(c.live.Current().Pick(policy, "", ""))
		for i := range 1000 {
			_ = l.Lock(t.Context(), fmt.Sprint(i), time.Hour)
		}
	}
	c.want(over, 0, 1, describe("key=new"))
	c.want(over, 0, 5, describe("key=new"))
	if got := c.ask(1, describe("key=new"), describe("key=newer")).OverallCode; got != over {
		t.Errorf("two new keys got %v", got)
	}
	c.want(ok, 0, 1, describe("trial=new"))
}

func TestADisplacedLimitDeniesNothing(t *testing.T) {
	c := withPolicy(t, "limits: [3/month], durable: true", "descriptor: [key], as_ratelimit: true")
	if err := c.limiter().SetLimits(t.Context(), "k", []limiter.Limit{limiter.FixedWindow(5, time.Hour)}, limiter.Forever); err != nil {
		t.Fatal(err)
	}
	c.want(ok, 0, 0, costing(5, false))
	c.want(ok, 0, 0, costing(0, false))
}

func TestReportsAreRecordedAfterALoss(t *testing.T) {
	testmode.Long(t)
	var nodes []*node.Node
	var join []string
	for range 3 {
		n := must(node.Start(t.Context(), node.Config{Join: join, Logger: slog.New(slog.DiscardHandler)}))
		defer n.Close()
		nodes, join = append(nodes, n), append(join, n.Addr())
	}
	poll.Until(t, "the first has only its share", func() bool { st := nodes[0].Stats(); return st.Members == 3 && st.Held+st.BackedUp < 3500 })
	crash, cancel := context.WithCancel(t.Context())
	cancel()
	var crashing sync.WaitGroup
	for _, n := range nodes[1:] {
		crashing.Go(func() { _ = n.Shutdown(crash) })
	}
	crashing.Wait()

	c := serveOn(t, nodes[0], "policies: {p: {limits: [1000/day]}}\nenvoy: [{domain: edge, descriptor: [key], policy: p}]", nil, slog.DiscardHandler)
	key := "k"
	poll.Until(t, "a key has lost its state", func() bool {
		key += "k"
		s, err := c.limiter().Status(t.Context(), key)
		return err == nil && s.Degraded
	})
	report := describe("key=" + key)
	report.HitsAddend = wrapperspb.UInt64(600)
	for range 3 {
		c.ask(0, report)
	}
	c.wantUsed(key, 1800)
}
