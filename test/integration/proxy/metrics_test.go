//go:build unix

package proxy_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/test/internal/rig"
)

const meteredConfig = `policies: {api: {limits: [1/h]}, "odd \"name\"\n": {limits: []}}`

func TestSeriesDoNotGrowWithKeysOrNames(t *testing.T) {
	d := rig.Serve(t, 1, rig.ConfigFile(t, meteredConfig))[0]
	traffic := func(i int) {
		for range 2 {
			rig.Call(t, d.HTTP+"/v1/check", fmt.Sprintf(`{"policy":"api","key":"k%d"}`, i))
		}
		rig.Call(t, d.HTTP+"/v1/check", fmt.Sprintf(`{"policy":"p%d","key":"k"}`, i))
		rig.Call(t, fmt.Sprint(d.HTTP, "/v1/auth/p", i), "")
		rig.Call(t, d.Admin+"/v1/lock", fmt.Sprintf(`{"policy":"p%d","key":"k","duration":"1m"}`, i))
	}
	traffic(0)
	before := d.Scrape()
	for i := range 299 {
		traffic(i + 1)
	}
	after := d.Scrape()
	for series := range after {
		if _, old := before[series]; !old {
			t.Errorf("%s is new", series)
		}
	}
	for series, want := range map[string]float64{
		`ringfence_decisions_total{policy="api",reason="ok"}`:      300,
		`ringfence_decisions_total{policy="api",reason="limited"}`: 300,
		`ringfence_decision_duration_seconds_count{route="check"}`: 600,
		`ringfence_keys`:    600,
		`ringfence_members`: 1,
	} {
		if after[series] != want {
			t.Errorf("%s is %v, want %v", series, after[series], want)
		}
	}
	if after["go_goroutines"] == 0 || after["process_open_fds"] == 0 {
		t.Error("the Go and process collectors are missing")
	}
}

func TestPromtool(t *testing.T) {
	promtool := rig.Program(t, "promtool")
	d := rig.Serve(t, 1, rig.ConfigFile(t, meteredConfig))[0]
	d.Run("check", "api", "k")
	metrics := rig.Call(t, d.Admin+"/metrics", "").Body
	for _, args := range [][]string{{"check", "metrics"}, {"check", "rules", alertsFile}, {"test", "rules", alertTestsFile}} {
		cmd := exec.Command(promtool, args...)
		cmd.Stdin = strings.NewReader(metrics)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%q: %v\n%s", args, err, out)
		}
	}
}

func TestTheManualNamesTheMetrics(t *testing.T) {
	var posts atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if posts.Add(1) == 1 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(receiver.Close)
	secret := rig.Write(t, t.TempDir()+"/secret", "whsec_"+strings.Repeat("abcd", 8))
	d := rig.Serve(t, 1, rig.ConfigFile(t, fmt.Sprintf("webhook: {url: %q, secret_file: %q}\n%s", receiver.URL, secret, meteredConfig)))[0]
	d.Run("check", "api", "k")
	d.Run("lock", "api", "k", "1h")
	poll.Until(t, "the event is delivered", func() bool { return d.Scrape()[`ringfence_webhook_delivered_total{kind="lock"}`] == 1 })
	d.Run("override", "api", "--scale", "2", "--for", "1h")
	rig.Serve(t, 1, rig.ConfigFile(t, "policies: {api: {limits: [2/h]}}"), "RINGFENCE_JOIN="+d.Gossip)
	poll.Until(t, "the members' limits differ", func() bool { return d.Scrape()[`ringfence_policy_drift{policy="api"}`] == 1 })
	metrics, manual := rig.Call(t, d.Admin+"/metrics", "").Body, rig.Read(t, root+"/docs/monitoring.md")
	for _, name := range regexp.MustCompile(`ringfence_\w+`).FindAllString(manual, -1) {
		rig.WantText(t, metrics, "# TYPE "+name+" ")
	}
	for _, m := range regexp.MustCompile(`# TYPE (ringfence_\w+)`).FindAllStringSubmatch(metrics, -1) {
		rig.WantText(t, manual, "`"+m[1]+"`")
	}
}
