package recipes

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
	"github.com/ringfence/ringfence/limiter/policyfile"
)

func limitByFile(ctx context.Context, backend limiter.Backend, accountOf func(*http.Request) string) (middleware, error) {
	policies, err := policyfile.Open(ctx, backend, "policies.yaml") // reloads until ctx ends
	if err != nil {
		return nil, err
	}
	limit := httplimit.Middleware(httplimit.Config{
		Checks: func(r *http.Request) []limiter.Check {
			account := accountOf(r)
			api, ok := policies.Limiter("api", account) // the account's tier, as of now
			if !ok {
				return nil // the file has no such policy, so nothing is limited
			}
			return []limiter.Check{api.Check(account, 1)}
		},
	})
	return limit, nil
}

func TestAnEditAndAnOverrideKeepUsage(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		const file = "policies:\n  api:\n    limits: [10/h]\n    tiers:\n      premium: {limits: [25/h]}\n"
		check(t, os.WriteFile("policies.yaml", []byte(file), 0o600))
		backend := limiter.NewLocal(limiter.LocalConfig{})
		limit, err := limitByFile(t.Context(), backend, func(r *http.Request) string { return r.Header.Get("X-Api-Key") })
		check(t, err)
		want := func(when string, want int) {
			t.Helper()
			if got := passed(func() *httptest.ResponseRecorder { return get(limit(ok), "/", "acme") }); got != want {
				t.Errorf("%d requests passed %s, want %d", got, when, want)
			}
		}
		want("at first", 10)

		check(t, os.WriteFile("policies.yaml", []byte(file+"    keys: {acme: premium}\n"), 0o600))
		time.Sleep(2 * time.Second)
		want("after the edit", 15)

		api := hourly(backend, "api", 1)
		check(t, api.Override(t.Context(), limiter.Override{Mode: limiter.ModeDryRun, For: time.Minute}))
		want("in a dry run", 50)
		check(t, api.Override(t.Context(), limiter.Override{Scale: 2, For: time.Minute}))
		want("under a scale of 2, as the dry run counted nothing over the limit", 25)
	})
}
