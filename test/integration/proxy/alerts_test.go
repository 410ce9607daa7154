//go:build unix

package proxy_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/test/internal/rig"
)

const (
	alertsFile     = root + "/examples/alerts.yaml"
	alertTestsFile = root + "/examples/alerts_test.yaml"
	dashboardFile  = root + "/examples/dashboard.json"
)

// exported gives the series of a daemon that has made a decision.
func exported(t *testing.T) map[string]float64 {
	d := rig.Serve(t, 1, rig.ConfigFile(t, meteredConfig))[0]
	rig.Call(t, d.HTTP+"/v1/check", `{"policy":"api","key":"k"}`)
	return d.Scrape()
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
	}
	rig.Check(t, json.Unmarshal([]byte(rig.Read(t, dashboardFile)), &dashboard))
	for _, panel := range dashboard.Panels {
		if panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	if len(queries) != strings.Count(rig.Read(t, dashboardFile), `"expr"`) || len(queries) == 0 {
		t.Fatalf("found only the queries %q", queries)
	}
	return queries
}

func TestAlertsAndTheDashboardNameOnlyOurMetrics(t *testing.T) {
	names := map[string]bool{}
	for series := range exported(t) {
		name, _, _ := strings.Cut(series, "{")
		names[name] = true
	}
	for _, text := range append(dashboardQueries(t), rig.Read(t, dashboardFile), rig.Read(t, alertsFile)) {
		named := regexp.MustCompile(`ringfence_\w+`).FindAllString(text, -1)
		if len(named) == 0 {
			t.Errorf("%s names none of our metrics", text)
		}
		for _, name := range named {
			if !names[name] {
				t.Errorf("%s is not exported", name)
			}
		}
	}
}

func TestEveryAlertHasATestAndALineInTheManual(t *testing.T) {
	for _, m := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rig.Read(t, alertsFile), -1) {
		rig.WantText(t, rig.Read(t, alertTestsFile), "- alertname: "+m[1]+"\n")
		rig.WantText(t, rig.Read(t, root+"/docs/monitoring.md"), "`"+m[1]+"`")
	}
}

// Prometheus's own engine runs each query on a real daemon's series, which also catches a wrong label or bad syntax.
func TestEveryQueryOfTheDashboardFindsSeries(t *testing.T) {
	promtool := rig.Program(t, "promtool")
	rules := "tests:\n- interval: 1m\n  input_series:\n"
	for series := range exported(t) {
		name, labels, _ := strings.Cut(strings.TrimSuffix(series, "}"), "{")
		rules += fmt.Sprintf("  - {series: %q, values: 0+1x5}\n", name+`{job="limits",instance="a",`+labels+"}")
	}
	rules += "  promql_expr_test:\n"
	variables := strings.NewReplacer("$job", "limits", "$instance", ".*", "$__rate_interval", "4m", "$__range", "1h")
	for _, query := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {expr: %q, eval_time: 5m, exp_samples: []}\n", "absent("+variables.Replace(query)+")")
	}
	if out, err := exec.Command(promtool, "test", "rules", rig.Write(t, filepath.Join(t.TempDir(), "test.yaml"), rules)).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
