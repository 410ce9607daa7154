package limiter_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

const day = 24 * time.Hour

func zone(t testing.TB, name string) *time.Location {
	t.Helper()
	z, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return z
}

// spellings gives each limit's own text first, then others that read the same.
func spellings(t testing.TB) map[limiter.Limit][]string {
	daily := func(name string) limiter.Limit { return limiter.Calendar(1, limiter.Day, zone(t, name)) }
	monthly := limiter.Calendar(1000, limiter.Month, nil)
	return map[limiter.Limit][]string{
		limiter.FixedWindow(100, time.Minute): {
			"100/min", "100/m", "100 per minute", " 100 / MIN\r\n", "100/minutes", "100/60s", "100/1 min", "100\u00a0PER\tmin",
		},
		limiter.FixedWindow(5, 10*time.Second):               {"5/10s", "5 per 10 seconds", "5/10sec"},
		limiter.FixedWindow(5, 90*time.Second):               {"5/90s", "5/1m30s", "5/1.5m"},
		limiter.FixedWindow(0, time.Hour):                    {"0/h", "0/hr", "0 per Hour"},
		limiter.FixedWindow(1, day):                          {"1/day", "1/24h", "1/d"},
		limiter.FixedWindow(1, 7*day):                        {"1/7d", "1/week"},
		limiter.FixedWindow(math.MaxInt64, 1):                {"9223372036854775807/ns"},
		limiter.SlidingWindow(100, time.Minute):              {"100/min sliding", "100 per minute  Sliding"},
		limiter.TokenBucket(10, time.Second, 20):             {"10/s burst 20", "10/SEC BURST 20"},
		limiter.LeakyBucket(10, 250*time.Microsecond):        {"10/250us paced", "10/250µs paced"},
		limiter.Concurrent(8, 30*time.Second):                {"8 concurrent ttl 30s", "8 Concurrent TTL 30 seconds"},
		limiter.Concurrent(8, day):                           {"8 concurrent ttl 1day"},
		limiter.Calendar(100000, limiter.Month, nil):         {"100000/month", "100000/1 month", "100000/month calendar utc"},
		limiter.Calendar(1, limiter.Year, time.UTC):          {"1/year", "1 per yr calendar etc/utc"},
		limiter.Calendar(1, limiter.Week, nil):               {"1/week calendar"},
		limiter.Calendar(1, limiter.Hour, fixedZone(-12600)): {"1/hour calendar UTC-03:30", "1/h calendar utc-03:30"},

		limiter.FixedWindow(10, time.Second):         {"10/s", "10r/s", "10 req/s", "10 RPS", "10qps", "10 requests per second", "10 req / s", "010/s", "10.0/s"},
		limiter.FixedWindow(60, time.Minute):         {"60/min", "60 rpm", "60r/m", "60 requests/minute"},
		limiter.FixedWindow(1000, day):               {"1000/day", "1k/day", "1K req/day", "1,000/day", "1_000/day", "1k rpd"},
		limiter.FixedWindow(1, 2*time.Second):        {"1/2s", "0.5/s", ".5 rps", "0.500/s"},
		limiter.TokenBucket(3, 2*time.Second, 1500):  {"3/2s burst 1500", "1.5r/s burst 1.5k"},
		limiter.Calendar(1e6, limiter.Month, nil):    {"1000000/month", "1M/month", "1,000,000 tokens/month", "1m/month UTC"},
		limiter.Calendar(1000, limiter.Day, nil):     {"1000/day calendar", "1000/day UTC"},
		limiter.Calendar(5, limiter.Day, time.Local): {"5/day calendar Local", "5/day local"},

		limiter.Calendar(9, limiter.Month, nil).From(time.Date(2026, 1, 31, 0, 0, 0, 5, time.UTC)): {
			"9/month from 2026-01-31", "9/month calendar FROM 2026-01-31 00:00",
		},
		daily("Europe/Paris").From(time.Date(2026, 1, 31, 8, 30, 0, 0, time.UTC)): {
			"1/day calendar Europe/Paris from 2026-01-31 09:30", "1 per day from 2026-01-31T09:30:00 europe/paris",
		},
		daily("UTC").From(time.Unix(1, 0)): {"1/day calendar from 1970-01-01 00:00:01"},

		limiter.FixedWindow(1000, 3*day): {"1000/3d", "1000/3 days"},
		limiter.FixedWindow(500, 14*day): {"500/14d", "500/2 weeks"},
		monthly.Every(1).Overage(0):      {"1000/month", "1000/month overage 0"},
		monthly.Every(3):                 {"1000/3 months", "1000/3mo", "1k per 3 Months", "1000/quarter", "1000 every 3 months"},
		monthly.Overage(500): {
			"1000/month overage 500", "1,000/month, overage 500", "1000/month with 500 overage", "1000/month,OVERAGE up to 500",
		},
		monthly.Overage(limiter.Unlimited): {"1000/month overage unlimited", "1000/month, unlimited overage"},
		monthly.Overage(500).Rollover(2000): {
			"1000/month overage 500 rollover 2000", "1000/month rollover 2k overage 500", "1000/month with 500 overage and 2,000 rollover",
			"1000/month 500 overage 2000 rollover", "1000/month + 500 overage, roll-over 2000",
		},
		daily("Europe/Paris").Every(3).Rollover(5): {"1/3 days calendar Europe/Paris rollover 5", "1/3d rollover 5 europe/paris"},
		daily("UTC").Overage(2):                    {"1/day calendar overage 2", "1/day overage 2", "1/day overage 2 calendar"},
		limiter.Calendar(500, limiter.Week, nil).Every(2).From(time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)): {
			"500/2 weeks calendar from 2026-01-05", "500/2 weeks from 2026-01-05",
		},

		limiter.FixedWindow(1000, time.Minute).PerCall():   {"1000/min per call", "1k rpm, Per  Request", "1000 requests per minute per-call"},
		limiter.TokenBucket(10, time.Second, 20).PerCall(): {"10/s burst 20 per call", "10/s per call burst 20"},
		limiter.Concurrent(8, 30*time.Second).PerCall():    {"8 concurrent ttl 30s per call"},
		monthly.Overage(5).PerCall():                       {"1000/month overage 5 per call", "1000/month per call, overage 5"},

		daily("Europe/Paris"):           {"1/day calendar Europe/Paris", "1 per day CALENDAR europe/paris"},
		daily("America/New_York"):       {"1/day calendar America/New_York", "1/DAY CALENDAR AMERICA/NEW_YORK"},
		daily("America/Port-au-Prince"): {"1/day calendar America/Port-au-Prince", "1/day calendar america/port-au-prince"},
		daily("Europe/Isle_of_Man"):     {"1/day calendar Europe/Isle_of_Man", "1/day calendar europe/isle_of_man"},
		daily("US/Eastern"):             {"1/day calendar US/Eastern", "1/day calendar us/eastern"},
		daily("Etc/GMT+5"):              {"1/day calendar UTC-05:00", "1/day calendar etc/gmt+5"},
	}
}

