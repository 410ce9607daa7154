package node_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/ringfence/ringfence/node"
)

// BenchmarkPlainBesideDurable sets one plain caller beside 16 Durable ones against the same caller
// alone. To give it a disk with a 20 ms sync, add
//
//	-exec 'strace -f -qq -o /dev/null --seccomp-bpf -e trace=fsync -e inject=fsync:delay_exit=20ms'
func BenchmarkPlainBesideDurable(b *testing.B) {
	cfg := node.Config{Cluster: rand.Text(), PeerTimeout: patient, Logger: slog.New(slog.DiscardHandler)}
	var nodes []*node.Node
	for range 3 {
		cfg.StateDir = b.TempDir()
		n := start(b, cfg)
		nodes, cfg.Join = append(nodes, n), append(slices.Clone(cfg.Join), n.Addr())
	}
	settle(b, nodes)
	plain, durable := newLimiter(b, nodes[0], hourly("api", 1<<40)), newLimiter(b, nodes[0], yearly(1<<40))
	key := keyOwnedBy(nodes[1], "api")
	latencies := func() (took []time.Duration) {
		for range b.N {
			time.Sleep(time.Millisecond) // or most calls would fall in the gaps between delays
			began := time.Now()
			allow(b, plain, key)
			took = append(took, time.Since(began))
		}
		slices.Sort(took)
		return took
	}
	b.ResetTimer()
	alone := latencies()

	ctx, stop := context.WithCancel(b.Context())
	var callers, begun sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for c := range 16 {
		begun.Add(1)
		callers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				if _, err := durable.Allow(b.Context(), strconv.Itoa(16*i+c)); err != nil {
					b.Error(err)
				}
				if i == 0 {
					begun.Done()
				}
			}
		})
	}
	begun.Wait()
	beside := latencies()
	b.ReportMetric(float64(beside[b.N/2])/1e3, "median-µs")
	b.ReportMetric(float64(beside[b.N/2])/float64(alone[b.N/2]), "median-x-alone")
	b.ReportMetric(float64(beside[b.N*9/10])/float64(alone[b.N*9/10]), "p90-x-alone")
}
