package limiter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// UnmarshalJSON reads a policy as the daemon's config writes it, such as
// {"name": "api", "limits": ["100/min"], "fallback": "deny", "dry_run": true}, or as
// [json.Marshal] does. An unknown field is [ErrInvalid], and one that is left out keeps its value.
func (p *Policy) UnmarshalJSON(data []byte) error {
	next := *p
	err := readJSON(data, "Policy", map[string]jsonField{
		"name":        jsonValue(&next.Name),
		"limits":      jsonLimits(&next.Limits),
		"penalty":     jsonValue(&next.Penalty),
		"weights":     jsonValue(&next.Weights),
		"max_waiting": jsonValue(&next.MaxWaiting),
		"fallback":    jsonWord(&next.Fallback, map[string]Fallback{"local": FallbackLocal, "allow": FallbackAllow, "deny": FallbackDeny}),
		"lease":       jsonTruth(&next.Lease),
		"dry_run":     jsonTruth(&next.DryRun),
		"durable":     jsonTruth(&next.Durable),
		"notify_at":   jsonValue(&next.NotifyAt),
	})
	if err == nil {
		*p = next
	}
	return err
}

// UnmarshalJSON reads a whole penalty as the daemon's config writes it, such as
// {"lock": "10s", "max": "7d"}, or as [json.Marshal] does. An unknown field is [ErrInvalid].
func (p *Penalty) UnmarshalJSON(data []byte) error {
	const unset = -1
	next := Penalty{Lock: unset}
	err := readJSON(data, "Penalty", map[string]jsonField{
		"lock":    jsonDuration(&next.Lock, "Lock"),
		"grace":   jsonValue(&next.Grace),
		"factor":  jsonValue(&next.Factor),
		"max":     jsonDuration(&next.Max, "Max"),
		"forgive": jsonDuration(&next.Forgive, "Forgive"),
	})
	switch {
	case err != nil || string(data) == "null":
		return err
	case next == Penalty{Lock: unset}:
		next.Lock = 0
	case next.Lock == unset:
		return fmt.Errorf(`%w Penalty: without a lock, such as "lock": "10s", it would do nothing`, ErrInvalid)
	}
	*p = next
	return nil
}

// A jsonField reads the value of a field, whose name is given as it was written.
type jsonField func(name string, value []byte) error

// readJSON reads an object. Letter case, dashes and underscores in its names do not matter.
func readJSON(data []byte, typeName string, fields map[string]jsonField) error {
	var object map[string]json.RawMessage
	if json.Unmarshal(data, &object) != nil {
		return fmt.Errorf("%w %s: it must be a JSON object", ErrInvalid, typeName)
	}
	known, joined := slices.Sorted(maps.Keys(fields)), strings.NewReplacer("_", "", "-", "")
	unread := slices.Clone(known)
	for _, name := range slices.Sorted(maps.Keys(object)) {
		i := slices.IndexFunc(unread, func(field string) bool { return strings.EqualFold(joined.Replace(field), joined.Replace(name)) })
		if i < 0 {
			return fmt.Errorf("%w %s: the field %.64q is unknown or repeated; the fields are %s", ErrInvalid, typeName, name, strings.Join(known, ", "))
		}
		if err := fields[unread[i]](name, object[name]); errors.Is(err, ErrInvalid) {
			return err
		} else if err != nil {
			return fmt.Errorf("%w %s: %s: %w", ErrInvalid, typeName, name, err)
		}
		unread = slices.Delete(unread, i, i+1)
	}
	return nil
}

// jsonValue decodes into a zero value, so that a map or a slice that another Policy shares is left alone.
func jsonValue[T any](into *T) jsonField {
	return func(_ string, value []byte) error {
		*into = *new(T)
		return json.Unmarshal(value, into)
	}
}

// jsonLimits reads a list of limits, or one without brackets.
func jsonLimits(into *[]Limit) jsonField {
	return func(name string, value []byte) error {
		if bytes.HasPrefix(value, []byte(`"`)) {
			value = fmt.Appendf(nil, "[%s]", value)
		}
		return jsonValue(into)(name, value)
	}
}

// jsonWord reads one of words, or a plain value of the type.
func jsonWord[T any](into *T, words map[string]T) jsonField {
	return func(name string, value []byte) error {
		var word string
		if json.Unmarshal(value, &word) != nil {
			return jsonValue(into)(name, value)
		}
		var ok bool
		if *into, ok = words[strings.ToLower(strings.TrimSpace(word))]; !ok {
			return fmt.Errorf("%.64s is none of %s", value, strings.Join(slices.Sorted(maps.Keys(words)), ", "))
		}
		return nil
	}
}

func jsonTruth(into *bool) jsonField {
	return jsonWord(into, map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false})
}

// jsonDuration reads text such as "1d12h". A number counts nanoseconds only under the name that
// json.Marshal writes: whoever types "lock": 10 means something else.
func jsonDuration(into *time.Duration, goName string) jsonField {
	return func(name string, value []byte) error {
		var text string
		if json.Unmarshal(value, &text) != nil {
			if name == goName {
				return jsonValue(into)(name, value)
			}
			text = string(value)
		}
		var ok bool
		if *into, ok = parseDuration(strings.ToLower(strings.Join(strings.Fields(text), ""))); !ok {
			return fmt.Errorf(`%.64s is not a length of time such as "30s", "1h30m", "7d" or "forever"`, value)
		}
		return nil
	}
}

func parseDuration(text string) (time.Duration, bool) {
	const day = 24 * time.Hour
	if text == "forever" {
		return Forever, true
	}
	count, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		count, rest = "0", text
	} else if rest == "" {
		rest = "0"
	}
	days, badDays := strconv.ParseUint(count, 10, 64)
	part, badPart := time.ParseDuration(rest)
	return time.Duration(days)*day + part, badDays == nil && badPart == nil && part >= 0 && days <= uint64((Forever-part)/day)
}
