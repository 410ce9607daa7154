//go:build unix

package integration_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/ring"
	"github.com/ringfence/ringfence/test/internal/harness"
)

var (
	crashes    = flag.Int("crashes", 3, "how often TestBillingThroughKillsOfAll kills every daemon")
	storedKeys = flag.Int("keys", 100_000, "how many keys TestALargeDirectoryIsWholeOnceReady stores")
)

func TestARefundOutlivesAGracefulRestart(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	s, keys := newSite(t).open(here(3)...), harness.Keys("customer", 90)
	tickets := s.admit(&s.Pool, harness.Request{Policy: "hourly", Cost: 4000}, keys)
	first := s.terminate(s.Members()[0])
	check(t, settleTo(t.Context(), &s.Pool, tickets, 100))
	s.start(append(first, s.terminate(s.Members()...)...)...)
	s.recover()
	s.expectUsed("hourly", keys, 100)
}

// The daemons have no directories here, which would bring back what a backup had missed.
func TestChangesByHandOutliveKills(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	const operators, quota, extra = 16, 7000, 500
	s := newSite(t)
	s.start(here(3)...)
	s.settle()
	var made atomic.Int64
	hands := newCrowd(t)
	hands.run(operators, func(running context.Context, _ int) error {
		for harness.Sleep(running, loadPace) {
			key := fmt.Sprint("customer-", made.Add(1)-1)
			plan := harness.Request{Policy: "hourly", Key: key, Limits: []string{fmt.Sprint(quota, "/day")}}
			if err := post(t.Context(), &s.Pool, "/v1/limits", plan); err != nil {
				return err
			}
			if err := post(t.Context(), &s.Pool, "/v1/grant", harness.Request{ID: "top-up", Policy: "hourly", Key: key, Extra: extra}); err != nil {
				return err
			}
		}
		return nil
	})
	for range 8 {
		before := made.Load()
		poll.Until(t, "more changes are made", func() bool { return made.Load() > before+4*operators })
		s.start(s.kill(s.pick())...)
		s.settle()
	}
	hands.stop()
	t.Logf("%d keys got a plan and a grant", made.Load())
	check(t, each(harness.Keys("customer", int(made.Load())), func(_ int, key string) error {
		var status harness.Status
		err := harness.Insist(t.Context(), &s.Pool, func(d *harness.Daemon) (err error) {
			status, err = d.Status(t.Context(), "hourly", key)
			return err
		})
		if got := status.Usage[0]; err == nil && (got.Quota != quota+extra || got.Granted != extra) {
			err = fmt.Errorf("it has %+v", got)
		}
		return err
	}))
}

// refused is keys of one policy that must not pass, and why.
type refused struct {
	policy, reason string
	keys           []string
}

// refuse bans some keys and spends others.
func (s *site) refuse(policy string, quota int64, n int) []refused {
	banned, spent := harness.Keys("banned", n), harness.Keys("spent", n)
	s.ban(policy, banned)
	s.admit(&s.Pool, harness.Request{ID: "all", Policy: policy, Cost: quota}, spent)
	return []refused{{policy, "locked", banned}, {policy, "limited", spent}}
}

// probe checks each key, and fails the test for an answer that is not right.
func (s *site) probe(sets []refused, right func(refused, harness.Answer) bool) {
	s.t.Helper()
	for _, set := range sets {
		check(s.t, each(set.keys, func(_ int, key string) error {
			a, err := s.Any().Ask(s.t.Context(), harness.Request{Policy: set.policy, Key: key})
			if a.Ticket = ""; err == nil && !right(set, a) {
				err = fmt.Errorf("%s answered %+v", set.policy, a)
			}
			return err
		}))
	}
}

func forItsReason(set refused, a harness.Answer) bool { return !a.Allowed && a.Reason == set.reason }

func TestNoRefusedKeyPassesWhileMembersReturnApart(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	for _, setting := range []string{"min_members: 0", "min_members: 2"} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			const apart = 7 * time.Second
			s := newSite(t, setting).open(here(3)...)
			lenient := refused{"hourly", "locked", harness.Keys("banned", 100)}
			sets := append(s.refuse("prepaid", prepaid, 300), lenient)
			s.ban(lenient.policy, lenient.keys)

			for i, on := range s.kill(s.Members()...) {
				s.start(on)
				for next := time.Now().Add(apart); ; s.rest(time.Second) {
					s.probe(sets, func(set refused, a harness.Answer) bool {
						return forItsReason(set, a) || a.Degraded && (!a.Allowed || set.policy == lenient.policy)
					})
					if i == 2 || time.Now().After(next) {
						break
					}
				}
			}
			s.recover()
			s.probe(sets, forItsReason)
		})
	}
}

func TestOneOfTwelveMembersListsNothing(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	s, keys := newSite(t).open(here(12)...), harness.Keys("customer", 200)
	s.admit(&s.Pool, harness.Request{ID: "order", Policy: "billed", Cost: 5}, keys)
	hosts := s.terminate(s.Members()...)

	s.start(hosts[0])
	if listed, err := s.Any().List(t.Context(), "billed"); harness.CodeOf(err) != "incomplete" {
		t.Errorf("one member listed %d of %d keys, with the error %v", len(listed), len(keys), err)
	}

	s.start(hosts[1:]...)
	s.recover()
	listed, err := s.Any().List(t.Context(), "billed")
	check(t, err)
	expect(t, "the keys that all list", len(listed), len(keys))
	s.expectUsed("billed", keys, 5)
}

