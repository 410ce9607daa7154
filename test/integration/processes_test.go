//go:build unix

package integration_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/test/internal/harness"
)

// brisk is a PeerTimeout for tests that need a member passed over.
const brisk = 3 * time.Second

var (
	plainBinary = sync.OnceValues(func() (string, error) { return harness.Build(context.Background(), scratch, false) })
	raceBinary  = sync.OnceValues(func() (string, error) { return harness.Build(context.Background(), scratch, true) })
)

// binaryLikeOurs has the race detector if the tests do.
func binaryLikeOurs() (string, error) {
	if harness.Racing() {
		return raceBinary()
	}
	return plainBinary()
}

// daemons is a cluster of child processes.
type daemons struct {
	pool[*harness.Daemon]
	fleet *harness.Fleet
}

func newDaemons(t testing.TB, build func() (string, error), peerTimeout time.Duration, policies ...string) *daemons {
	binary, err := build()
	check(t, err)
	fleet, err := harness.NewFleet(binary, t.TempDir(), peerTimeout, policies...)
	check(t, err)
	t.Cleanup(func() {
		if err := fleet.Close(); err != nil {
			t.Error(err)
		}
		for _, d := range fleet.Started() {
			if t.Failed() {
				t.Logf("%s logged:\n%s", d.Gossip, d.Log())
			}
		}
	})
	return &daemons{pool[*harness.Daemon]{t: t}, fleet}
}

func startDaemons(t testing.TB, size int, peerTimeout time.Duration) *daemons {
	c := newDaemons(t, binaryLikeOurs, peerTimeout)
	for range size {
		c.grow(harness.Host{})
	}
	c.settle()
	return c
}

func (c *daemons) grow(on harness.Host) *harness.Daemon {
	c.t.Helper()
	d, err := c.fleet.Start(c.t.Context(), on, c.Members())
	check(c.t, err)
	c.Add(d)
	return d
}

// pause has the daemon killed before a failed test waits for its callers.
func (c *daemons) pause(d *harness.Daemon) {
	check(c.t, d.Pause())
	c.t.Cleanup(d.Kill)
}

// secure gives a time before which every charge and lock is with its backup.
func (tr *traffic[M]) secure() time.Time {
	before := time.Now()
	check(tr.t, tr.AwaitCopies(tr.t.Context(), slices.Concat(tr.keys, tr.markers.Keys())))
	return before
}

// awaitMerges waits until so many partitions that had two primaries have one.
func (p *pool[M]) awaitMerges(n int) {
	p.t.Helper()
	poll.Equal(p.t, "every partition merged", func() bool { return p.census().Total().Merges >= n }, true)
}

func TestSIGTERM(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	c := startDaemons(t, 3, patient)
	traffic := c.startTraffic()
	for _, old := range c.Members() {
		c.grow(harness.Host{})
		check(t, old.Terminate(t.Context()))
		c.Remove(old)
		traffic.flow()
		// A request that meets the closing of its connection goes unanswered.
		_, err := traffic.load.Take().Judge(harness.Event{Victim: old})
		check(t, err)
		expect(t, "takeovers", c.census().Total().Takeovers, 0)
	}
	traffic.judge(harness.Event{})
}

func TestSIGKILL(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	c := startDaemons(t, 3, patient)
	victim := c.Members()[0]
	traffic := c.startTraffic()
	event := harness.Event{Kind: harness.Killed, Victim: victim, Held: c.heldBy(victim), SafeBefore: traffic.secure()}

	victim.Kill()
	c.Remove(victim)

	traffic.judge(event)
}

func TestSIGSTOPThenSIGCONT(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	c := startDaemons(t, 3, brisk)
	victim := c.Members()[0]
	traffic := c.startTraffic()
	share := c.census()[0].Held
	event := harness.Event{Kind: harness.Paused, Victim: victim, Held: c.heldBy(victim), SafeBefore: traffic.secure()}

	c.Remove(victim)
	traffic.flow() // or callers would hang on the victim, and not need its keys
	c.pause(victim)
	c.settle()
	traffic.flow()
	c.verify(traffic.markers)
	meanwhile := c.plant("meanwhile")

	event.Resumed = time.Now()
	check(t, victim.Resume())
	c.Add(victim)
	c.awaitMerges(share)

	traffic.judge(event)
	c.verify(meanwhile)
}

// With a PeerTimeout that is never reached, the hung member's keys wait for as long as
// it hangs. So calls that finish meanwhile did not wait for it.
func TestHungPeerHoldsUpOnlyItsOwnKeys(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	c := startDaemons(t, 3, time.Minute)
	hung, through := c.Members()[0], c.Members()[1]
	keys, held := c.keysOfEach("key", 20), c.heldBy(hung)
	its := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !held(key) })
	others := slices.DeleteFunc(keys, held)

	c.pause(hung)
	var answered atomic.Int64
	newCrowd(t).run(len(its), func(ctx context.Context, i int) error {
		_, err := through.Charge(ctx, its[i])
		answered.Add(1)
		return err
	})
	for round := range int64(10) {
		for _, key := range others {
			count, err := through.Charge(t.Context(), key)
			check(t, err)
			expect(t, "the count of "+key, count, round+1)
		}
	}
	expect(t, "answers for the hung member's keys", answered.Load(), 0)

	check(t, hung.Resume())
	poll.Equal(t, "the number of those answered", answered.Load, int64(len(its)))
	want := harness.Markers{}
	for _, key := range its {
		want[key] = harness.State{Used: 1}
	}
	c.verify(want)
}

// The promises are 100 ms for the oldest charge lost, and a second for the member's keys.
func BenchmarkSIGKILL(b *testing.B) {
	benchmarkLoss(b, (*harness.Daemon).Kill)
}

// A member that hangs closes no socket, so it is passed over only after PeerTimeout.
func BenchmarkSIGSTOP(b *testing.B) {
	benchmarkLoss(b, func(d *harness.Daemon) { check(b, d.Pause()) })
}

// benchmarkLoss times calls over HTTP through the two daemons that stay.
func benchmarkLoss(b *testing.B, lose func(*harness.Daemon)) {
	var oldestLost, itsKeys, otherKeys samples
	for b.Loop() {
		c := startDaemons(b, 3, 0)
		victim := c.Members()[0]
		event := harness.Event{Kind: harness.Killed, Victim: victim, Held: c.heldBy(victim)}
		keys := c.keysOfEach("load", 8)
		c.Remove(victim)
		load := c.Load(keys, 5*time.Millisecond)
		b.Cleanup(load.Stop)
		time.Sleep(time.Second + rand.N(100*time.Millisecond)) // to any point between two copies

		lostAt := time.Now()
		lose(victim)
		c.settle()
		check(b, load.Flow(b.Context()))
		load.Stop()
		check(b, c.fleet.Close())

		findings, err := load.Take().Judge(event)
		check(b, err)
		oldestLost.add(findings.AgeOfLoss(lostAt))
		itsKeys.add(findings.SlowestHeld)
		otherKeys.add(findings.SlowestOther)
	}
	oldestLost.report(b, "oldest-lost")
	itsKeys.report(b, "its-keys")
	otherKeys.report(b, "other-keys")
}
