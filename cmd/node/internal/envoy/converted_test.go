package envoy

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/convert"
)

// converted serves a config of envoyproxy/ratelimit that has these descriptors.
func converted(t *testing.T, descriptors ...string) client {
	file := must(config.ParseRatelimit("theirs.yaml", []byte("domain: edge\ndescriptors: [{"+strings.Join(descriptors, "}, {")+"}]")))
	text, _, err := convert.Envoy([]*config.RatelimitFile{file}, false)
	return serve(t, must(text, err), nil, slog.DiscardHandler)
}

func daily(n int) string { return fmt.Sprintf(", rate_limit: {unit: day, requests_per_unit: %d}", n) }

// parseRequest reads descriptors such as "a=1,b=2 c=3+0 d=4@9", where + gives hits and @ a limit for a day.
func parseRequest(text string) (descriptors []*sent) {
	for word := range strings.FieldsSeq(text) {
		word, limit, limited := strings.Cut(word, "@")
		word, hits, stated := strings.Cut(word, "+")
		d := describe(strings.Split(word, ",")...)
		if limited {
			d.Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{Unit: typev3.RateLimitUnit_DAY}
			must(fmt.Sscan(limit, &d.Limit.RequestsPerUnit))
		}
		if stated {
			d.HitsAddend = &wrapperspb.UInt64Value{}
			must(fmt.Sscan(hits, &d.HitsAddend.Value))
		}
		descriptors = append(descriptors, d)
	}
	return descriptors
}

func TestAConvertedConfigAnswersAsTheOriginal(t *testing.T) {
	const quota = ", quota_mode: true"
	for name, test := range map[string]struct {
		descriptors []string
		steps       string // each an answer and its request
	}{
		"one quota":                 {[]string{"key: a" + daily(1) + quota}, "ok a=1; over a=1; over a=1"},
		"quotas are alternatives":   {[]string{"key: a" + daily(1) + quota, "key: b" + daily(2) + quota}, "ok a=1 b=1; ok a=1 b=1; over a=1 b=1; ok a=1 b=2"},
		"a limit beside a quota":    {[]string{"key: a" + daily(1) + quota, "key: b" + daily(2)}, "ok a=1 b=1; over a=1 b=1; over a=2 b=1; over a=2"},
		"unlimited is no quota":     {[]string{"key: a" + daily(0) + quota, "key: b, rate_limit: {unlimited: true}" + quota}, "over a=1 b=1 c=1"},
		"a shadow quota has room":   {[]string{"key: a" + daily(0) + quota, "key: b, shadow_mode: true" + daily(0) + quota}, "ok a=1 b=1; over a=1"},
		"0 hits pass at the quota":  {[]string{"key: a" + daily(2)}, "ok a=1+2; ok a=1+0; over a=1+1; over a=1+0"},
		"a quota of 0 blocks":       {[]string{"key: a" + daily(0)}, "over a=1; over a=1+0"},
		"a denial counts elsewhere": {[]string{"key: a" + daily(0), "key: b" + daily(1)}, "over a=1 b=1; over b=1"},
		"a star inside":             {[]string{"key: p, value: /api/*/export" + daily(1)}, "ok p=/api/a/export; over p=/api/a/export; ok p=/api/b/export; ok p=/api/a p=/api/a"},
		"a shared star inside":      {[]string{"key: p, value: /api/*/export, share_threshold: true" + daily(1)}, "ok p=/api/a/export; over p=/api/b/export"},
		"an address as it is sent":  {[]string{"key: remote_address" + daily(1)}, "ok remote_address=2001:db8::1; ok remote_address=2001:db8::2"},
		"an own limit with no rule": {[]string{"key: a"}, "ok x=1,y=2@1; over x=1,y=2@1; ok x=1,y=3@1; ok a=1@1; over a=1@1; ok a=1"},
		"is no shadow":              {[]string{"key: a, shadow_mode: true" + daily(1)}, "ok a=1; ok a=1; ok a=1@3; over a=1@3"},
		"is no quota":               {[]string{"key: a" + daily(5) + quota}, "over a=1@0 a=2"},
		"is not shared":             {[]string{"key: a, value: x*, share_threshold: true" + daily(0)}, "over a=x1; ok a=x1@1; ok a=x2@1"},
		"and replaces nothing": {
			[]string{"key: a, rate_limit: {unit: day, name: n}", "key: b, rate_limit: {unlimited: true, replaces: [{name: n}]}"},
			"ok a=1 b=1; over a=1 b=1@5; over a=1@0 b=1",
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := converted(t, test.descriptors...)
			for i, step := range strings.Split(test.steps, "; ") {
				want, request, _ := strings.Cut(step, " ")
				if got := c.ask(0, parseRequest(request)...); (got.OverallCode == ok) != (want == "ok") {
					t.Errorf("%s: step %d, %q, got %v", name, i+1, step, got)
				}
			}
		})
	}
}

func TestAConvertedConfigLeavesTheHeadersToEnvoy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := converted(t, "key: a, rate_limit: {unit: week, requests_per_unit: 9, name: weekly, replaces: [{name: free}]}", "key: b, shadow_mode: true"+daily(0),
			"key: c, rate_limit: {unlimited: true, name: free}", "key: d")
		time.Sleep(time.Millisecond) // into Saturday, January 1
		resp := c.ask(0, parseRequest("a=1 b=1 c=1 d=1")...)
		for i, want := range []string{`"weekly" 9 WEEK 8 120h0m0s`, `"" 0 DAY 0 24h0m0s`, `"" 0 UNKNOWN 4294967295 0s`, `"" 0 UNKNOWN 0 0s`} {
			st := resp.Statuses[i]
			l := st.CurrentLimit
			if got := fmt.Sprintf("%q %d %v %d %v", l.GetName(), l.GetRequestsPerUnit(), l.GetUnit(), st.LimitRemaining, st.DurationUntilReset.AsDuration()); got != want {
				t.Errorf("status %d is %s, want %s", i, got, want)
			}
		}
		if len(resp.ResponseHeadersToAdd) > 0 {
			t.Errorf("it adds the headers %v", resp.ResponseHeadersToAdd)
		}
	})
}
