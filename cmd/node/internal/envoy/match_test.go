package envoy

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
)

func TestAStarMatchesAnyText(t *testing.T) {
	c := withPolicy(t, "limits: [5/h]", "descriptor: [path=/api/*]", "descriptor: [path=/files/*], shared: [path]",
		"descriptor: [path=/v*/*/export], shared: [path]", "descriptor: [path=/ab*ba]")
	c.want(ok, 4, 1, describe("path=/api/users"))
	c.want(ok, 4, 1, describe("path=/api/"))
	c.wantUsed("/api/users", 1)
	c.want(ok, 4, 1, describe("path=/files/a"))
	c.want(ok, 3, 1, describe("path=/files/b"))
	c.wantUsed("path=%2Ffiles%2F*", 2)
	c.want(ok, 4, 1, describe("path=/v1/a/b/export"))
	c.want(ok, 3, 1, describe("path=/v//export"))
	c.want(ok, 4, 1, describe("path=/abba"))
	for _, entry := range []string{"path=/api", "path=/v1/api/users", "path=/v1/export", "path=/v1/a/export/", "path=/aba", "other=/api/users"} {
		if st := c.ask(1, describe(entry)).Statuses[0]; st.CurrentLimit != nil {
			t.Errorf("%s matched: %v", entry, st)
		}
	}
}

func TestAnIPv6ClientCountsAsItsSubnet(t *testing.T) {
	c := withPolicy(t, `limits: [5/h], tiers: {big: {limits: [50/h]}}, keys: {"2001:DB8:7::15": big}`, "descriptor: [remote_address]", "descriptor: [key]")
	c.want(ok, 4, 1, describe("remote_address=2001:db8:7::1"))
	c.want(ok, 3, 1, describe("remote_address=2001:db8:7::2"))
	c.want(ok, 47, 1, describe("remote_address=2001:db8:7::15"))
	c.wantUsed("2001:db8:7::/64", 3)
	c.want(ok, 4, 1, describe("remote_address=2001:db8:8::1"))
	c.want(ok, 4, 1, describe("key=2001:db8:7::1"))
}

func TestTheFirstMatchStandsAndAWarningNamesBothLines(t *testing.T) {
	const text = `policies: {some: {limits: [5/h]}, none: {limits: [0/h]}}
envoy:
  - {domain: edge, descriptor: [remote_address], policy: some}
  - {domain: edge, descriptor: [remote_address=203.0.113.5], policy: none}
  - {domain: other, descriptor: [remote_address=203.0.113.5], policy: none}
`
	serve(t, text, nil, slog.DiscardHandler).want(ok, 4, 1, describe("remote_address=203.0.113.5"))
	warnings := must(config.Parse("test.yaml", []byte(text))).Warnings
	if len(warnings) != 1 || !strings.Contains(warnings[0].Cause, "line 4 can never match, as the one on line 3") {
		t.Errorf("the warnings are %v", warnings)
	}
}

func TestARuleReplacesAnother(t *testing.T) {
	c := withPolicy(t, "limits: [5/h]", "descriptor: [user], name: general", "descriptor: [vip], replaces: [general]", "descriptor: [site]")
	c.want(ok, 4, 1, describe("user=u"))
	c.want(ok, 0, 1, describe("user=u"), describe("vip=v"), describe("site=s"))
	for _, key := range []string{"u", "v", "s"} {
		c.wantUsed(key, 1)
	}
}

func TestADescriptorsOwnLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := withPolicy(t, "limits: [5/h]", "descriptor: [open], allow_override: true", "descriptor: [closed]")
		limited := func(entry string, n uint32, unit typev3.RateLimitUnit) *sent {
			d := describe(entry)
			d.Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: n, Unit: unit}
			return d
		}
		c.want(ok, 4, 1, limited("closed=a", 1, typev3.RateLimitUnit_MINUTE))
		c.want(ok, 4, 1, limited("open=b", 1, typev3.RateLimitUnit_UNKNOWN))
		c.want(ok, 98, 1, limited("open=b", 100, typev3.RateLimitUnit_HOUR))
		c.want(over, 0, 1, limited("open=c", 0, typev3.RateLimitUnit_YEAR))

		once := limited("open=d", 1, typev3.RateLimitUnit_MINUTE)
		c.want(ok, 0, 1, once)
		c.want(over, 0, 1, once)
		time.Sleep(time.Minute)
		c.want(ok, 0, 1, once)
	})
}

