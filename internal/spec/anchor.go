package spec

import (
	"errors"
	"strings"
	"time"
)

// A clock reading is a date and a time of day in no zone, counted in seconds from the
// year 1.
const (
	unixReading = 62135596800  // 1970-01-01
	maxReading  = 315537897599 // the end of 9999
)

// readingOf is what the clock shows at t, in t's zone.
func readingOf(t time.Time) int64 {
	_, offset := t.Zone()
	return t.Unix() + int64(offset) + unixReading
}

// dateOf gives a reading as a Time whose fields can be read.
func dateOf(reading int64) time.Time { return time.Unix(reading-unixReading, 0).UTC() }

// monthOf counts the months up to a reading.
func monthOf(reading int64) int64 {
	year, month, _ := dateOf(reading).Date()
	return 12*int64(year) + int64(month)
}

// origin is a reading at which a window starts: the anchor, or else the start of 1970, or its first Monday.
func (l *Limit) origin() int64 {
	switch {
	case l.From != 0:
		return l.From
	case l.Unit == Week:
		return unixReading + 4*secondsInDay
	}
	return unixReading
}

// Anchored is l with windows that start at anchor, to the second.
func (l Limit) Anchored(anchor time.Time) Limit {
	l.From = readingOf(anchor.In(l.Location()))
	return l
}

// Anchor is the instant that Anchored was given, or the zero Time.
func (l Limit) Anchor() time.Time {
	if l.From == 0 {
		return time.Time{}
	}
	zone := l.Location()
	return time.Unix(firstInstant(l.From, zone), 0).In(zone)
}

// phase is the same for two anchors that give the same windows.
func (l *Limit) phase() int64 {
	switch origin := l.origin(); l.Unit {
	case Month, Year:
		return (monthOf(origin)%l.months()*32+int64(dateOf(origin).Day()))*secondsInDay + origin%secondsInDay
	case Second, Minute, Hour, Day, Week:
		return origin % int64(l.Nominal()/time.Second)
	}
	return l.From
}

func (l *Limit) anchorText() string {
	switch {
	case l.From == 0:
		return ""
	case l.From%secondsInDay == 0:
		return dateOf(l.From).Format(" from 2006-01-02")
	case l.From%60 == 0:
		return dateOf(l.From).Format(" from 2006-01-02 15:04")
	}
	return dateOf(l.From).Format(" from 2006-01-02 15:04:05")
}

// anchor reads a date, and the time of day that may follow it.
func (w *words) anchor() (int64, error) {
	text := strings.Replace(w.next(), "t", " ", 1)
	if len(*w) > 0 && strings.Contains((*w)[0], ":") && (*w)[0][0] <= '9' {
		text += " " + w.next()
	}
	for _, layout := range []string{time.DateOnly, "2006-01-02 15:04", time.DateTime} {
		if t, err := time.Parse(layout, text); err == nil {
			return readingOf(t), nil
		}
	}
	return 0, errors.New(`"from" takes a date that exists, as 2026-01-31 or 2026-01-31 09:30, on the clock of the limit's zone`)
}
