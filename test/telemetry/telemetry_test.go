// Package telemetry_test checks package telemetry against OpenTelemetry's SDK, which users of
// the main module do not inherit.
package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/codes"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
	"github.com/ringfence/ringfence/limiter/limitertest"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/prom"
	"github.com/ringfence/ringfence/node/telemetry"
)

// Whatever a caller passes has this in it, and no span may.
const secret = "hunter2"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t *testing.T) *node.Node {
	n := must(node.Start(t.Context(), node.Config{Bind: "127.0.0.1:0"}))
	t.Cleanup(func() { n.Close() })
	return n
}

func hourly(b limiter.Backend, name string, n int64) *limiter.Limiter {
	return must(limiter.New(b, limiter.Policy{Name: name, Limits: []limiter.Limit{limiter.TokenBucket(n, time.Hour, n)}}))
}

type recording struct {
	*testing.T
	*trace.TracerProvider
	spans *tracetest.InMemoryExporter
}

func record(t *testing.T) recording {
	spans := tracetest.NewInMemoryExporter()
	return recording{t, trace.NewTracerProvider(trace.WithSyncer(spans)), spans}
}

// want makes a request, which must have one span under its own, with the name and attributes given.
func (r recording) want(request func(context.Context), name string, attributes ...string) tracetest.SpanStub {
	r.Helper()
	r.spans.Reset()
	ctx, parent := r.Tracer("test").Start(r.Context(), "request")
	request(ctx)
	spans := r.spans.GetSpans()
	if len(spans) != 1 || spans[0].Name != name || !spans[0].Parent.Equal(parent.SpanContext()) {
		r.Fatalf("got the spans %+v, want %s under the request's", spans, name)
	}
	var got []string
	for _, a := range spans[0].Attributes {
		got = append(got, strings.TrimPrefix(string(a.Key), "ringfence.")+"="+a.Value.String())
	}
	for _, a := range attributes {
		if !slices.Contains(got, a) {
			r.Errorf("the attributes %q lack %s", got, a)
		}
	}
	if text := fmt.Sprintf("%+v %q", spans[0], got); strings.Contains(text, secret) {
		r.Errorf("the span holds what the caller passed: %s", text)
	}
	return spans[0]
}

func TestADecisionsSpanIsUnderItsRequestsAndHoldsNoKey(t *testing.T) {
	r := record(t)
	traced := telemetry.Trace(start(t), r.TracerProvider)
	user, site := hourly(traced, "user", 1), hourly(traced, "site", 100)
	handler := httplimit.Middleware(httplimit.Config{Checks: func(*http.Request) []limiter.Check {
		return []limiter.Check{site.Check(secret, 1).For(secret, 1), user.Check(secret, 1).Once(secret + time.Now().String())}
	}})(http.NotFoundHandler())
	get := func(ctx context.Context) {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	}
	r.want(get, "ringfence.allow", "policy=user", "checks=2", "allowed=true", "reason=ok", "remaining=0", "degraded=false")
	if span := r.want(get, "ringfence.allow", "policy=user", "allowed=false", "reason=limited"); span.Status.Code == codes.Error {
		t.Error("a denial is marked as an error")
	}
}

func TestEveryWayToDecideHasOneSpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, b := record(t), limitertest.New()
		l := hourly(telemetry.Trace(b, r.TracerProvider), "api", 1)
		r.want(func(ctx context.Context) { must(l.Allow(ctx, secret)) }, "ringfence.allow", "policy=api", "allowed=true")
		r.want(func(ctx context.Context) { must(l.AllowN(ctx, secret, 1)) }, "ringfence.allow", "retry_after=3600")
		span := r.want(func(ctx context.Context) { must(l.Wait(ctx, secret, 1, "")) }, "ringfence.wait", "allowed=true")
		if took := span.EndTime.Sub(span.StartTime); took != time.Hour {
			t.Errorf("the span of an hour's wait lasts %v", took)
		}
		r.want(func(ctx context.Context) { must(limiter.WaitAll(ctx, l.Check(secret, 1), l.Check("other", 1))) }, "ringfence.wait", "checks=2")
		r.want(func(ctx context.Context) { _, _ = l.Wait(ctx, secret, 2, "") }, "ringfence.wait", "allowed=false", "reason=too_costly")

		span = r.want(func(ctx context.Context) {
			if _, err := l.Wait(ctx, secret, 1, secret); !strings.Contains(fmt.Sprint(err), secret) {
				t.Errorf("the error %v quotes nothing, so the span is not put to the test", err)
			}
		}, "ringfence.wait", "error.type=invalid")
		if span.Status.Code != codes.Error {
			t.Errorf("an error has the status %v", span.Status)
		}
		b.SetDown(true)
		r.want(func(ctx context.Context) { must(l.Allow(ctx, secret)) }, "ringfence.allow", "degraded=true")
		r.want(func(ctx context.Context) { _, _ = l.Wait(ctx, secret, 1, "") }, "ringfence.wait", "error.type=unavailable")
	})
}

func TestNoBackendIsRefusedAsItIsWithoutTracing(t *testing.T) {
	for _, b := range []limiter.Backend{nil, (*node.Node)(nil), &limiter.Local{}} {
		if _, err := limiter.New(telemetry.Trace(b, nil), limiter.Policy{Name: "api"}); !errors.Is(err, limiter.ErrInvalid) {
			t.Errorf("%#v gave %v", b, err)
		}
	}
}

// scrape gives the value of each series.
func scrape(registry *prometheus.Registry) map[string]string {
	w := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	series := map[string]string{}
	for line := range strings.Lines(w.Body.String()) {
		if name, value, _ := strings.Cut(line, " "); name != "#" {
			series[name] = value
		}
	}
	return series
}

func TestTheMetricsAreThoseOfPackageProm(t *testing.T) {
	n := start(t)
	direct, exported := prometheus.NewRegistry(), prometheus.NewRegistry()
	direct.MustRegister(prom.NewCollector(n))
	reader := must(exporter.New(exporter.WithRegisterer(exported), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo()))
	registration := must(telemetry.RegisterMetrics(n, metric.NewMeterProvider(metric.WithReader(reader))))
	l := hourly(n, "api", 2)
	for range 3 {
		must(l.Allow(t.Context(), secret))
	}

	want, got := scrape(direct), scrape(exported)
	if !maps.Equal(got, want) || got[`ringfence_decisions_total{policy="api",reason="ok"}`] != "2\n" {
		t.Errorf("OpenTelemetry has\n%v\nand package prom has\n%v", got, want)
	}
	if strings.Contains(fmt.Sprint(got), secret) {
		t.Errorf("a series holds a key: %v", got)
	}
	if err := registration.Unregister(); err != nil || len(scrape(exported)) > 0 {
		t.Errorf("the metrics outlast their registration (%v)", err)
	}
}
