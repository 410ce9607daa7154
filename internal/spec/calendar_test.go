package spec

import (
	"fmt"
	"testing"
	"time"
)

func meter(t *testing.T, text string) *Meter {
	t.Helper()
	l, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	m, err := NewMeter(l)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestCalendarWindows(t *testing.T) {
	for _, c := range []struct {
		limit, at, ends string
		window          time.Duration
	}{
		{"1000/month", "2027-02-01T00:00:00Z", "2027-03-01T00:00:00Z", 28 * day},
		{"1000/month", "2028-02-10T08:00:00Z", "2028-03-01T00:00:00Z", 29 * day},
		{"1000/month", "2027-12-31T23:59:59Z", "2028-01-01T00:00:00Z", 31 * day},
		{"1000/year", "2028-06-01T00:00:00Z", "2029-01-01T00:00:00Z", 366 * day},
		{"1000/week calendar", "2027-02-07T23:00:00Z", "2027-02-08T00:00:00Z", 7 * day},
		{"1000/s calendar", "2027-02-07T23:00:00.25Z", "2027-02-07T23:00:01Z", time.Second},
		{"1000/h calendar Asia/Kathmandu", "2027-02-07T10:20:00+05:45", "2027-02-07T11:00:00+05:45", time.Hour},
		{"1000/day calendar UTC-03:30", "2027-02-07T23:00:00-03:30", "2027-02-08T00:00:00-03:30", day},
		{"1000/day calendar Europe/Paris", "2024-03-31T01:00:00+01:00", "2024-04-01T00:00:00+02:00", 23 * time.Hour},
		{"1000/day calendar Europe/Paris", "2024-10-27T01:00:00+02:00", "2024-10-28T00:00:00+01:00", 25 * time.Hour},
		{"1000/h calendar Europe/Paris", "2024-10-27T02:30:00+02:00", "2024-10-27T02:00:00+01:00", time.Hour},
		// Midnight is skipped.
		{"1000/day calendar America/Santiago", "2024-09-07T23:30:00-04:00", "2024-09-08T01:00:00-03:00", day},
		{"1000/day calendar America/Santiago", "2024-09-08T01:00:00-03:00", "2024-09-09T00:00:00-03:00", 23 * time.Hour},
		{"1000/day calendar Asia/Beirut", "2024-03-30T23:30:00+02:00", "2024-03-31T01:00:00+03:00", day},
		// Midnight comes twice.
		{"1000/day calendar America/Havana", "2024-11-02T23:30:00-04:00", "2024-11-03T00:00:00-04:00", day},
		{"1000/day calendar America/Havana", "2024-11-03T00:30:00-04:00", "2024-11-04T00:00:00-05:00", 25 * time.Hour},
		{"1000/month from 2026-01-31", "2026-02-01T00:00:00Z", "2026-02-28T00:00:00Z", 28 * day},
		{"1000/month from 2026-01-31", "2026-02-28T00:00:00Z", "2026-03-31T00:00:00Z", 31 * day},
		{"1000/year from 2024-02-29 12:00", "2027-03-01T00:00:00Z", "2028-02-29T12:00:00Z", 366 * day},
		{"1000/h from 2030-01-01 00:15", "2027-03-01T07:10:00Z", "2027-03-01T07:15:00Z", time.Hour},
		// A whole day is skipped.
		{"1000/day calendar Pacific/Apia", "2011-12-29T12:00:00-10:00", "2011-12-31T00:00:00+14:00", day},
	} {
		t.Run(c.limit+" "+c.at, func(t *testing.T) {
			at, _ := time.Parse(time.RFC3339, c.at)
			ends, _ := time.Parse(time.RFC3339, c.ends)
			if start, end := meter(t, c.limit).Span(at.UnixNano()); end != ends.UnixNano() || time.Duration(end-start) != c.window {
				t.Errorf("from %v to %v, want %v up to %v", time.Unix(0, start), time.Unix(0, end), c.window, ends)
			}
		})
	}
}

// Walking from window to window must meet every date once, in zones whose clocks
// change at midnight, by half an hour, or by two.
func TestCalendarWindowsTileTime(t *testing.T) {
	labels := map[Unit]func(time.Time) string{
		Day:   func(t time.Time) string { return t.Format(time.DateOnly) },
		Week:  func(t time.Time) string { return fmt.Sprint(t.ISOWeek()) },
		Month: func(t time.Time) string { return t.Format("2006-01") },
		Year:  func(t time.Time) string { return t.Format("2006") },
	}
	for _, zone := range []string{
		"America/Santiago", "America/Havana", "America/Sao_Paulo", "America/Asuncion", "America/Nuuk", "Asia/Beirut",
		"Asia/Amman", "Africa/Cairo", "Atlantic/Azores", "Australia/Lord_Howe", "Antarctica/Troll", "Pacific/Chatham",
	} {
		for unit, label := range labels {
			m := meter(t, fmt.Sprintf("1/%v calendar %s", unit, zone))
			name := func(wall int64) string { return label(time.Unix(0, wall).In(m.zone)) }
			_, start := m.Span(time.Date(2015, time.June, 1, 0, 0, 0, 0, time.UTC).UnixNano())
			for time.Unix(0, start).Year() < 2042 {
				from, end := m.Span(start)
				lastFrom, lastEnd := m.Span(end - 1)
				if from != start || lastFrom != start || lastEnd != end || name(start) != name(end-1) || name(end) == name(start) ||
					time.Duration(end-start) < m.Shortest() {
					t.Fatalf("%v: after %v comes a window from %v to %v", m.Limit,
						time.Unix(0, start).In(m.zone), time.Unix(0, from).In(m.zone), time.Unix(0, end).In(m.zone))
				}
				start = end
			}
		}
	}
}
