package spec

import (
	"fmt"
	"testing"
	"time"
)

// turnsOn says, the way that a person would, whether a window turns on a date.
func turnsOn(date, anchor time.Time, unit Unit) bool {
	lastOfMonth := date.AddDate(0, 0, 1).Day() == 1
	sameDay := date.Day() == anchor.Day() || lastOfMonth && date.Day() < anchor.Day()
	return map[Unit]bool{
		Day:   true,
		Week:  date.Weekday() == anchor.Weekday(),
		Month: sameDay,
		Year:  sameDay && date.Month() == anchor.Month(),
	}[unit]
}

// watchClock gives, for each date, the first quarter of an hour at which the clock has reached the anchor's time.
func watchClock(zone *time.Location, anchor time.Time, firstYear, years int) (dates, instants []time.Time) {
	due := time.Date(firstYear, time.January, 1, anchor.Hour(), anchor.Minute(), 0, 0, time.UTC)
	for t := due.Add(-day); due.Year() < firstYear+years; t = t.Add(15 * time.Minute) {
		_, offset := t.In(zone).Zone()
		for shown := t.Add(time.Duration(offset) * time.Second); !shown.Before(due); due = due.Add(day) {
			dates, instants = append(dates, due), append(instants, t)
		}
	}
	return dates, instants
}

func TestAnchoredWindowsTurnAsAWatcherOfTheClockSees(t *testing.T) {
	for name, firstYear := range map[string]int{
		"UTC": 2096, "Europe/Paris": 2023, "America/Santiago": 2023, "America/Havana": 2037,
		"Australia/Lord_Howe": 2023, "Antarctica/Troll": 2023, "Pacific/Apia": 2009,
	} {
		for _, from := range []string{"2026-01-31 00:00", "2024-02-29 02:15", "2025-03-30 02:30", "2025-10-26 01:45", "1969-12-30 23:30"} {
			anchor, _ := time.Parse("2006-01-02 15:04", from)
			zone, _ := time.LoadLocation(name)
			dates, instants := watchClock(zone, anchor, firstYear, 6)
			for unit := Day; unit <= Year; unit++ {
				m := meter(t, fmt.Sprintf("1/%v %s from %s", unit, name, from))
				var start int64
				for i, date := range dates {
					end := instants[i].UnixNano()
					if !turnsOn(date, anchor, unit) || end == start {
						continue
					}
					for _, at := range []int64{start, min(start+45*int64(time.Minute), end-1), end - 1} {
						if a, b := m.Span(at); start != 0 && (a != start || b != end) {
							t.Fatalf("%v at %v: from %v to %v, want %v to %v", m.Limit, time.Unix(0, at),
								time.Unix(0, a), time.Unix(0, b), time.Unix(0, start), time.Unix(0, end))
						}
					}
					start = end
				}
			}
		}
	}
}

func TestLimitsShareACounterWhenTheyGiveTheSameWindows(t *testing.T) {
	for _, c := range []struct {
		a, b  string
		share bool
	}{
		{"9/month from 2026-01-15", "20/month from 2020-07-15", true},
		{"9/month from 2026-01-15", "20/month from 2026-01-16", false},
		{"9/month", "20/month from 2026-03-01", true},
		{"9/month", "9/month Europe/Paris", false},
		{"9/month", "9/month overage 5 rollover 7", true},
		{"9/month", "9/3 months", false},
		{"9/3 months", "9/quarter from 2026-04-01", true},
		{"9/3 months", "9/3 months from 2026-02-01", false},
		{"9/2 years", "9/2 years from 2027-01-01", false},
		{"9/2 weeks UTC", "9/2 weeks from 2026-01-05", true},
		{"9/2 weeks UTC", "9/2 weeks from 2026-01-12", false},
		{"9/min", "20/60s", true},
		{"9/min", "9/min sliding", false},
		{"9/min burst 1", "20/min burst 5", true},
	} {
		if a, b := meter(t, c.a), meter(t, c.b); a.SharesCounter(&b.Limit) != c.share || b.SharesCounter(&a.Limit) != c.share {
			t.Errorf("%q and %q: want sharing to be %v", c.a, c.b, c.share)
		}
	}
}

func TestLocalHasOneNameOnEveryMachine(t *testing.T) {
	defer func(was *time.Location) { time.Local = was }(time.Local)
	tokyo, _ := time.LoadLocation("Asia/Tokyo")
	for _, zone := range []*time.Location{time.FixedZone("", 0), time.FixedZone("", -3600), tokyo} {
		time.Local = zone
		if m := meter(t, "5/day calendar Local"); m.Zone != "Local" {
			t.Errorf("in %v it is named %q", zone, m.Zone)
		}
	}
}
