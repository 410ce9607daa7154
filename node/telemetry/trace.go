// Package telemetry gives OpenTelemetry a span for each decision, and the metrics of package prom.
// No attribute, event or status holds a key or a tenant.
//
// It uses only OpenTelemetry's API, so the host chooses the SDK and the exporters.
package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/limiter"
)

const scope = "github.com/ringfence/ringfence/node/telemetry"

// Trace gives b with tracing: each decision of a limiter that is made on the result has a span, under
// that of its context. The state is b's own. A nil provider means the global one.
//
// The span is "ringfence.allow" or "ringfence.wait", and an AllowAll has one for all its checks. Its
// attributes, each with the prefix "ringfence.", are policy, checks, allowed, reason and degraded; limit
// and remaining if the Decision describes a limit; and retry_after, in seconds, if waiting can help.
// A denial is no error. An error sets the span's status and error.type, but never gives its text.
func Trace(b limiter.Backend, provider trace.TracerProvider) limiter.Backend {
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	t := tracer{provider.Tracer(scope)}
	return backend.Wrap(b, func(binding *backend.Binding) { binding.Tracer = t })
}

type tracer struct{ spans trace.Tracer }

func (t tracer) Start(ctx context.Context, op store.Op) func(backend.Outcome) {
	name := "ringfence.allow"
	if op == store.OpWait {
		name = "ringfence.wait"
	}
	_, span := t.spans.Start(ctx, name)
	return func(o backend.Outcome) {
		if span.IsRecording() {
			describe(span, o)
		}
		span.End()
	}
}

func describe(span trace.Span, o backend.Outcome) {
	span.SetAttributes(attribute.String("ringfence.policy", o.Policy), attribute.Int("ringfence.checks", o.Checks))
	if o.Err != nil {
		kind := errorType(o.Err)
		span.SetAttributes(attribute.String("error.type", kind))
		span.SetStatus(codes.Error, kind)
		return
	}
	span.SetAttributes(attribute.Bool("ringfence.allowed", o.Allowed), attribute.String("ringfence.reason", o.Reason), attribute.Bool("ringfence.degraded", o.Degraded))
	if o.Limit != "" {
		span.SetAttributes(attribute.String("ringfence.limit", o.Limit), attribute.Int64("ringfence.remaining", o.Remaining))
	}
	if o.RetryAfter > 0 && o.RetryAfter != limiter.Forever {
		span.SetAttributes(attribute.Float64("ringfence.retry_after", o.RetryAfter.Seconds()))
	}
}

// errorType stands in for an error's text, which may quote what the caller passed.
func errorType(err error) string {
	for _, known := range []struct {
		err  error
		name string
	}{
		{limiter.ErrInvalid, "invalid"},
		{limiter.ErrInDoubt, "in_doubt"},
		{limiter.ErrUnavailable, "unavailable"},
		{limiter.ErrFull, "full"},
		{limiter.ErrClosed, "closed"},
		{limiter.ErrExpired, "expired"},
		{context.Canceled, "canceled"},
		{context.DeadlineExceeded, "deadline_exceeded"},
	} {
		if errors.Is(err, known.err) {
			return known.name
		}
	}
	return "_OTHER"
}
