package recipes

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/ringfence/ringfence/limiter"
)

func copyCounts(ctx context.Context, rdb *redis.Client, api *limiter.Limiter, monthly limiter.Limit) error {
	keys := rdb.Scan(ctx, 0, "quota:*", 1000).Iterator()
	for key := range keys.Vals(ctx) {
		used, err := rdb.Get(ctx, key).Int64()
		if err == nil {
			err = api.SetUsed(ctx, strings.TrimPrefix(key, "quota:"), monthly, used)
		}
		if err != nil {
			return err // it is safe to run again
		}
	}
	return keys.Err()
}

func TestCountsFromRedisAndTheDryRunAreEnforced(t *testing.T) {
	ctx, backend := t.Context(), limiter.NewLocal(limiter.LocalConfig{})
	rdb := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})
	defer rdb.Close()
	check(t, rdb.MSet(ctx, "quota:alice", 997, "quota:bob", 10, "session:alice", "text").Err())

	// The month begins now, so that it cannot turn during the test.
	monthly := limiter.Calendar(1000, limiter.Month, time.UTC).From(time.Now())
	policy := limiter.Policy{Name: "api", Limits: []limiter.Limit{monthly}, DryRun: true}
	trial, err := limiter.New(backend, policy)
	check(t, err)
	request := func() {
		check(t, rdb.Incr(ctx, "quota:alice").Err())
		_, err := trial.Allow(ctx, "alice")
		check(t, err)
	}
	request()
	check(t, copyCounts(ctx, rdb, trial, monthly))
	check(t, copyCounts(ctx, rdb, trial, monthly))
	request()

	policy.DryRun = false
	api, err := limiter.New(backend, policy)
	check(t, err)
	for i, want := range []struct {
		key     string
		allowed bool
		used    int64
	}{{"alice", true, 1000}, {"alice", false, 1000}, {"bob", true, 11}} {
		d, err := api.Allow(ctx, want.key)
		check(t, err)
		if d.Allowed != want.allowed || d.Used != want.used {
			t.Errorf("request %d: allowed %t with %d used, want %+v", i, d.Allowed, d.Used, want)
		}
	}
}
