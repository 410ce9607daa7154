// Package metrics exports a node's Stats, and the daemon's own figures, to Prometheus.
// No label holds a key, or a name that a request chose.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/prom"
)

// Metrics is the handler of /metrics.
type Metrics struct {
	http.Handler
	registry       *prometheus.Registry
	latency        *prometheus.HistogramVec
	stale          prometheus.Gauge
	unknownDomains prometheus.Counter
}

// New reads n's figures at each scrape.
func New(n *node.Node, live *policies.Live) *Metrics {
	m := &Metrics{
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "ringfence_decision_duration_seconds",
			Help:    "Time taken to decide, by route. Checks that ask to wait are left out.",
			Buckets: []float64{.00001, .00005, .0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1},
		}, []string{"route"}),
		unknownDomains: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "ringfence_envoy_unknown_domain_total",
			Help: "Requests from Envoy that were allowed because no rule has their domain.",
		}),
		stale: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "ringfence_config_stale",
			Help: "1 if the config file was last refused, so that an older one is in force.",
		}),
	}
	m.registry = prometheus.NewRegistry()
	m.registry.MustRegister(
		m.latency, m.stale, m.unknownDomains,
		prom.NewCollectorFor(n, func() (names []string) {
			for _, p := range live.Current().Policies {
				names = append(names, p.Name)
			}
			return names
		}),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	m.Handler = promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
	return m
}

// Register adds the figures of a part that not every daemon has.
func (m *Metrics) Register(more ...prometheus.Collector) { m.registry.MustRegister(more...) }

// Observe records how long one decision took.
func (m *Metrics) Observe(route string, took time.Duration) {
	m.latency.WithLabelValues(route).Observe(took.Seconds())
}

// UnknownDomain counts a request from Envoy whose domain no rule has.
func (m *Metrics) UnknownDomain() { m.unknownDomains.Inc() }

// Reloaded records how a reload of the config ended.
func (m *Metrics) Reloaded(err error) {
	if err != nil {
		m.stale.Set(1)
	} else {
		m.stale.Set(0)
	}
}
