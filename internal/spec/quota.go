package spec

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

// amount is a number as people type it: digits that may be grouped, decimals, and k or M.
var amount = regexp.MustCompile(`^([+-]?(?:\d*|[1-9]\d{0,2}(?:,\d{3})+|\d+(?:_\d+)+))(\.\d+)?([km]?)$`)

// dotted is 1.000, which is one to some people and a thousand to others.
var dotted = regexp.MustCompile(`^[1-9]\d{0,2}(\.\d{3})+$`)

// readAmount reads a word in lower case as the fraction n/over, in its lowest terms.
func readAmount(what, word string) (n, over int64, err error) {
	parts := amount.FindStringSubmatch(word)
	switch {
	case word == "":
		return 0, 0, fmt.Errorf("the %s is missing", what)
	case dotted.MatchString(word):
		return 0, 0, fmt.Errorf("the %s %q is ambiguous: write thousands as %s, and a fraction with fewer or more decimals",
			what, word, strings.ReplaceAll(word, ".", ""))
	case parts == nil && strings.Contains(word, ","):
		return 0, 0, fmt.Errorf("the %s %q is ambiguous: write a fraction as 1.5, and thousands as 1500 or 1,500", what, word)
	case parts == nil || strings.Trim(parts[1]+parts[2], "+-") == "":
		return 0, 0, fmt.Errorf("the %s %q must be a number, such as 1500, 1,500 or 1.5k", what, word)
	}
	digits := strings.NewReplacer(",", "", "_", "").Replace(parts[1]) + parts[2]
	exact, _ := new(big.Rat).SetString(digits + map[string]string{"": "e0", "k": "e3", "m": "e6"}[parts[3]])
	if !exact.Num().IsInt64() || !exact.Denom().IsInt64() {
		return 0, 0, fmt.Errorf("the %s %s does not fit in 63 bits", what, word)
	}
	return exact.Num().Int64(), exact.Denom().Int64(), nil
}

var (
	// counted is the name of what is counted, between a quota and its period.
	counted = regexp.MustCompile(`(?i)^(\S*?[\dkm]) ?(?:r|reqs?|requests?|calls?|hits?|tokens?)( ?/| per )`)
	// initials are a rate such as "60 rpm" or "10qps".
	initials = regexp.MustCompile(`(?i)^(\S*?[\dkm]) ?[rqt]p([smhd])\b`)
	// clause is a comma that sets off a part of a plan, as in "1000/month, overage 500".
	clause   = regexp.MustCompile(`(?i) ?,( (?:\S+ )?(?:overage|rollover)| ?(?:overage|rollover|from|with|and))\b`)
	perCall  = regexp.MustCompile(`(?i),? per[ _-](?:call|request)( |,|$)`)
	rollOver = regexp.MustCompile(`(?i)\broll[ -]over\b`)
	// dashed is "5-M", in which M is a minute to some limiters and a million or a month to a reader.
	dashed = regexp.MustCompile(`(?i)^(\d+)-([smhd])$`)
)

// splitLimit gives the words of a limit, with each way to write a rate made "n per period".
func splitLimit(text string) (words, error) {
	text = rollOver.ReplaceAllString(strings.Join(strings.Fields(text), " "), "rollover")
	text = clause.ReplaceAllString(text, " $1")
	if parts := dashed.FindStringSubmatch(text); parts != nil {
		_, unit := unitNamed(strings.ToLower(parts[2]))
		return nil, fmt.Errorf(`a dash is ambiguous: write it with a slash and a whole word, as "%s/%s"`, parts[1], unit)
	}
	text = initials.ReplaceAllString(counted.ReplaceAllString(text, "$1$2"), "$1/$2")
	// Only the first slash is ours: any other belongs to a zone.
	if head, tail, slashed := strings.Cut(text, "/"); slashed && len(strings.Fields(head)) <= 1 {
		text = head + " per " + tail
	}
	return strings.Fields(text), nil
}
