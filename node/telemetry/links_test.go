package telemetry_test

import (
	"os/exec"
	"regexp"
	"testing"
)

func TestOnlyTheExportersLinkATelemetryLibrary(t *testing.T) {
	library := regexp.MustCompile(`(?m)^(go\.opentelemetry\.io|go\.opencensus\.io|github\.com/prometheus)/.*`)
	linked := func(packages ...string) []string {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, packages...)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return library.FindAllString(string(out), -1)
	}
	if got := linked("..", "../../limiter/..."); got != nil {
		t.Errorf("node and limiter link %q", got)
	}
	if linked(".") == nil {
		t.Error("the test does not see that this package links OpenTelemetry")
	}
}
