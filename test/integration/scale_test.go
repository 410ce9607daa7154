//go:build unix

package integration_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/test/internal/harness"
)

const (
	manyKeys    = 300_000
	manyMembers = 30
)

// loadedPair gives two settled members, of which the first holds manyKeys, each charged once.
func loadedPair(t testing.TB, cfg node.Config) (c *cluster, keys []string) {
	c = startCluster(t, 2, cfg)
	holder := c.Members()[0]
	held := c.heldBy(holder)
	for i := 0; len(keys) < manyKeys; i++ {
		if key := fmt.Sprint("customer-", i); held(key) {
			spend(t, holder.counted, key, 1)
			keys = append(keys, key)
		}
	}
	expect(t, "keys held", holder.Stats().Keys, manyKeys)
	return c, keys
}

// checkInherited reads every key from the one member left.
func checkInherited(t testing.TB, heir *replica, keys []string) {
	// Not a takeover, which would serve the same keys from their backups.
	expect(t, "takeovers", heir.Stats().Takeovers, 0)
	for _, key := range keys {
		if got := status(t, heir.counted, key).Usage[0].Used; got != 1 {
			t.Fatalf("%s has a count of %d", key, got)
		}
	}
}

func TestManyKeysAreHandedOver(t *testing.T) {
	c, keys := loadedPair(t, patientConfig())
	traffic := c.startTraffic()
	c.retire(c.Members()[0])
	traffic.judgeExact()
	checkInherited(t, c.Any(), keys)
}

// The promise is Close's 10 s.
func BenchmarkHandOver300000Keys(b *testing.B) {
	var closing, moving samples
	for b.Loop() {
		c, keys := loadedPair(b, node.Config{Cluster: rand.Text(), Secrets: []string{rand.Text()}})
		leaver, heir := c.Members()[0], c.Members()[1]
		began := time.Now()
		check(b, together(2, func(i int) error {
			if i == 0 {
				return leaver.Close()
			}
			defer func() { moving.add(time.Since(began)) }()
			return poll.Wait(b.Context(), "the heir holds every key", func() error {
				if held := heir.Stats().Keys; held != manyKeys {
					return fmt.Errorf("it holds %d", held)
				}
				return nil
			})
		}))
		closing.add(time.Since(began))
		checkInherited(b, heir, keys)
		heir.crash()
	}
	moving.report(b, "moved")
	closing.report(b, "closed")
}

// bootMany starts one daemon, and then all the others at once.
func (c *daemons) bootMany() harness.Census {
	seed := []*harness.Daemon{c.grow(harness.Host{})}
	check(c.t, together(manyMembers-1, func(int) error {
		d, err := c.fleet.Start(c.t.Context(), harness.Host{}, seed)
		if err == nil {
			c.Add(d)
		}
		return err
	}))
	return c.settle()
}

func TestThirtyMembersBootAndSettle(t *testing.T) {
	c := newDaemons(t, plainBinary, patient) // thirty under the race detector are too much for two cores
	expect(t, "partitions that had two holders", c.bootMany().Total().Merges, 0)
	c.verify(c.plant("marker"))
}

// Merges come of members that were passed over, as they are when they starve for CPU.
func BenchmarkBoot30Members(b *testing.B) {
	var settling samples
	var merges int
	for b.Loop() {
		c := newDaemons(b, plainBinary, 0)
		began := time.Now()
		merges += c.bootMany().Total().Merges
		settling.add(time.Since(began))
		check(b, c.fleet.Close())
	}
	settling.report(b, "settled")
	b.ReportMetric(float64(merges)/float64(b.N), "merges/op")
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
