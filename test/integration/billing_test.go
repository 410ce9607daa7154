//go:build unix

package integration_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/test/internal/harness"
)

var (
	crashes     = flag.Int("crashes", 3, "how often TestBillingThroughKillsOfAll kills every daemon")
	splitLength = flag.Duration("split", 3*time.Second, "how long TestBillingThroughASplit goes on once both sides decide")
)

const (
	billedKeys = 24
	// defaultTimeout leaves PeerTimeout as users have it.
	defaultTimeout = 0
)

// billing is daemons with state directories, under a Durable load that keeps its own tally.
type billing struct {
	*daemons
	hosts map[*harness.Daemon]harness.Host
	tally *harness.Tally
}

func newBilling(t *testing.T, peerTimeout time.Duration) *billing {
	return &billing{daemons: newDaemons(t, plainBinary, peerTimeout, harness.BilledPolicy), hosts: map[*harness.Daemon]harness.Host{}}
}

// open starts a daemon with a new directory on each host, and then the load.
func (b *billing) open(hosts ...harness.Host) *billing {
	for _, on := range hosts {
		on.Flags = append(slices.Clone(on.Flags), "--state-dir", b.t.TempDir())
		b.start(on)
	}
	b.settle()
	b.tally = harness.StartTally(&b.Pool, harness.Keys("customer", billedKeys), loadPace)
	b.t.Cleanup(b.tally.Stop)
	b.flow()
	return b
}

func threeHere() []harness.Host { return make([]harness.Host, 3) }

func (b *billing) start(hosts ...harness.Host) {
	for _, on := range hosts {
		b.hosts[b.grow(on)] = on
	}
}

// kill sends SIGKILL to daemons at once, and gives what brings them back on new ports.
func (b *billing) kill(victims ...*harness.Daemon) (hosts []harness.Host) {
	var dying sync.WaitGroup
	for _, d := range victims {
		hosts = append(hosts, b.hosts[d])
		dying.Go(func() {
			b.Remove(d)
			d.Kill()
		})
	}
	dying.Wait()
	return hosts
}

func (b *billing) flow() {
	b.t.Helper()
	check(b.t, b.tally.Flow(b.t.Context()))
}

func (b *billing) judge() {
	b.t.Helper()
	b.settle()
	b.flow()
	b.tally.Stop()
	b.settle()
	recorded, err := b.tally.Judge(b.t.Context(), b.Any())
	b.t.Logf("%d admitted, %d of them by a fallback; %d unanswered; %d recorded",
		b.tally.Admitted.Load(), b.tally.Degraded.Load(), b.tally.Unanswered.Load(), recorded)
	check(b.t, err)
}

func TestBillingThroughAKillOfOne(t *testing.T) {
	t.Parallel()
	b := newBilling(t, brisk).open(threeHere()...)
	away := b.kill(b.Members()[0])
	b.judge()

	// Its disk has nothing to add, and must add nothing.
	b.start(away...)
	b.settle()
	_, err := b.tally.Judge(t.Context(), b.Any())
	check(t, err)
}

func TestBillingThroughKillsOfAll(t *testing.T) {
	t.Parallel()
	seed := rand.Uint64()
	t.Log("seed", seed)
	r, b := rand.New(rand.NewPCG(seed, 0)), newBilling(t, defaultTimeout).open(threeHere()...)
	var down []harness.Host
	for range *crashes {
		harness.Sleep(t.Context(), time.Duration(r.Int64N(int64(500*time.Millisecond))))
		down = append(down, b.kill(b.Members()...)...)
		r.Shuffle(len(down), func(i, j int) { down[i], down[j] = down[j], down[i] })
		// The next crash may come before all are back.
		back := min(1+r.IntN(5), len(down))
		b.start(down[:back]...)
		down = down[back:]
	}
	b.start(down...)
	b.judge()
}

func TestBillingThroughStalls(t *testing.T) {
	t.Parallel()
	b := newBilling(t, defaultTimeout).open(threeHere()...)
	for i := range 5 {
		d := b.Members()[i%3]
		b.pause(d)
		harness.Sleep(t.Context(), 600*time.Millisecond)
		check(t, d.Resume())
		b.flow()
	}
	t.Logf("%d partitions were taken over", b.census().Total().Takeovers)
	b.judge()
}

func TestKillingAZoneLosesNoKey(t *testing.T) {
	t.Parallel()
	east, west := harness.Host{Flags: []string{"--zone=east"}}, harness.Host{Flags: []string{"--zone=west"}}
	b := newBilling(t, patient).open(east, east, west, west)
	markers := b.plant("marker")
	b.awaitLag("ringfence_backup_lag_seconds")
	b.kill(b.Members()[:2]...)
	b.judge()
	b.verify(markers)
}

// awaitLag returns once every daemon has had a lag of less than the time since it was called.
func (b *billing) awaitLag(metric string) {
	began := time.Now()
	for _, d := range b.Members() {
		poll.Until(b.t, "nothing older is behind", func() bool {
			since, wholeSeconds := time.Since(began), 0
			check(b.t, d.Scrape(b.t.Context(), map[string]*int{metric: &wholeSeconds}))
			return time.Duration(wholeSeconds+1)*time.Second <= since
		})
	}
}

func TestAResetOutlivesAnOldDisk(t *testing.T) {
	t.Parallel()
	b, keys := newBilling(t, brisk).open(threeHere()...), harness.Keys("reset", 20)
	charge := func(times int) {
		for _, key := range slices.Repeat(keys, times) {
			_, err := b.Any().Check(t.Context(), harness.Billed, key)
			check(t, err)
		}
	}
	charge(3)
	b.awaitLag("ringfence_disk_lag_seconds")
	old := b.kill(b.Members()[0])
	b.settle()
	for _, key := range keys {
		check(t, b.Any().ResetUnder(t.Context(), harness.Billed, key))
	}
	charge(1)

	// The old disk is back first, and for a time is all that the cluster knows.
	b.start(append(old, b.kill(b.Members()...)...)...)
	b.judge()
	for _, key := range keys {
		poll.Equal(t, "the usage of "+key, func() int64 {
			status, err := b.Any().Status(t.Context(), harness.Billed, key)
			check(t, err)
			return status.Usage[0].Used
		}, 1)
	}
}
