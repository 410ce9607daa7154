// Package prom exports a node's Stats to Prometheus, under the names that the alert
// rules and the dashboard in the examples directory use. No label holds a key.
package prom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// NewCollector reads n's Stats at each scrape, which uses no network. A policy's series
// appear with its first decision.
func NewCollector(n *node.Node) prometheus.Collector {
	return NewCollectorFor(n, func() []string { return nil })
}

// NewCollectorFor is [NewCollector] for a host that knows its policies' names. Their
// series start at 0, so that rate() sees the first decision too. Each scrape calls policies.
func NewCollectorFor(n *node.Node, policies func() []string) prometheus.Collector {
	return &collector{
		stats:     n.Stats,
		policies:  policies,
		figures:   figures(),
		decisions: describe("decisions_total", "Decisions asked of this member.", "policy", "reason"),
		latency:   describe("forward_duration_seconds", "Time taken by decisions that had to find their primary."),
	}
}

type collector struct {
	stats              func() node.Stats
	policies           func() []string
	figures            []figure
	decisions, latency *prometheus.Desc
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, f := range c.figures {
		out <- f.desc
	}
	out <- c.decisions
	out <- c.latency
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	s := c.stats()
	for _, f := range c.figures {
		out <- prometheus.MustNewConstMetric(f.desc, f.kind, f.read(&s))
	}

	buckets := map[float64]uint64{}
	for _, b := range s.ForwardLatency.Buckets {
		buckets[b.UpTo.Seconds()] = uint64(b.Count)
	}
	out <- prometheus.MustNewConstHistogram(c.latency, uint64(s.ForwardLatency.Count), s.ForwardLatency.Sum.Seconds(), buckets)

	for policy, counts := range byPolicy(c.policies(), s.Decisions) {
		for reason, count := range counts {
			m, err := prometheus.NewConstMetric(c.decisions, prometheus.CounterValue, float64(count), policy, limiter.Reason(reason).String())
			if err != nil { // The host gave a name that is not UTF-8.
				m = prometheus.NewInvalidMetric(c.decisions, err)
			}
			out <- m
		}
	}
}

type byReason [limiter.Unreachable + 1]int64

// byPolicy gives every reason a count, so that a policy's first denial is a rise from 0.
func byPolicy(known []string, decisions []node.DecisionCount) map[string]byReason {
	policies := map[string]byReason{}
	for _, name := range known {
		policies[name] = byReason{}
	}
	for _, d := range decisions {
		counts := policies[d.Policy]
		counts[d.Reason] += d.Count
		policies[d.Policy] = counts
	}
	return policies
}
