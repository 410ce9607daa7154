package admin_test

import (
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node/admin"
)

func limiterOf(t *testing.T, c admin.Config, policy, text string) *limiter.Limiter {
	limit, err := limiter.ParseLimit(text)
	if err != nil {
		t.Fatal(err)
	}
	l, err := limiter.New(c.Node, limiter.Policy{Name: policy, Limits: []limiter.Limit{limit}})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestTheClusterListsTiersAndEvents(t *testing.T) {
	c := service(t, "secret")
	if err := c.Limiters[0].Lock(t.Context(), "\xff", time.Minute); err != nil {
		t.Fatal(err)
	}
	limiterOf(t, c, "idle", "1/h")
	cluster := listen(t, admin.Handler(c)) + "/v1/cluster"
	for _, want := range []string{
		`"tiers":[{"name":"","limits":["2/h"],"dry_run":false},{"name":"50/h","limits":["50/h"],"dry_run":false}]`,
		`{"name":"idle","tiers":[]`,
		`"kind":"lock","policy":"api","key_escaped":"esc:%FF","for_ms":60000`,
	} {
		expect(t, cluster, "secret", "", 200, want)
	}
	expect(t, cluster, "", "", 401, "token")
}

func TestSearchingLocks(t *testing.T) {
	c := service(t, "secret")
	for _, key := range []string{"山田\u3000太郎", "علی\u200cرضا", "Straße", "Zoe\u0308", "ＡＢＣ", "\xff\x00"} {
		if err := c.Limiters[0].Lock(t.Context(), key, time.Hour); err != nil {
			t.Fatal(err)
		}
	}
	search := listen(t, admin.Handler(c)) + "/v1/locks/search?policy=api"
	for text, matching := range map[string]int{
		"": 6, "山田 太郎": 1, "山田太郎": 1, "علیرضا": 1, "علی رضا": 1, "STRASSE": 1, "zoë": 1, "abc": 1, "%ff": 1, "esc:%FF%00": 1, "esc": 0,
	} {
		expect(t, search+"&text="+url.QueryEscape(text), "secret", "", 200, fmt.Sprintf(`"total":6,"matching":%d,`, matching))
	}
	expect(t, search+"&limit=1", "secret", "", 200, `"matching":6,"locks":[{"key":"Straße"`)
	expect(t, search+"&limit=0", "secret", "", 400, "limit")
	expect(t, search, "", "", 401, "token")
}
