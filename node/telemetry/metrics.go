package telemetry

import (
	"context"
	"errors"
	"strconv"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/internal/figures"
)

const prefix = "ringfence."

// RegisterMetrics reads n's Stats at each collection, which uses no network, until the result is
// unregistered. A nil provider means the global one.
//
// The names are such that an exporter to Prometheus gives those of package prom: "ringfence.decisions" becomes
// ringfence_decisions_total. The API cannot observe a histogram, so that of forwarding is three
// sums, as in Prometheus: ringfence.forward_duration_seconds_bucket, _sum and _count.
func RegisterMetrics(n *node.Node, provider metric.MeterProvider) (metric.Registration, error) {
	if n == nil {
		return nil, spec.Invalid("node", "it is nil")
	}
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	meter := provider.Meter(scope)
	var instruments []metric.Observable
	var errs []error
	add := func(instrument metric.Float64Observable, err error) metric.Float64Observable {
		instruments, errs = append(instruments, instrument), append(errs, err)
		return instrument
	}
	observed := map[*figures.Figure]metric.Float64Observable{}
	for _, f := range figures.All(func() []string { return nil }) {
		help, unit := metric.WithDescription(f.Help), metric.WithUnit("")
		if f.Seconds {
			unit = metric.WithUnit("s")
		}
		if f.Counter {
			observed[&f] = add(meter.Float64ObservableCounter(prefix+f.Name, help, unit))
		} else {
			observed[&f] = add(meter.Float64ObservableGauge(prefix+f.Name, help, unit))
		}
	}
	// As counters, these would get the suffix _total, and histogram_quantile would not find them.
	for _, f := range latency() {
		observed[&f] = add(meter.Float64ObservableUpDownCounter(prefix+figures.LatencyName+f.Name, metric.WithDescription(figures.LatencyHelp)))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		stats := n.Stats()
		for f, instrument := range observed {
			f.Read(&stats, func(value float64, labels ...string) {
				attributes := make([]attribute.KeyValue, len(labels))
				for i, label := range labels {
					attributes[i] = attribute.String(f.Labels[i], label)
				}
				o.ObserveFloat64(instrument, value, metric.WithAttributes(attributes...))
			})
		}
		return nil
	}, instruments...)
}

// latency gives the parts of the histogram, each named by its suffix.
func latency() []figures.Figure {
	return []figures.Figure{
		{Name: "_count", Read: func(s *node.Stats, emit figures.Emit) { emit(float64(s.ForwardLatency.Count)) }},
		{Name: "_sum", Read: func(s *node.Stats, emit figures.Emit) { emit(s.ForwardLatency.Sum.Seconds()) }},
		{Name: "_bucket", Labels: []string{"le"}, Read: func(s *node.Stats, emit figures.Emit) {
			for _, b := range s.ForwardLatency.Buckets {
				emit(float64(b.Count), strconv.FormatFloat(b.UpTo.Seconds(), 'g', -1, 64))
			}
			emit(float64(s.ForwardLatency.Count), "+Inf")
		}},
	}
}