// keeps reports whether the ith member is a key's primary or its backup.
func keeps(members ring.Ring, i int, policy, key string) bool {
	p := ring.PartitionOf(policy, key)
	return members.Owner(p) == members[i] || members.Backup(p, members.Owner(p)) == members[i]
}

func TestAnOutnumberedSurvivorFallsBackOnWhatItHas(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	s := newSite(t, "min_members: 2").open(here(3)...)
	sets := s.refuse("hourly", 100_000, 150)
	s.awaitLag("ringfence_backup_lag_seconds")
	members := s.settle().Ring()
	for i, set := range sets {
		sets[i].keys = slices.DeleteFunc(set.keys, func(key string) bool { return !keeps(members, 0, set.policy, key) })
		if len(sets[i].keys) == 0 {
			t.Fatal("the survivor has none of the keys")
		}
	}

	s.kill(s.Members()[1:]...)
	s.probe(sets, forItsReason)
	poll.Equal(t, "the members that the survivor misses", func() int { return metric(t, s.Any(), "ringfence_members_silent") }, 2)
	s.probe(sets, forItsReason)
	fresh := refused{policy: "hourly", keys: harness.Keys("fresh", 50)}
	s.probe([]refused{fresh}, func(_ refused, a harness.Answer) bool { return a.Allowed && a.Degraded })
}

// The keys go from a node's directory to a daemon, from that to another, and from its directory to a node.
func TestALargeDirectoryIsWholeOnceReady(t *testing.T) {
	testmode.Long(t)
	keys, first, second := harness.Keys("customer", *storedKeys), t.TempDir(), t.TempDir()
	s := newSite(t, fmt.Sprint("max_keys: ", 2*len(keys)))
	timed := func(what string, do func()) {
		began := time.Now()
		do()
		t.Logf("%s took %v", what, time.Since(began).Round(time.Millisecond))
	}
	var r *replica
	embed := func(dir string) {
		var err error
		r, err = startReplica(t, node.Config{Cluster: s.fleet.Cluster, StateDir: dir, MaxKeys: 2 * len(keys)})
		check(t, err)
	}
	sample := func() {
		some := make([]string, 2000)
		for i := range some {
			some[i] = keys[s.dice.IntN(len(keys))]
		}
		check(t, each(some, func(_ int, key string) error {
			var state harness.State
			err := harness.Insist(t.Context(), &s.Pool, func(d *harness.Daemon) (err error) {
				state, err = d.State(t.Context(), key)
				return err
			})
			if err == nil && state.Used != 1 {
				err = fmt.Errorf("it has a count of %d", state.Used)
			}
			return err
		}))
	}

	embed(first)
	for _, key := range keys {
		spend(t, r.counted, key, 1)
	}
	timed("Close", func() { check(t, r.Close()) })

	timed("a daemon's start", func() { s.start(harness.Host{Flags: []string{"--state-dir", first}}) })
	sample()
	s.start(harness.Host{Flags: []string{"--state-dir", second}})
	timed("a stop that hands the keys off", func() { s.terminate(s.Members()[0]) })
	sample()
	timed("the last member's stop", func() { s.terminate(s.Members()...) })

	timed("Start", func() { embed(second) })
	for _, key := range keys {
		if got := status(t, r.counted, key).Usage[0].Used; got != 1 {
			t.Fatalf("%s has a count of %d", key, got)
		}
	}
}

func TestBillingThroughKillsOfAll(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	s := newSite(t).open(here(3)...)
	tally := s.newTally().call(harness.Plain, 12, "billed").call(harness.Thorough, 6, "billed-slots", "strict-slots")
	var down []harness.Host
	for range *crashes {
		s.rest(s.between(0, 500*time.Millisecond))
		down = append(down, s.kill(s.Members()...)...)
		s.dice.Shuffle(len(down), func(i, j int) { down[i], down[j] = down[j], down[i] })
		// The next crash may come before all are back.
		back := min(1+s.dice.IntN(5), len(down))
		s.start(down[:back]...)
		down = down[back:]
	}
	s.start(down...)
	tally.judge()
}

func TestKillingAZoneLosesNoKey(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	east, west := harness.Host{Flags: []string{"--zone=east"}}, harness.Host{Flags: []string{"--zone=west"}}
	s := newSite(t).open(east, east, west, west)
	tally, markers := s.newTally().call(harness.Plain, 24, "billed"), s.plant("marker")
	s.awaitLag("ringfence_backup_lag_seconds")
	s.kill(s.Members()[:2]...)
	tally.judge()
	s.verify(markers)
}

// awaitLag returns once every daemon has had a lag of less than the time since it was called.
func (s *site) awaitLag(name string) {
	began := time.Now()
	for _, d := range s.Members() {
		poll.Until(s.t, "nothing older is behind", func() bool {
			since := time.Since(began)
			return time.Duration(metric(s.t, d, name)+1)*time.Second <= since
		})
	}
}

func TestAResetOutlivesAnOldDisk(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	s, keys := newSite(t).open(here(3)...), harness.Keys("reset", 20)
	s.admit(&s.Pool, harness.Request{ID: "before", Policy: "billed", Cost: 3}, keys)
	s.awaitLag("ringfence_disk_lag_seconds")
	old := s.kill(s.Members()[0])
	s.settle()
	for _, key := range keys {
		check(t, post(t.Context(), &s.Pool, "/v1/reset", harness.Request{Policy: "billed", Key: key}))
	}
	s.admit(&s.Pool, harness.Request{ID: "after", Policy: "billed", Cost: 1}, keys)

	// The old disk is back first, and for a time is all that the cluster knows.
	s.start(append(old, s.kill(s.Members()...)...)...)
	s.recover()
	s.expectUsed("billed", keys, 1)
}
