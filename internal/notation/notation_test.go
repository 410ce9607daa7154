package notation

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringfence/ringfence/limiter"
)

func TestKeysAsShown(t *testing.T) {
	for key, want := range map[string]string{
		"alice":             "alice",
		"2001:db8::/64":     "2001:db8::/64",
		"zoë@example.com":   "zoë@example.com",
		"two words":         "esc:two+words",
		"\x1b[2J":           "esc:%1B%5B2J",
		"\xff\x00":          "esc:%FF%00",
		"$(x)":              "esc:%24%28x%29",
		"--json":            "esc:--json",
		"esc:%41":           "esc:esc%3A%2541",
		"right\u202etoleft": "esc:right%E2%80%AEtoleft",
	} {
		if got := Key(key); got != want {
			t.Errorf("Key(%q) = %q, want %q", key, got, want)
		}
	}
}

func TestAnyKeyReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.SampledFrom([]string{"", "esc:", "a"}).Draw(t, "start") + string(rapid.SliceOf(rapid.Byte()).Draw(t, "rest"))
		shown := Key(key)
		if got, err := ParseKey(shown); err != nil || got != key {
			t.Fatalf("%q is shown as %q, which reads as %q, %v", key, shown, got, err)
		}
		if Printable(shown) != shown || strings.ContainsAny(shown, " \"'`$\\;&|<>()*?") {
			t.Fatalf("%q is not safe to print and paste", shown)
		}
	})
}

func TestAnyDurationReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]time.Duration{1, time.Second, time.Minute, time.Hour}).Draw(t, "unit")
		d := time.Duration(rapid.Int64Min(0).Draw(t, "d")).Truncate(unit)
		if got, err := ParseDuration(Duration(d)); err != nil || got != d {
			t.Fatalf("%v is written %q, which reads as %v, %v", d, Duration(d), got, err)
		}
	})
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{" Forever ": limiter.Forever, "7D": 7 * day, "1h 30M": 90 * time.Minute} {
		if got, err := ParseDuration(text); err != nil || got != want {
			t.Errorf("ParseDuration(%q) = %v, %v, want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "10", "-1s", "d", "1d-1h", "999999d", "106751d24h", "soon"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("ParseDuration(%q) = %v, want an error", text, got)
		}
	}
	for d, want := range map[time.Duration]string{
		1: "1ms", 1001 * time.Millisecond: "2s", 10*time.Minute - 1: "10m", 25*time.Hour + time.Second: "1d1h0m1s", limiter.Forever: "forever",
	} {
		if got := TimeLeft(d); got != want {
			t.Errorf("TimeLeft(%v) = %q, want %q", d, got, want)
		}
	}
}
