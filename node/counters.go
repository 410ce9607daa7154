package node

import (
	"maps"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/limiter"
)

// maxTallies bounds the policy names counted apart, and so a host's metric series.
const maxTallies = 256

// counters is what calls count as they pass, for Stats.
type counters struct {
	forwards, remembered, leased, fallbacks atomic.Int64
	latency                                 histogram

	mu      sync.Mutex
	tallies map[string]*tally
}

// tally counts one policy name's decisions.
type tally struct{ enforced, dryRun byReason }

type byReason [rule.Unreachable + 1]atomic.Int64

func (c *counters) tallyFor(policy string, dryRun bool) *byReason {
	if policy == backend.QueueSlots {
		return new(byReason) // which nothing reads
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tallies == nil {
		c.tallies = map[string]*tally{}
	}
	if c.tallies[policy] == nil && len(c.tallies) >= maxTallies {
		policy = ""
	}
	if c.tallies[policy] == nil {
		c.tallies[policy] = &tally{}
	}
	if dryRun {
		return &c.tallies[policy].dryRun
	}
	return &c.tallies[policy].enforced
}

func (c *counters) decisions() (counts []DecisionCount) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, policy := range slices.Sorted(maps.Keys(c.tallies)) {
		t := c.tallies[policy]
		for reason := range t.enforced {
			for _, of := range [...]*byReason{&t.enforced, &t.dryRun} {
				if n := of[reason].Load(); n > 0 {
					counts = append(counts, DecisionCount{policy, limiter.Reason(reason), n, of == &t.dryRun})
				}
			}
		}
	}
	return counts
}

// The bounds of a histogram double from firstBound, to 1.6 s.
const (
	firstBound = 25 * time.Microsecond
	boundCount = 17
)

type histogram struct {
	sum    atomic.Int64
	counts [boundCount + 1]atomic.Int64
}

func (h *histogram) observe(d time.Duration) {
	h.counts[min(bits.Len64(uint64(max(d-1, 0)/firstBound)), boundCount)].Add(1)
	h.sum.Add(int64(d))
}

func (h *histogram) read() Histogram {
	out := Histogram{Sum: time.Duration(h.sum.Load())}
	for i := range h.counts {
		out.Count += h.counts[i].Load()
		if i < boundCount {
			out.Buckets = append(out.Buckets, Bucket{firstBound << i, out.Count})
		}
	}
	return out
}
