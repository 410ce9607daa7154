package spec

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

func (l Limit) String() string {
	if l.PerCall && l.Kind != 0 {
		l.PerCall = false
		return l.String() + " per call"
	}
	switch l.Kind {
	case Fixed:
		return l.rateText()
	case Sliding:
		return l.rateText() + " sliding"
	case Token:
		return fmt.Sprintf("%s burst %d", l.rateText(), l.Burst)
	case Leaky:
		return l.rateText() + " paced"
	case Concurrent:
		count, unit := splitPeriod(l.Per)
		return fmt.Sprintf("%d concurrent ttl %d%s", l.N, count, unit)
	case Calendar:
		return l.calendarText()
	}
	return ""
}

func (l Limit) rateText() string {
	count, unit := splitPeriod(l.Per)
	if count == 1 {
		return fmt.Sprintf("%d/%s", l.N, unit)
	}
	return fmt.Sprintf("%d/%d%s", l.N, count, unit)
}

// splitPeriod counts a period in the largest unit that divides it.
func splitPeriod(d time.Duration) (count int64, unit string) {
	if d == day {
		return 1, "day"
	}
	for _, name := range []string{"d", "h", "min", "s", "ms", "us"} {
		if length, _ := unitNamed(name); d%length == 0 {
			return int64(d / length), name
		}
	}
	return int64(d), "ns"
}

// unitNamed gives a word's length, if it has just one, and its calendar unit, if any.
func unitNamed(word string) (time.Duration, Unit) {
	switch word {
	case "ns":
		return time.Nanosecond, 0
	case "us", "µs":
		return time.Microsecond, 0
	case "ms", "millisecond", "milliseconds":
		return time.Millisecond, 0
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, Hour
	case "d", "day", "days":
		return day, Day
	case "w", "wk", "week", "weeks":
		return 7 * day, Week
	case "mo", "month", "months":
		return 0, Month
	case "y", "yr", "year", "years":
		return 0, Year
	}
	return 0, 0
}

// Parse reads the text of a limit, which String writes.
func Parse(text string) (Limit, error) {
	if len(text) > MaxLimitText {
		return Limit{}, Invalid("limit", "%d bytes of text is over the limit of %d", len(text), MaxLimitText)
	}
	var l Limit
	spaced := strings.Join(strings.Fields(text), " ")
	rest := perCall.ReplaceAllString(spaced, "$1")
	w, err := splitLimit(rest)
	if err == nil {
		l, err = w.limit()
		l.PerCall = rest != spaced
	}
	if err == nil && len(w) > 0 {
		err = fmt.Errorf("%q is unexpected here", w[0])
	}
	if err == nil {
		err = l.Check()
	}
	if err != nil {
		return Limit{}, Invalid(fmt.Sprintf("limit %q", text), "%v", err)
	}
	return l, nil
}

// words is what remains to be read of a limit's text.
type words []string

// next takes a word, in lower case; "" at the end.
func (w *words) next() string {
	if len(*w) == 0 {
		return ""
	}
	word := (*w)[0]
	*w = (*w)[1:]
	return strings.ToLower(word)
}

func (w *words) limit() (l Limit, err error) {
	var over int64
	if l.N, over, err = readAmount("quota", w.next()); err != nil {
		return l, err
	}
	switch w.next() {
	case "per", "every":
		if l, err = w.rate(l); err == nil && over > 1 && l.Kind == Calendar {
			err = errors.New("the quota of a calendar window must be a whole number")
		}
		if l.Per > 0 {
			l.Per = Times(over, l.Per) // half a request a second is one in two seconds
		}
		return l, err
	case "concurrent":
		if over > 1 {
			return l, errors.New("slots must be a whole number")
		}
		if w.next() != "ttl" {
			return l, errors.New(`slots need a ttl, as in "8 concurrent ttl 30s"`)
		}
		l.Kind = Concurrent
		if l.Per, _, err = w.period(); err == nil && l.Per == 0 {
			err = errors.New("a ttl must be a positive length of time, such as 30s")
		}
		return l, err
	}
	return l, errors.New(`a period must follow the quota, as in "100/min"`)
}

func (w *words) rate(l Limit) (_ Limit, err error) {
	var window Limit
	if l.Per, window, err = w.period(); err != nil {
		return l, err
	}
	if w.beginsCalendar() || len(*w) == 0 && window.Unit >= Month {
		window.N = l.N
		return w.calendar(window)
	}
	style := w.next()
	switch style {
	case "":
		l.Kind = Fixed
	case "sliding":
		l.Kind = Sliding
	case "paced":
		l.Kind = Leaky
	case "burst":
		l.Kind = Token
		l.Burst, err = w.number("burst")
	default:
		return l, fmt.Errorf("%q is none of sliding, burst, paced, calendar, from, overage and rollover, nor a known time zone", style)
	}
	if window.Unit >= Month {
		return l, fmt.Errorf("a %s is always a calendar window: for %q, give the period in days", window.Unit, style)
	}
	return l, err
}

// take passes over the next word if it is this one.
func (w *words) take(word string) bool {
	if len(*w) == 0 || !strings.EqualFold((*w)[0], word) {
		return false
	}
	w.next()
	return true
}

func (w *words) number(what string) (int64, error) {
	word := w.next()
	n, over, err := readAmount(what, word)
	if err == nil && over > 1 {
		err = fmt.Errorf("the %s %q must be a whole number", what, word)
	}
	return n, err
}

// period reads "min", "10s", "10 seconds" or "1m30s". It gives the period's length, if it has
// just one, and the calendar's window, if it is a count of the calendar's units.
func (w *words) period() (_ time.Duration, window Limit, err error) {
	word := w.next()
	if strings.TrimFunc(word, unicode.IsDigit) == "" {
		word += w.next()
	}
	name := strings.TrimLeftFunc(word, unicode.IsDigit)
	length, unit := unitNamed(name)
	count, units := int64(1), int64(1)
	if name == "quarter" || name == "quarters" {
		unit, units = Month, 3
	}
	if length == 0 && unit == 0 {
		if length, err = time.ParseDuration(word); err != nil {
			return 0, window, fmt.Errorf("the period %q is not one like s, min, 10s, h, day or month", word)
		}
		return length, window, nil
	}
	if name != word {
		if count, err = strconv.ParseInt(strings.TrimSuffix(word, name), 10, 64); err != nil {
			return 0, window, fmt.Errorf("the period %q has a count that cannot be read", word)
		}
	}
	if unit != 0 && count > 0 {
		window = Limit{Kind: Calendar, Unit: unit}.Spanning(min(count, maxEvery+1) * units)
	}
	return Times(count, length), window, nil
}
