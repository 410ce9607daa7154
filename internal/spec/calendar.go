package spec

import (
	"math"
	"time"
)

// Unit is a period of the calendar. The numbers travel between members.
type Unit uint8

// The calendar's units.
const (
	Second Unit = iota + 1
	Minute
	Hour
	Day
	Week
	Month
	Year
)

const (
	day          = 24 * time.Hour
	secondsInDay = 24 * 60 * 60
	saving       = 2 * time.Hour // the most that any zone's clocks change by
)

func (u Unit) String() string {
	if u < Second || u > Year {
		return "unknown unit"
	}
	return [...]string{"second", "minute", "hour", "day", "week", "month", "year"}[u-Second]
}

// Nominal is a unit's usual length: 30 days for a month, and 365 for a year.
func (u Unit) Nominal() time.Duration {
	if u < Second || u > Year {
		return 0
	}
	return [...]time.Duration{time.Second, time.Minute, time.Hour, day, 7 * day, 30 * day, 365 * day}[u-Second]
}

// Spanning is l with windows of n units.
func (l Limit) Spanning(n int64) Limit {
	if l.Every = int32(min(max(n, -1), math.MaxInt32)); n == 1 {
		l.Every = 0
	}
	return l
}

// Units is how many of its Unit a calendar window lasts.
func (l *Limit) Units() int64 { return int64(max(l.Every, 1)) }

func (l *Limit) mostUnits() int64 { return min(maxEvery, int64(3653*day/l.Unit.Nominal())) }

// Nominal is a calendar window's usual length, and 0 for any other limit.
func (l *Limit) Nominal() time.Duration { return Times(l.Units(), l.Unit.Nominal()) }

// Shortest is the least that a calendar window lasts, but where a zone skips a date or half an hour.
func (l *Limit) Shortest() time.Duration {
	switch {
	case l.isEven():
		return l.Nominal()
	case l.Unit == Month:
		return l.Nominal() - 2*day - saving
	}
	return max(l.Nominal()-saving, time.Second)
}

// Longest is the most that a calendar window lasts.
func (l *Limit) Longest() time.Duration {
	switch {
	case l.Unit < Month && l.Zone == "":
		return l.Nominal()
	case l.Unit >= Month:
		return l.Nominal() + Times(l.Units(), day) + saving
	}
	return l.Nominal() + saving
}

// isEven reports whether the clocks can change by an hour and leave every window its length.
// The hour that comes twice then has its windows twice.
func (l *Limit) isEven() bool {
	return l.Unit <= Hour && (l.Zone == "" || time.Hour%l.Nominal() == 0)
}

// Span gives the bounds, in Unix nanoseconds, of the window around wall.
func (m *Meter) Span(wall int64) (start, end int64) {
	if start, end = unpackSpan(m.latest.Load()); start <= wall && wall < end {
		return start, end
	}
	start, end = m.spanIn(m.zone, wall)
	m.latest.Store(packSpan(start, end))
	return start, end
}

// lengthBits hold 34 years in seconds, and leave room for any start from 1970.
const lengthBits = 30

// packSpan puts a window in one word, so that it is shared with no lock and no allocation. One that
// does not fit exactly gives 0, which is empty.
func packSpan(start, end int64) uint64 {
	packed := uint64(start/1e9)<<lengthBits | uint64((end-start)/1e9)
	if s, e := unpackSpan(packed); s != start || e != end {
		return 0
	}
	return packed
}

func unpackSpan(packed uint64) (start, end int64) {
	start = int64(packed>>lengthBits) * 1e9
	return start, start + int64(packed&(1<<lengthBits-1))*1e9
}

// Span is [Meter.Span] for a limit that has been stored, and so looks its zone up.
func (l *Limit) Span(wall int64) (start, end int64) { return l.spanIn(l.Location(), wall) }

func (l *Limit) spanIn(zone *time.Location, wall int64) (start, end int64) {
	t := time.Unix(0, wall).In(zone)
	reading, length := readingOf(t), int64(l.Nominal()/time.Second)
	origin := l.origin()
	if l.isEven() && (zone == time.UTC || shiftAround(t)%length == 0) {
		start = t.Unix() - ((reading-origin)%length+length)%length
		return start * 1e9, (start + length) * 1e9
	}
	n := (reading - origin) / length
	if l.Unit >= Month {
		n = (monthOf(reading) - monthOf(origin)) / l.months()
	}
	// n may be a little out, either way.
	start, end = firstInstant(l.turn(n), zone), firstInstant(l.turn(n+1), zone)
	for ; start > t.Unix(); n-- {
		start, end = firstInstant(l.turn(n-1), zone), start
	}
	for ; end <= t.Unix(); n++ {
		start, end = end, firstInstant(l.turn(n+2), zone)
	}
	return start * 1e9, end * 1e9
}

// shiftAround is how many seconds the clocks change by in the hours around t.
func shiftAround(t time.Time) int64 {
	_, before := t.Add(-saving).Zone()
	_, after := t.Add(saving).Zone()
	return int64(after - before)
}

// turn is the clock reading at which the nth window from the anchor starts. A month
// that lacks the anchor's date turns on its last.
func (l *Limit) turn(n int64) int64 {
	origin := l.origin()
	if l.Unit < Month {
		return origin + n*int64(l.Nominal()/time.Second)
	}
	year, month, date := dateOf(origin).Date()
	t := time.Date(year, month+time.Month(n*l.months()), date, 0, 0, 0, 0, time.UTC)
	reading := readingOf(t) + origin%secondsInDay
	if spilled := t.Day(); spilled != date {
		reading -= int64(spilled) * secondsInDay
	}
	return reading
}

// months is the length of a window of months or years.
func (l *Limit) months() int64 {
	if l.Unit == Year {
		return 12 * l.Units()
	}
	return l.Units()
}

// firstInstant is the first Unix second at which a zone's clock shows a reading or a
// later one. Where the clocks change, a reading may come twice or never.
func firstInstant(reading int64, zone *time.Location) int64 {
	at := reading - unixReading
	if zone == time.UTC {
		return at
	}
	offsetAt := func(unix int64) int64 {
		_, offset := time.Unix(unix, 0).In(zone).Zone()
		return int64(offset)
	}
	before := offsetAt(at - secondsInDay)
	after := offsetAt(at - before)
	if before == after || offsetAt(at-after) == after {
		return at - after
	}
	jump, _ := time.Unix(at-before, 0).In(zone).ZoneBounds()
	return jump.Unix()
}
