package rule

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
				m := mustPolicy(t, Terms{}, fmt.Sprintf("1/%v %s from %s", unit, name, from)).Meters[0]
				var start int64
				for i, date := range dates {
					end := instants[i].UnixNano()
					if !turnsOn(date, anchor, unit) || end == start {
						continue
					}
					for _, at := range []int64{start, min(start+45*int64(time.Minute), end-1), end - 1} {
						if a, b := m.calendarSpan(at); start != 0 && (a != start || b != end) {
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

func TestAnchorsShareACounterWhenTheyGiveTheSameWindows(t *testing.T) {
	k := newKey(t, "9/month from 2026-01-15")
	k.pass(4)
	k.tier("20/month from 2020-07-15").wantUsed(4)
	k.tier("20/month from 2026-01-16").wantUsed(0)
	k.tier("20/month").pass(1)
	k.tier("20/month from 2026-03-01").wantUsed(1)
}

func TestLocalHasOneNameOnEveryMachine(t *testing.T) {
	defer func(was *time.Location) { time.Local = was }(time.Local)
	tokyo, _ := time.LoadLocation("Asia/Tokyo")
	k := newKey(t)
	for i, zone := range []*time.Location{time.FixedZone("", 0), time.FixedZone("", -3600), tokyo} {
		time.Local = zone
		k.tier("5/day calendar Local").pass(1)
		k.wantUsed(int64(i + 1))
	}
}
