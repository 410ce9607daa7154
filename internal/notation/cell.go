package notation

import (
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// Cell writes a key for a CSV file: as it is if a spreadsheet will keep it as that text, and else in
// the form that ParseKey reads. A spreadsheet ignores quotes when it decides what a cell is.
func Cell(key string) string {
	risky := Printable(key) != key || strings.TrimSpace(key) != key || strings.HasPrefix(key, escapePrefix) ||
		strings.IndexAny(key, `=+-@'"#＝＋－＠`) == 0 ||
		strings.Contains(key, ";") || // which starts a new cell in much of Europe
		readsAsValue(key)
	if risky {
		return escapePrefix + url.QueryEscape(key)
	}
	return key
}

// readsAsValue reports whether text has no word but those of a number, a date, a time or a truth value.
func readsAsValue(text string) bool {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) })
	if !strings.ContainsFunc(text, unicode.IsDigit) {
		return len(words) == 1 && (words[0] == "true" || words[0] == "false")
	}
	const months = " january february march april may june july august september october november december"
	return !slices.ContainsFunc(words, func(word string) bool {
		month := len(word) >= 3 && strings.Contains(months, " "+word)
		return !month && !slices.Contains([]string{"e", "t", "z", "am", "pm"}, word)
	})
}
