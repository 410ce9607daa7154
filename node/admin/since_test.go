package admin

import (
	"testing"
	"time"
)

func TestADateIsMidnightInEachLimitsZone(t *testing.T) {
	for _, c := range []struct {
		since, end string
		listed     bool
	}{
		{"2026-12-01", "2026-12-01T00:00:00Z", false},
		{"2026-12-01", "2026-12-01T00:00:00-05:00", false},
		{"2026-12-01", "2026-12-01T00:00:01+14:00", true},
		{" 2026-12-01\n", "2027-01-01T00:00:00-05:00", true},
		{"2026-12-01T00:00:00Z", "2026-12-01T00:00:00-05:00", true},
		{"2026-12-01t05:00:00z", "2026-12-01T00:00:00-05:00", false},
		{"2026-12-01 00:00:00 01:00", "2026-12-01T00:00:00Z", true},
	} {
		since, err := parseSince(c.since)
		end, _ := time.Parse(time.RFC3339, c.end)
		if listed := end.After(since.earliest()) && since.precedes(end); err != nil || listed != c.listed {
			t.Errorf("since %q, a window that ends at %s is listed: %v, %v", c.since, c.end, listed, err)
		}
	}
	for _, bad := range []string{"", "01/02/2026", "2026-02-30", "2026-12-01T00:00:00", "30d"} {
		if _, err := parseSince(bad); err == nil {
			t.Errorf("%q was read", bad)
		}
	}
}
