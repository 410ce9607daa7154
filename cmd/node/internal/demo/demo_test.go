package demo

import (
	"context"
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestDemoFitsOneScreen(t *testing.T) {
	var out strings.Builder
	err := Run(t.Context(), &out)
	t.Log("\n" + out.String())
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if len(lines) > 23 {
		t.Errorf("%d lines and a prompt do not fit in 24", len(lines))
	}
	for _, line := range lines {
		if len(line) > 80 {
			t.Errorf("wider than 80 columns: %q", line)
		}
	}
	for _, want := range []string{"A+ B+ C+ A+ B+ C+ A- B-", "10 allowed", "D+ E+ F- D-", "locked on 2 of 2", "{name: Ada, age: 26}"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is missing", want)
		}
	}
}

func TestWrongCountIsReported(t *testing.T) {
	testmode.Long(t)
	shared := limiter.NewLocal(limiter.LocalConfig{})
	seen := map[*node.Node]int{}
	for want, backendOf := range map[string]func(*node.Node) limiter.Backend{
		// Each node counts alone.
		"alice's calls allowed: got 8, want 6": func(*node.Node) limiter.Backend { return limiter.NewLocal(limiter.LocalConfig{}) },
		// The deploy forgets everything.
		"carol's calls allowed: got 4, want 2": func(n *node.Node) limiter.Backend {
			if seen[n] == 0 {
				seen[n] = len(seen) + 1
			}
			if seen[n] <= clusterSize {
				return shared
			}
			return n
		},
	} {
		var out strings.Builder
		if err := run(t.Context(), &out, backendOf); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if strings.Contains(out.String(), "was right") {
			t.Errorf("it claims success:\n%s", &out)
		}
	}
}

func TestEndedContextStopsIt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Run(ctx, new(strings.Builder)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
