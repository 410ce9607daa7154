//go:build unix

package integration_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/test/internal/harness"
)

const shortStall = 500 * time.Millisecond

func TestCountsThroughStalls(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	s := newSite(t).open(here(3)...)

	s.run("a release and a refund that were answered meanwhile stay", func(t *testing.T) {
		for i, victim := range s.Members() {
			keys, others := harness.Keys(fmt.Sprint("answered-", i), 90), s.without(victim)
			slots := s.admit(&s.Pool, harness.Request{Policy: "slot"}, keys)
			estimates := s.admit(&s.Pool, harness.Request{Policy: "hourly", Cost: 4000}, keys)
			s.stall(victim, shortStall, func() {
				check(t, each(slots, func(_ int, ticket string) error {
					return post(t.Context(), others, "/v1/release", harness.Request{Ticket: ticket})
				}))
				check(t, settleTo(t.Context(), others, estimates, 1500))
			})
			s.recover()
			s.expectUsed("slot", keys, 0)
			s.expectUsed("hourly", keys, 1500)
		}
	})

	s.run("a durable check and a settle that were in flight count once", func(t *testing.T) {
		policies := []string{"strict", "billed"}
		for i, victim := range s.Members() {
			keys, tickets := harness.Keys(fmt.Sprint("in-flight-", i), 150), make([][]string, len(policies))
			amid := func(want int64, calls func(p int) error) {
				s.stallAmid(victim, func() error { return together(len(policies), calls) })
				for _, policy := range policies {
					s.expectUsed(policy, keys, want)
				}
			}
			amid(400, func(p int) (err error) {
				tickets[p], err = admitEach(t.Context(), &s.Pool, harness.Request{ID: "order", Policy: policies[p], Cost: 400}, keys)
				return err
			})
			cost := int64(100 + 500*(i%2))
			amid(cost, func(p int) error { return settleTo(t.Context(), &s.Pool, tickets[p], cost) })
		}
	})

	s.run("a plain check that a member sends again counts once", func(*testing.T) {
		tally := s.newTally().call(harness.Plain, 8, everyAlgorithm...)
		for _, victim := range s.Members() {
			s.stall(victim, shortStall)
			tally.flow()
		}
		tally.judgeExact()
	})
}

// everyAlgorithm has all but the leaky bucket, which admits one request at a time.
var everyAlgorithm = []string{"fixed", "sliding", "bucket", "calendar", "slots"}

// stallAmid begins a stall while calls are in flight, and waits for them and for the cluster.
func (s *site) stallAmid(victim *harness.Daemon, calls func() error) {
	s.t.Helper()
	done := make(chan error, 1)
	go func() { done <- calls() }()
	s.rest(s.between(time.Millisecond, 15*time.Millisecond))
	s.stall(victim, shortStall)
	check(s.t, <-done)
	s.recover()
}

func TestNoneIsServedOverTheQuotaThroughStalls(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	for _, setting := range []string{"min_members: 0", "min_members: 2"} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			// The callers of a lane move to a new key once theirs is spent, so some key is always about to be.
			const callers, lanes, cost = 256, 16, 50
			s := newSite(t, setting).open(here(3)...)
			var mu sync.Mutex
			var turn [lanes]atomic.Int64
			served := map[string]int64{}
			buyers := newCrowd(t)
			buyers.run(callers, func(running context.Context, i int) error {
				for n := 0; harness.Sleep(running, 5*loadPace); n++ {
					at := turn[i%lanes].Load()
					r := harness.Request{ID: fmt.Sprint(i, "-", n), Policy: "prepaid", Key: fmt.Sprint(i%lanes, "-", at), Cost: cost}
					var a harness.Answer
					err := harness.Insist(t.Context(), &s.Pool, func(d *harness.Daemon) (err error) {
						a, err = harness.Decided(d.Ask(t.Context(), r))
						return err
					})
					switch {
					case err != nil:
						return err
					case a.Allowed:
						mu.Lock()
						served[r.Key] += cost
						mu.Unlock()
					default:
						turn[i%lanes].CompareAndSwap(at, at+1)
					}
				}
				return nil
			})
			s.stallAtRandom(6)
			buyers.stop()
			s.recover()

			var spent int
			for key, units := range served {
				if units > prepaid {
					t.Errorf("%s was served %d, on a quota of %d", key, units, prepaid)
				} else if units == prepaid {
					spent++
				}
				s.expectUsed("prepaid", []string{key}, units)
			}
			if t.Logf("%d of %d keys were spent to the unit", spent, len(served)); spent == 0 {
				t.Error("no key reached its quota")
			}
		})
	}
}