func fixedZone(offset int) *time.Location { return time.FixedZone("any name", offset) }

func TestParseLimit(t *testing.T) {
	for want, texts := range spellings(t) {
		if want.String() != texts[0] {
			t.Errorf("String() = %q, want %q", want, texts[0])
		}
		for _, text := range texts {
			if got, err := limiter.ParseLimit(text); got != want || err != nil {
				t.Errorf("ParseLimit(%q) = %v, %v, want %v", text, got, err, want)
			}
		}
	}
}

// misspellings gives bad texts, and what the error must say of each.
func misspellings() map[string]string {
	return map[string]string{
		"":                                  "quota is missing",
		"100":                               "period must follow",
		"100/":                              "period",
		"-1/s":                              "negative",
		"1,5/s":                             "1.5",
		"1,00/s":                            "ambiguous",
		"0,500/s":                           "ambiguous",
		"1.000/day":                         "write thousands as 1000",
		"5-M":                               `"5/minute"`,
		"k/s":                               "must be a number",
		"1e3/s":                             "must be a number",
		"10 MB/s":                           "period must follow",
		"0.5/month":                         "whole number",
		"1/s burst 1.5":                     "whole number",
		"1.5 concurrent ttl 1s":             "whole number",
		"9999999999999999M/s":               "does not fit",
		"1/1.5s UTC":                        "whole number of seconds",
		"1/day Europe/Pariss":               "time zone",
		"1/month from":                      "takes a date",
		"1/month from 2026-02-30":           "date that exists",
		"1/month from 31/01/2026":           "2026-01-31",
		"1/month from 2026-01-31T09:30:00Z": "limit's zone",
		"1/month from 0000-01-31":           "years 1 to 9999",
		"1/s sliding from 2026-01-31":       "unexpected",
		"9223372036854775808/s":             "does not fit",
		"1/0s":                              "must be positive",
		"1/-5s":                             "must be positive",
		"1/99999999999d":                    "100 years",
		"1/99999999999999999999s":           "cannot be read",
		"1/fortnight":                       `"fortnight"`,
		"1/2 months sliding":                "always a calendar",
		"1/0 months":                        "must be positive",
		"1/11 years":                        "from 1 to 10 years",
		"1/99999999999 quarters":            "from 1 to 121 months",
		"1/month overage":                   "overage is missing",
		"1/month overage -1":                "negative",
		"1/month overage 20%":               "must be a number",
		"1/month rollover 0.5":              "whole number",
		"1/month overage 1 overage 2":       "unexpected",
		"1/s overage 2 burst 5":             `"burst" is unexpected`,
		"1/s burst 5 overage 2":             "unexpected",
		"1/month sliding":                   "always a calendar",
		"5 per call":                        "period must follow",
		"1/s per calls":                     `"per"`,
		"1/s smooth":                        `"smooth"`,
		"1/s sliding paced":                 "unexpected",
		"1/s burst":                         "burst is missing",
		"1/s burst 0":                       "at least 1",
		"1/10ms calendar":                   "whole number of seconds",
		"1/day calendar Mars/Olympus":       "Mars/Olympus",
		"8 concurrent":                      "need a ttl",
		"8 concurrent ttl month":            "ttl must be",
		"10001 concurrent ttl 1s":           "10000",
		strings.Repeat("1", 300) + "/":      "256",
	}
}

