// Package prom exports a node's Stats to Prometheus, under the names that the alert
// rules and the dashboard in the examples directory use. No label holds a key.
package prom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/internal/figures"
)

// NewCollector reads n's Stats at each scrape, which uses no network. A policy's series
// appear with its first decision.
func NewCollector(n *node.Node) prometheus.Collector {
	return NewCollectorFor(n, func() []string { return nil })
}

// NewCollectorFor is [NewCollector] for a host that knows its policies' names. Their
// series start at 0, so that rate() sees the first decision too. Each scrape calls policies.
func NewCollectorFor(n *node.Node, policies func() []string) prometheus.Collector {
	c := &collector{stats: n.Stats, latency: prometheus.NewDesc(prefix+figures.LatencyName, figures.LatencyHelp, nil, nil)}
	for _, f := range figures.All(policies) {
		name, kind := prefix+f.Name, prometheus.GaugeValue
		if f.Seconds {
			name += "_seconds"
		}
		if f.Counter {
			name, kind = name+"_total", prometheus.CounterValue
		}
		c.figures = append(c.figures, figure{f, prometheus.NewDesc(name, f.Help, f.Labels, nil), kind})
	}
	return c
}

const prefix = "ringfence_"

type collector struct {
	stats   func() node.Stats
	figures []figure
	latency *prometheus.Desc
}

type figure struct {
	figures.Figure
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, f := range c.figures {
		out <- f.desc
	}
	out <- c.latency
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	s := c.stats()
	for _, f := range c.figures {
		f.Read(&s, func(value float64, labels ...string) {
			m, err := prometheus.NewConstMetric(f.desc, f.kind, value, labels...)
			if err != nil { // The host gave a name that is not UTF-8.
				m = prometheus.NewInvalidMetric(f.desc, err)
			}
			out <- m
		})
	}

	buckets := map[float64]uint64{}
	for _, b := range s.ForwardLatency.Buckets {
		buckets[b.UpTo.Seconds()] = uint64(b.Count)
	}
	out <- prometheus.MustNewConstHistogram(c.latency, uint64(s.ForwardLatency.Count), s.ForwardLatency.Sum.Seconds(), buckets)
}
