package webhook

import (
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/ringfence/ringfence/node"
)

// The causes for which an event is dropped.
const (
	dropFull    = "full"
	dropExpired = "expired"
	dropStopped = "stopped"
)

// tally counts what becomes of events, and logs each sort of trouble at most once a minute.
type tally struct {
	log                        *slog.Logger
	delivered, failures, drops *prometheus.CounterVec
	waiting                    *prometheus.GaugeVec
	failing                    rate.Sometimes

	mu     sync.Mutex
	untold map[loss]int
	toldAt map[loss]time.Time
}

type loss struct {
	kind  node.EventKind
	cause string
}

func newTally(log *slog.Logger) *tally {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "ringfence_webhook_" + name, Help: help}, labels)
	}
	t := &tally{
		log: log, failing: rate.Sometimes{Interval: time.Minute},
		untold: map[loss]int{}, toldAt: map[loss]time.Time{},
		delivered: counter("delivered_total", "Events that the webhook's receiver has taken.", "kind"),
		failures:  counter("failures_total", "Attempts to post an event that failed.", "kind"),
		drops:     counter("dropped_total", "Events that will never be posted.", "kind", "cause"),
		waiting: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "ringfence_webhook_queued", Help: "Events that the webhook's receiver has yet to take.",
		}, []string{"kind"}),
	}
	// An alert on an increase misses the first, unless the series was there before it.
	for _, cause := range []string{dropFull, dropExpired} {
		t.drops.WithLabelValues(string(node.EventThreshold), cause)
	}
	return t
}

// Collectors gives the Sender's metrics.
func (s *Sender) Collectors() []prometheus.Collector {
	return []prometheus.Collector{s.tally.delivered, s.tally.failures, s.tally.drops, s.tally.waiting}
}

func (t *tally) queued(kind node.EventKind, change float64) {
	t.waiting.WithLabelValues(string(kind)).Add(change)
}

func (t *tally) attempted(m message, err error) {
	if err == nil {
		t.delivered.WithLabelValues(string(m.Kind)).Inc()
		return
	}
	t.failures.WithLabelValues(string(m.Kind)).Inc()
	t.failing.Do(func() { t.log.Warn("the webhook failed, and will be tried again", "id", m.ID, "error", err) })
}

func (t *tally) dropped(m message, cause string) {
	t.drops.WithLabelValues(string(m.Kind), cause).Inc()
	l, events := loss{m.Kind, cause}, 0
	t.mu.Lock()
	if t.untold[l]++; time.Since(t.toldAt[l]) >= time.Minute {
		events, t.untold[l], t.toldAt[l] = t.untold[l], 0, time.Now()
	}
	t.mu.Unlock()
	t.tell(l, events)
}

// flush logs the drops that have had no line yet.
func (t *tally) flush() {
	t.mu.Lock()
	untold := t.untold
	t.untold = map[loss]int{}
	t.mu.Unlock()
	for l, events := range untold {
		t.tell(l, events)
	}
}

func (t *tally) tell(l loss, events int) {
	if events > 0 {
		t.log.Error("the webhook dropped events", "kind", l.kind, "cause", l.cause, "events", events)
	}
}