func TestAnOwnLimitThatIsNoCalendarReplacesOneWithNotices(t *testing.T) {
	c := withPolicy(t, "limits: [5/month], durable: true, notify_at: [80]", "descriptor: [key], allow_override: true")
	d := describe("key=k")
	d.Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 100, Unit: typev3.RateLimitUnit_HOUR, UnitMultiplier: wrapperspb.UInt32(2)}
	c.want(ok, 99, 1, d)
}

func TestAnUnknownDomainIsAllowedCountedAndLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		counted := 0
		c := serve(t, testConfig, func() { counted++ }, slog.NewTextHandler(&log, nil))
		ask := func(domain string, wantCounted, wantLines int) {
			t.Helper()
			resp := must(c.ShouldRateLimit(t.Context(), &rlsv3.RateLimitRequest{Domain: domain, Descriptors: []*sent{describe("key=k")}}))
			synctest.Wait()
			if lines := strings.Count(log.String(), "\n"); resp.OverallCode != ok || counted != wantCounted || lines != wantLines {
				t.Fatalf("%q got %v, with %d counted and this logged:\n%s", domain, resp.OverallCode, counted, &log)
			}
		}
		ask("edge", 0, 0)
		ask("egde\n", 1, 1)
		ask("egde\n", 2, 1)
		time.Sleep(time.Minute)
		for i := range 20 {
			ask(fmt.Sprint("egde", i), 3+i, 1+min(i+1, 10))
		}
	})
}

func TestAValueThatIsNotUTF8IsLimited(t *testing.T) {
	s := newClient(t).service
	message := must(proto.Marshal(&rlsv3.RateLimitRequest{Domain: "edge", HitsAddend: 5, Descriptors: []*sent{describe("key=caf?")}}))
	for i, step := range []struct {
		last byte
		want rlsv3.RateLimitResponse_Code
	}{{0xe9, ok}, {0xe9, over}, {0xe8, ok}} {
		if got := must(s.shouldRateLimit(t.Context(), must(readRequest(bytes.Replace(message, []byte("?"), []byte{step.last}, 1))))).OverallCode; got != step.want {
			t.Errorf("request %d got %v, want %v", i, got, step.want)
		}
	}
}

// FuzzRequest holds our reader against the generated one.
func FuzzRequest(f *testing.F) {
	f.Add(must(proto.Marshal(&rlsv3.RateLimitRequest{Domain: "edge", HitsAddend: 5, Descriptors: []*sent{describe("a=1", "b=2"), costing(7, true)}})))
	f.Fuzz(func(t *testing.T, message []byte) {
		got, err := readRequest(message)
		want := &rlsv3.RateLimitRequest{}
		if proto.Unmarshal(message, want) != nil || want.Domain == "" || len(want.Descriptors) == 0 || len(want.Descriptors) > maxDescriptors {
			return
		}
		if err != nil || got.domain != want.Domain || got.hits != want.HitsAddend || len(got.descriptors) != len(want.Descriptors) {
			t.Fatalf("got %+v, %v; want %v", got, err, want)
		}
		for i, d := range got.descriptors {
			w := want.Descriptors[i]
			if d.negative != w.IsNegativeHits || d.hasHits != (w.HitsAddend != nil) || d.override.quota != w.Limit.GetRequestsPerUnit() {
				t.Fatalf("got %+v, want %v", d, w)
			}
			for j, e := range d.entries {
				if e != (entry{w.Entries[j].Key, w.Entries[j].Value}) {
					t.Fatalf("got %+v, want %v", d, w)
				}
			}
		}
	})
}
