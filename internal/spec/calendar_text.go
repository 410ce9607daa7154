package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

func (l *Limit) calendarText() string {
	text := fmt.Sprintf("%d/%s", l.N, l.Unit)
	if l.Every != 0 && l.Every != 1 {
		text = fmt.Sprintf("%d/%d %ss", l.N, l.Every, l.Unit)
	}
	if l.Unit < Month || l.Zone != "" {
		text = strings.TrimSpace(text + " calendar " + l.Zone)
	}
	return text + l.anchorText() + extraText("overage", l.Overage) + extraText("rollover", l.Rollover)
}

func extraText(name string, n int64) string {
	switch n {
	case 0:
		return ""
	case Unlimited:
		return " " + name + " unlimited"
	}
	return fmt.Sprintf(" %s %d", name, n)
}

// beginsCalendar reports whether the words after a period are those of a calendar limit.
// Any of them makes the word "calendar" needless.
func (w *words) beginsCalendar() bool {
	if len(*w) == 0 || w.isAt(0, "sliding", "paced", "burst") {
		return false
	}
	if w.isAt(0, "calendar", "from", "overage", "rollover", "with", "+") || w.isAt(1, "overage", "rollover") {
		return true
	}
	_, err := readZone((*w)[0])
	return err == nil
}

// isAt reports whether the ith word from here is one of these.
func (w *words) isAt(i int, these ...string) bool {
	return i < len(*w) && slices.Contains(these, strings.ToLower((*w)[i]))
}

// calendar reads a zone, a date to start from, an overage and a rollover, each optional, in any order.
func (w *words) calendar(l Limit) (_ Limit, err error) {
	if l.Unit == 0 {
		return l, errors.New("a calendar window is a whole number of seconds, minutes, hours, days, weeks, months or years")
	}
	var seen []string
	for err == nil && len(*w) > 0 {
		if len(*w) > 1 && (w.take("with") || w.take("and") || w.take("+")) {
			continue
		}
		if first := strings.ToLower((*w)[0]); w.isAt(1, "overage", "rollover") && (first == "unlimited" || isCount(first)) {
			(*w)[0], (*w)[1] = (*w)[1], (*w)[0] // "unlimited overage"
		}
		part := "zone"
		if w.isAt(0, "calendar", "from", "overage", "rollover") {
			part = strings.ToLower((*w)[0])
		}
		if slices.Contains(seen, part) || w.isAt(0, "sliding", "paced", "burst") {
			break
		}
		seen = append(seen, part)
		word := (*w)[0]
		w.next()
		switch part {
		case "zone":
			l.Zone, err = readZone(word)
		case "from":
			l.From, err = w.anchor()
		case "overage":
			l.Overage, err = w.extra(part)
		case "rollover":
			l.Rollover, err = w.extra(part)
		}
	}
	return l, err
}

// isCount tells "500" from a zone such as "+05".
func isCount(word string) bool { return word[0] >= '0' && word[0] <= '9' && amount.MatchString(word) }

// extra reads the size of an overage or a rollover.
func (w *words) extra(what string) (int64, error) {
	if w.isAt(0, "up") && w.isAt(1, "to") {
		*w = (*w)[2:]
	}
	if w.take("unlimited") {
		return Unlimited, nil
	}
	return w.number(what)
}