func TestParseLimitNamesTheCause(t *testing.T) {
	for text, cause := range misspellings() {
		got, err := limiter.ParseLimit(text)
		if got != (limiter.Limit{}) || !errors.Is(err, limiter.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("ParseLimit(%q) = %v, %v, want an ErrInvalid with %q", text, got, err, cause)
		}
	}
}

func TestLimitInJSON(t *testing.T) {
	want := [2]limiter.Limit{limiter.TokenBucket(10, time.Second, 20)}
	text, err := json.Marshal(want)
	if string(text) != `["10/s burst 20",""]` || err != nil {
		t.Fatalf("Marshal = %s, %v", text, err)
	}
	var got [2]limiter.Limit
	if err := json.Unmarshal(text, &got); got != want || err != nil {
		t.Fatalf("Unmarshal = %v, %v", got, err)
	}
	if err := json.Unmarshal([]byte(`["often",""]`), &got); got != want || !errors.Is(err, limiter.ErrInvalid) {
		t.Fatalf("bad text left %v, %v", got, err)
	}
}

// Whatever is read must be written so that it reads the same, and must work in a policy.
func FuzzParseLimit(f *testing.F) {
	for _, texts := range spellings(f) {
		for _, text := range texts {
			f.Add(text)
		}
	}
	for text := range misspellings() {
		f.Add(text)
	}
	local := limiter.NewLocal(limiter.LocalConfig{})
	f.Fuzz(func(t *testing.T, text string) {
		limit, err := limiter.ParseLimit(text)
		if err != nil {
			if !errors.Is(err, limiter.ErrInvalid) {
				t.Fatalf("%v is not ErrInvalid", err)
			}
			return
		}
		if again, err := limiter.ParseLimit(limit.String()); again != limit || err != nil {
			t.Fatalf("%q is written as %q, which reads as %q, %v", text, limit, again, err)
		}
		sells := limit.MaxOverage() > 0 || limit.MaxRollover() > 0
		l := newLimiter(t, local, limiter.Policy{Limits: []limiter.Limit{limit}, Durable: sells})
		d, err := l.Allow(t.Context(), "k")
		if err := errors.Join(err, l.Reset(t.Context(), "k")); err != nil || d.Allowed != (d.Quota > 0 || limit.MaxOverage() > 0) {
			t.Fatalf("the first call under %q = %+v, %v", limit, d, err)
		}
	})
}

func TestUnitsAreNamedAsParseLimitReadsThem(t *testing.T) {
	for unit := limiter.Second; unit <= limiter.Year; unit++ {
		if got, err := limiter.ParseLimit("1/" + unit.String() + " calendar"); err != nil || got != limiter.Calendar(1, unit, nil) {
			t.Errorf("%v reads as %v, %v", unit, got, err)
		}
	}
}

func TestAccessors(t *testing.T) {
	for text, want := range map[string]string{
		"5/10s":                "fixed_window 5 5 10s 0 ",
		"5/min sliding":        "sliding_window 5 5 1m0s 0 ",
		"5/s burst 20":         "token_bucket 20 5 1s 0 ",
		"5/s paced":            "leaky_bucket 5 5 1s 0 ",
		"5 concurrent ttl 30s": "concurrent 5 5 30s 0 ",
		"5/month":              "calendar 5 5 720h0m0s 6 UTC",
		"5/day Local":          "calendar 5 5 24h0m0s 4 Local",
	} {
		l, _ := limiter.ParseLimit(text)
		got := fmt.Sprintf("%v %d %d %v %d %s", l.Algorithm(), l.Quota(), l.Rate(), l.Period(), l.Unit(), l.Zone())
		if got != want || !l.Anchor().IsZero() {
			t.Errorf("%s: %q from %v, want %q", text, got, l.Anchor(), want)
		}
	}
	anchor := time.Date(2026, time.July, 31, 23, 30, 5, 0, time.UTC)
	if got := limiter.Calendar(1, limiter.Month, zone(t, "Asia/Tokyo")).From(anchor).Anchor(); !got.Equal(anchor) {
		t.Errorf("Anchor() = %v, want %v", got, anchor)
	}
	policy := limiter.Policy{Name: "p", Limits: []limiter.Limit{limiter.FixedWindow(1, day).From(anchor)}}
	if _, err := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), policy); !errors.Is(err, limiter.ErrInvalid) {
		t.Errorf("an anchored FixedWindow gives %v", err)
	}
}
