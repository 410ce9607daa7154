//go:build unix

package integration_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/test/internal/harness"
)

const (
	manyKeys    = 1_000_000
	manyMembers = 60
)

func TestAMillionKeysAreHandedOver(t *testing.T) {
	testmode.Long(t)
	cfg, size := patientConfig(), manyKeys
	if cfg.MaxKeys = 2 * manyKeys; harness.Racing() {
		size /= 5 // the detector makes each key cost that much more
	}
	c := startCluster(t, 2, cfg)
	leaver, heir := c.Members()[0], c.Members()[1]
	held := c.heldBy(leaver)
	var keys []string
	for i := 0; len(keys) < size; i++ {
		if key := fmt.Sprint("customer-", i); held(key) {
			spend(t, leaver.counted, key, 1)
			keys = append(keys, key)
		}
	}
	traffic := c.startTraffic()
	c.retire(leaver)
	traffic.judgeExact()

	// A takeover would serve the same keys from their backups.
	expect(t, "takeovers", heir.Stats().Takeovers, 0)
	for _, key := range keys {
		if got := status(t, heir.counted, key).Usage[0].Used; got != 1 {
			t.Fatalf("%s has a count of %d", key, got)
		}
	}
}

// growMany starts daemons all at once.
func (c *daemons) growMany(n int) {
	seeds := c.Members()
	check(c.t, together(n, func(int) error {
		d, err := c.fleet.Start(c.t.Context(), harness.Host{}, seeds[len(seeds)-1:])
		if err == nil {
			c.Add(d)
		}
		return err
	}))
}

// bootMany uses the plain binary: so many under the race detector are too much for two cores.
func bootMany(t *testing.T, peerTimeout time.Duration) *daemons {
	c := newDaemons(t, plainBinary, peerTimeout)
	c.grow(harness.Host{})
	c.growMany(manyMembers - 1)
	c.settle()
	return c
}

func TestSixtyMembersWithDefaultSettingsSettle(t *testing.T) {
	testmode.Long(t)
	c := bootMany(t, 0)
	c.verify(c.plant("marker"))
	c.settle()
}

func TestSixtyMembersAreReplacedAQuarterAtATime(t *testing.T) {
	testmode.Long(t)
	c := bootMany(t, 2*time.Second)
	markers, merges := c.plant("marker"), c.census().Total().Merges
	load := c.Load(harness.Keys("load", loadKeys), 10*loadPace)
	t.Cleanup(load.Stop)
	for quarter := range slices.Chunk(c.Members(), manyMembers/4) {
		c.growMany(len(quarter))
		for _, d := range quarter {
			c.Remove(d)
		}
		check(t, load.Flow(t.Context())) // and so no call is still on its way through them
		check(t, together(len(quarter), func(i int) error { return quarter[i].Terminate(t.Context()) }))
	}
	(&traffic[*harness.Daemon]{pool: &c.pool, load: load, markers: markers}).judge(harness.Event{})
	if after := c.census().Total().Merges; after > merges {
		t.Errorf("%d partitions had two primaries", after)
	}
}

// samples is one figure from each run of a benchmark.
type samples []time.Duration

func (w *samples) add(d time.Duration) { *w = append(*w, d) }

func (w samples) report(b *testing.B, name string) {
	slices.Sort(w)
	b.ReportMetric(0, "ns/op") // it would count the setting up
	b.ReportMetric(w[len(w)/2].Seconds()*1000, name+"-median-ms")
	b.ReportMetric(w[len(w)-1].Seconds()*1000, name+"-worst-ms")
}
