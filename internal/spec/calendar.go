package spec

import "time"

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
)

func (u Unit) String() string {
	if u < Second || u > Year {
		return "unknown unit"
	}
	return [...]string{"second", "minute", "hour", "day", "week", "month", "year"}[u-Second]
}

// Shortest is the least time that a unit lasts, daylight saving included.
func (u Unit) Shortest() time.Duration {
	const saving = 2 * time.Hour // the most that any zone's clocks go forward
	return [...]time.Duration{
		time.Second, time.Minute, time.Hour,
		day - saving, 7*day - saving, 28*day - saving, 365*day - saving,
	}[u-Second]
}

// Nominal is a unit's usual length: 30 days for a month, and 365 for a year.
func (u Unit) Nominal() time.Duration {
	if u < Second || u > Year {
		return 0
	}
	return [...]time.Duration{time.Second, time.Minute, time.Hour, day, 7 * day, 30 * day, 365 * day}[u-Second]
}

// Span gives the bounds, in Unix nanoseconds, of the window around wall.
func (m *Meter) Span(wall int64) (start, end int64) { return m.spanIn(m.zone, wall) }

func (l *Limit) spanIn(zone *time.Location, wall int64) (start, end int64) {
	t := time.Unix(0, wall).In(zone)
	reading, length := readingOf(t), int64(l.Unit.Nominal()/time.Second)
	if l.Unit <= Hour {
		start = t.Unix() - ((reading-l.From)%length+length)%length
		return start * 1e9, (start + length) * 1e9
	}
	n := (reading - l.From) / length
	if l.Unit >= Month {
		year, month, _ := dateOf(reading).Date()
		fromYear, fromMonth, _ := dateOf(l.From).Date()
		if n = int64(year - fromYear); l.Unit == Month {
			n = 12*n + int64(month-fromMonth)
		}
	}
	// n may be one out, either way.
	start, end = firstInstant(l.turn(n), zone), firstInstant(l.turn(n+1), zone)
	for ; start > t.Unix(); n-- {
		start, end = firstInstant(l.turn(n-1), zone), start
	}
	for ; end <= t.Unix(); n++ {
		start, end = end, firstInstant(l.turn(n+2), zone)
	}
	return start * 1e9, end * 1e9
}

// turn is the clock reading at which the nth window from the anchor starts. A month
// that lacks the anchor's date turns on its last.
func (l *Limit) turn(n int64) int64 {
	if l.Unit < Month {
		return l.From + n*int64(l.Unit.Nominal()/time.Second)
	}
	if l.Unit == Year {
		n *= 12
	}
	year, month, date := dateOf(l.From).Date()
	t := time.Date(year, month+time.Month(n), date, 0, 0, 0, 0, time.UTC)
	reading := readingOf(t) + l.From%secondsInDay
	if spilled := t.Day(); spilled != date {
		reading -= int64(spilled) * secondsInDay
	}
	return reading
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
