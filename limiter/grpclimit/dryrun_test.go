package grpclimit_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/grpclimit"
)

func dryRun(t *testing.T) *limiter.Limiter {
	l, err := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), limiter.Policy{
		Name: "trial", Limits: []limiter.Limit{limiter.FixedWindow(2, time.Hour)}, DryRun: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestADryRunChangesNoMetadataAndNoBill(t *testing.T) {
	withRetries(t, func(t *testing.T, serve serveRetrying) {
		live := newLimiter(t, limiter.FixedWindow(1000, time.Hour))
		call := serve(func(ctx context.Context) error {
			d, _ := grpclimit.FromContext(ctx)
			return d.Settle(ctx, 100)
		}, dryRun(t), live, dryRun(t))
		for spent := 0; spent < 300; spent += 100 {
			call(t.Context()).want(t, codes.OK).wantRemaining(t, fmt.Sprint([]int{999 - spent}), "[]")
		}
		if got := used(t, live, "127.0.0.1"); got != 300 {
			t.Errorf("%d is billed, want 300", got)
		}
	})
}

func TestADryRunWithAnEmptyKeyPasses(t *testing.T) {
	bothKinds(t, func(t *testing.T, serve serve) {
		checks := []limiter.Check{dryRun(t).Check("", 1), newLimiter(t, limiter.FixedWindow(1000, time.Hour)).Check("k", 1)}
		for i, remaining := range []string{"[]", "[999]"} {
			cfg := grpclimit.Config{Checks: func(context.Context, string) []limiter.Check { return checks[:i+1] }}
			serve(cfg, nothing)(t.Context()).want(t, codes.OK).wantRemaining(t, remaining, "[]")
		}
	})
}
