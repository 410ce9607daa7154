package envoy

import (
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

func TestRatesAreInUnitsThatAnOlderEnvoyKnows(t *testing.T) {
	for limit, want := range map[string]string{
		"10/s burst 20":         "10 SECOND",
		"60/min":                "60 MINUTE",
		"5/10s sliding":         "30 MINUTE",
		"1/100ms paced":         "10 SECOND",
		"5/10h":                 "12 DAY",
		"7/day calendar":        "7 DAY",
		"7/month":               "7 MONTH",
		"7/year":                "7 YEAR",
		"7/3 months":            "7 UNKNOWN",
		"7/2 years":             "7 UNKNOWN",
		"5/7s":                  "5 UNKNOWN",
		"700/week calendar":     "700 UNKNOWN",
		"3 concurrent ttl 1s":   "3 UNKNOWN",
		"9000000000000000000/s": "4294967295 SECOND",
	} {
		got := withPolicy(t, "limits: ["+limit+"]", "descriptor: [key]").ask(1, describe("key=k")).Statuses[0].CurrentLimit
		if fmt.Sprint(got.RequestsPerUnit, got.Unit) != want || got.UnitMultiplier != nil || got.Name != must(limiter.ParseLimit(limit)).String() {
			t.Errorf("%s is described as %v, want %s", limit, got, want)
		}
	}
}

func TestUnlimitedOverageIsTheMostThatEnvoyHolds(t *testing.T) {
	c := withPolicy(t, "limits: [10/month overage unlimited], durable: true", "descriptor: [key]")
	resp := c.ask(25, describe("key=k"))
	if st := resp.Statuses[0]; st.LimitRemaining != math.MaxUint32 || st.CurrentLimit.RequestsPerUnit != 10 || resp.ResponseHeadersToAdd[1].Value != "999999999999999" {
		t.Errorf("got %v", resp)
	}
}

func TestAKeyThatIsHeldBackHasNothingLeftUntilThatEnds(t *testing.T) {
	for _, policy := range []string{"limits: [2/min]", "limits: []"} {
		synctest.Test(t, func(t *testing.T) {
			c := withPolicy(t, policy, "descriptor: [key]")
			c.ask(1, describe("key=locked"), describe("key=paused"))
			must(0, c.limiter().Lock(t.Context(), "locked", time.Hour))
			must(0, c.limiter().Pause(t.Context(), "paused", time.Hour))
			for _, key := range []string{"key=locked", "key=paused"} {
				if st := c.want(over, 0, 1, describe(key)).Statuses[0]; st.DurationUntilReset.AsDuration() != time.Hour {
					t.Errorf("under %s, %s has %v", policy, key, st)
				}
			}
		})
	}
}

func TestHeadersDescribeTheQuotaAndNotTheCap(t *testing.T) {
	c := withPolicy(t, "limits: [1000/h], tiers: {cap: {limits: [2 concurrent ttl 1h]}}", "descriptor: [slot], tier: cap", "descriptor: [key]")
	if h := c.ask(1, describe("slot=s"), describe("key=k")).ResponseHeadersToAdd[0]; h.Key != "X-Ratelimit-Limit" || h.Value != "1000" {
		t.Errorf("got %v", h)
	}
}
