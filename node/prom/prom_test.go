package prom

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// scraper registers c, and gives a function that reads each series by its name and label values.
func scraper(t *testing.T, c prometheus.Collector) func() map[string]float64 {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	return func() map[string]float64 {
		t.Helper()
		families, err := registry.Gather()
		if err != nil {
			t.Fatal(err)
		}
		series := map[string]float64{}
		for _, f := range families {
			for _, m := range f.GetMetric() {
				name := f.GetName()
				for _, label := range m.GetLabel() {
					name += " " + label.GetValue()
				}
				series[name] = m.GetCounter().GetValue() + m.GetGauge().GetValue() + m.GetHistogram().GetSampleSum()
			}
		}
		return series
	}
}

func start(t *testing.T) *node.Node {
	n, err := node.Start(t.Context(), node.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close() })
	return n
}

func TestEachFieldOfStatsHasItsName(t *testing.T) {
	names := map[string]string{
		"Forwards": "forwards_total", "Remembered": "remembered_total", "Leased": "leased_total", "Fallbacks": "fallbacks_total",
		"Keys": "keys", "Copies": "key_copies", "Waiting": "waiting", "Evictions": "evictions_total",
		"Members": "members", "Silent": "members_silent",
		"Held": "partitions_held", "BackedUp": "partitions_backed_up", "Unsettled": "partitions_unsettled",
		"HandOvers": "handovers_total", "Takeovers": "takeovers_total", "Merges": "merges_total",
		"Refused": "keys_refused_total", "DroppedLogs": "log_lines_dropped_total",
		"Unbacked": "partitions_unbacked", "Lost": "partitions_lost_total", "Away": "partitions_away", "LostNow": "partitions_missing",
		"BackupLag": "backup_lag_seconds", "DiskLag": "disk_lag_seconds", "Bans": "bans", "BansRefused": "bans_refused_total",
	}
	stats := node.Stats{ForwardLatency: node.Histogram{Count: 1, Sum: time.Second / 2}, LostAt: time.Unix(1e9, 0)}
	want := map[string]float64{"ringfence_forward_duration_seconds": 0.5, "ringfence_last_loss_timestamp_seconds": 1e9}
	stats.Overrides, want["ringfence_override_scale dry_run api"] = map[string]limiter.Override{"api": {Mode: limiter.ModeDryRun, Scale: 2}}, 2
	stats.Drift, want["ringfence_policy_drift login"] = []string{"login"}, 1
	for field, value := range reflect.ValueOf(&stats).Elem().Fields() {
		if !value.CanInt() {
			continue
		}
		distinct := int64(100 + field.Index[0])
		want["ringfence_"+names[field.Name]] = float64(distinct)
		if field.Type == reflect.TypeFor[time.Duration]() {
			distinct *= int64(time.Second)
		}
		value.SetInt(distinct)
	}
	c := NewCollector(start(t)).(*collector)
	c.stats = func() node.Stats { return stats }
	if diff := cmp.Diff(want, scraper(t, c)()); diff != "" {
		t.Error(diff)
	}
}

func TestDecisionsRiseFromZero(t *testing.T) {
	n := start(t)
	plain, informed := scraper(t, NewCollector(n)), scraper(t, NewCollectorFor(n, func() []string { return []string{"api", "idle"} }))
	api, err := limiter.New(n, limiter.Policy{Name: "api", Limits: []limiter.Limit{limiter.FixedWindow(2, time.Hour)}})
	if err != nil {
		t.Fatal(err)
	}
	for range 3 {
		if _, err := api.Allow(t.Context(), "alice"); err != nil {
			t.Fatal(err)
		}
	}
	want := func(got map[string]float64, series string, value float64) {
		t.Helper()
		if v, ok := got[fmt.Sprint("ringfence_decisions_total ", series)]; !ok || v != value {
			t.Errorf("%s is %v (present: %v), want %v", series, v, ok, value)
		}
	}
	for _, got := range []map[string]float64{plain(), informed()} {
		want(got, "api ok", 2)
		want(got, "api limited", 1)
		want(got, "api locked", 0)
	}
	want(informed(), "idle ok", 0)
}

func TestANameThatIsNotTextFailsTheScrapeAndNotTheHost(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(NewCollectorFor(start(t), func() []string { return []string{"\xff"} }))
	if _, err := registry.Gather(); err == nil {
		t.Error("the scrape reported no fault")
	}
}
