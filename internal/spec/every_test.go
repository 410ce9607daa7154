package spec

import (
	"fmt"
	"testing"
	"time"
)

// expectWindows holds m to a list of turns, in Unix seconds, and to its own bounds on a window's length.
func expectWindows(t *testing.T, m *Meter, turns []int64) {
	t.Helper()
	if len(turns) < 3 {
		t.Fatalf("%v: the model has only %d turns", m.Limit, len(turns))
	}
	skipsOddly := m.Zone == "Pacific/Apia" || m.Zone == "Australia/Lord_Howe" && m.Nominal() <= time.Hour
	for i := 1; i < len(turns); i++ {
		start, end := turns[i-1]*1e9, turns[i]*1e9
		if start == end {
			continue // the clocks skipped the whole window
		}
		for _, at := range []int64{start, start + (end-start)/2, end - 1} {
			if a, b := m.Span(at); a != start || b != end {
				t.Fatalf("%v at %v: from %v to %v, want %v to %v", m.Limit, time.Unix(0, at).In(m.zone),
					time.Unix(0, a).In(m.zone), time.Unix(0, b).In(m.zone), time.Unix(0, start).In(m.zone), time.Unix(0, end).In(m.zone))
			}
		}
		if length := time.Duration(end - start); length < m.Shortest() && !skipsOddly || length > m.Longest() {
			t.Fatalf("%v: the window from %v lasts %v, outside %v to %v", m.Limit, time.Unix(0, start), length, m.Shortest(), m.Longest())
		}
	}
}

// countTurns walks a day at a time from the anchor, and counts the turns of one unit up to a date.
func countTurns(anchor, date time.Time, unit Unit) (n int) {
	if date.Before(anchor) {
		for d := date; d.Before(anchor); d = d.Add(day) {
			if turnsOn(d, anchor, unit) {
				n--
			}
		}
	}
	for d := anchor; d.Before(date); d = d.Add(day) {
		if turnsOn(d, anchor, unit) {
			n++
		}
	}
	return n
}

func TestWindowsOfSeveralUnitsKeepEveryNthTurn(t *testing.T) {
	for name, firstYear := range map[string]int{
		"UTC": 2094, "Europe/Paris": 2023, "America/Santiago": 2019, "America/Havana": 2019, "Australia/Lord_Howe": 2023, "Pacific/Apia": 2007,
	} {
		for _, from := range []string{"", "2026-01-31 00:00", "2024-02-29 02:15", "2025-08-30 02:30"} {
			zone, _ := time.LoadLocation(name)
			anchor, _ := time.Parse("2006-01-02 15:04", from)
			dates, instants := watchClock(zone, anchor, firstYear, 9)
			for unit, counts := range map[Unit][]int{Day: {2, 3, 30}, Week: {2, 13}, Month: {2, 3, 5, 12, 18}, Year: {2, 3}} {
				suffix := " from " + from
				if from == "" {
					anchor, suffix = time.Unix(0, 0).UTC(), ""
					for unit == Week && anchor.Weekday() != time.Monday {
						anchor = anchor.Add(day)
					}
				}
				var single []int64
				for i, date := range dates {
					if turnsOn(date, anchor, unit) {
						single = append(single, instants[i].Unix())
					}
				}
				first := countTurns(anchor, dates[0], unit)
				for _, every := range counts {
					var turns []int64
					for i, at := range single {
						if (first+i)%every == 0 {
							turns = append(turns, at)
						}
					}
					expectWindows(t, meter(t, fmt.Sprintf("1/%d %vs %s%s", every, unit, name, suffix)), turns)
				}
			}
		}
	}
}

// A window that divides both an hour and the change turns whenever the clock shows its start, twice if it
// does so twice. Any other turns when the clock first reaches it.
func TestShortWindowsThroughAChangeOfTheClocks(t *testing.T) {
	for name, changes := range map[string][]string{
		"UTC":                 {"2028-02-29"},
		"Asia/Kathmandu":      {"2026-01-01"},
		"Europe/Paris":        {"2026-03-29", "2026-10-25"},
		"America/Havana":      {"2024-03-10", "2024-11-03"},
		"Antarctica/Troll":    {"2026-03-29", "2026-10-25"},
		"Australia/Lord_Howe": {"2026-04-05", "2026-10-04"},
	} {
		zone, _ := time.LoadLocation(name)
		for _, change := range changes {
			date, _ := time.Parse(time.DateOnly, change)
			for _, period := range []string{"300 seconds", "15 minutes", "20 minutes", "45 minutes", "60 minutes", "90 minutes", "2 hours", "5 hours", "24 hours"} {
				m := meter(t, fmt.Sprintf("1/%s %s", period, name))
				length := int64(m.Nominal() / time.Second)
				repeats := 3600%length == 0 && (name != "Australia/Lord_Howe" || 1800%length == 0)
				var turns []int64
				var reached int64
				for at := date.Add(-3 * day); at.Before(date.Add(3 * day)); at = at.Add(time.Minute) {
					_, offset := at.In(zone).Zone()
					shown := at.Unix() + int64(offset)
					if reached > 0 && shown/length > reached/length || repeats && shown%length == 0 {
						turns = append(turns, at.Unix())
					}
					reached = max(reached, shown)
				}
				expectWindows(t, m, turns)
			}
		}
	}
}
