// Package notation writes keys, names and durations for people, and reads them back.
package notation

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// endless is limiter.Forever, which this package is below.
const endless = time.Duration(math.MaxInt64)

const escapePrefix = "esc:"

// Key writes any bytes as one word that is safe to print and to paste into a shell:
// the key itself if it is plain, else "esc:" and the key as it would be in a URL's query.
func Key(key string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.:/@+=,%", r)
	}
	if strings.ContainsFunc(key, special) || strings.HasPrefix(key, escapePrefix) || strings.HasPrefix(key, "-") {
		return escapePrefix + url.QueryEscape(key)
	}
	return key
}

// ParseKey reads what Key wrote. Text that does not start with "esc:" is the key itself.
func ParseKey(text string) (string, error) {
	escaped, ok := strings.CutPrefix(text, escapePrefix)
	if !ok {
		return text, nil
	}
	key, err := url.QueryUnescape(escaped)
	if err != nil {
		return "", fmt.Errorf("a key that starts with %s must be percent-encoded: %w", escapePrefix, err)
	}
	return key, nil
}

// Printable quotes text that a terminal would act on, and leaves other text alone.
func Printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return text
	}
	return strconv.Quote(text)
}

const (
	forever = "forever"
	day     = 24 * time.Hour
)

// Duration writes d as ParseDuration reads it, with no units of zero at the end.
func Duration(d time.Duration) string {
	if d == endless {
		return forever
	}
	text, days := (d % day).String(), ""
	if d >= day {
		days = fmt.Sprintf("%dd", d/day)
		if d%day == 0 {
			return days
		}
	}
	return days + strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(text)
}

// TimeLeft is Duration rounded up: to the second or, below that, to the millisecond.
func TimeLeft(d time.Duration) string {
	unit := time.Second
	if d < time.Second {
		unit = time.Millisecond
	}
	if d <= endless-unit {
		d = (d + unit - 1).Truncate(unit)
	}
	return Duration(d)
}

// ParseDuration reads "forever", Go's durations, and those led by days, such as
// "7d" or "1d12h". Letter case and spaces do not matter.
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.ToLower(strings.Join(strings.Fields(text), ""))
	if rest == forever {
		return endless, nil
	}
	bad := fmt.Errorf("%.64q is not a length of time such as 30s, 10m, 1h30m, 7d or forever", text)
	var whole time.Duration
	if count, after, ok := strings.Cut(rest, "d"); ok {
		days, err := strconv.ParseUint(count, 10, 64)
		if err != nil || days > uint64(endless/day) {
			return 0, bad
		}
		if whole, rest = time.Duration(days)*day, after; rest == "" {
			return whole, nil
		}
	}
	part, err := time.ParseDuration(rest)
	if err != nil || part < 0 || part > endless-whole {
		return 0, bad
	}
	return whole + part, nil
}

// Choices lists names for an error message, sorted and cut to a line or so.
func Choices(names iter.Seq[string]) string {
	sorted := slices.DeleteFunc(slices.Sorted(names), func(name string) bool { return name == "" })
	const most = 10
	if len(sorted) > most {
		sorted = append(sorted[:most], "...")
	}
	return cmp.Or(strings.Join(sorted, ", "), "none")
}
