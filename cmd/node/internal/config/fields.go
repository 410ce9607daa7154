package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/notation"
)

// A reader takes one value into the config. Its caller puts a position on an error
// that has none.
type reader func(*value) error

// fields is the readers of a mapping's fields, by name.
type fields map[string]reader

func (f fields) read(v *value) error {
	seen := map[string]position{}
	return entries(func(name, v *value) error {
		field := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name.text)), "-", "_")
		read, ok := f[field]
		if !ok {
			return name.errorf("unknown field %.64q; the fields here are %s", name.text, names(f))
		}
		if first, ok := seen[field]; ok {
			return name.errorf("%q is a duplicate: it is also on line %d", name.text, first.line)
		}
		seen[field] = name.position
		if v.kind == null {
			v = &value{position: name.position, text: v.text}
		}
		err := v.place(read(v))
		if e, ok := errors.AsType[*Error](err); ok && !e.named && field != "policies" {
			e.Cause, e.named = field+": "+e.Cause, true
		}
		return err
	})(v)
}

// place gives err this position, unless it has one.
func (p position) place(err error) error {
	if _, placed := errors.AsType[*Error](err); placed || err == nil {
		return err
	}
	return p.errorf("%v", err)
}

func names[V any](m map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(m)), ", ")
}

// entries reads a mapping whose names are the user's own.
func entries(read func(name, v *value) error) reader {
	return func(v *value) error {
		if v.kind != mapping && v.kind != null {
			return v.errorf(`this must be a mapping of "name: value"`)
		}
		for _, p := range v.pairs {
			if err := read(p.name, p.value); err != nil {
				return p.name.place(err)
			}
		}
		return nil
	}
}

// one reads a scalar through parse.
func one[T any](into *T, parse func(string) (T, error)) reader {
	return func(v *value) (err error) {
		switch v.kind {
		case null:
			return v.errorf("the value is missing")
		case list, mapping:
			return v.errorf("this must be a single value; if it is text with brackets or colons, put it in quotes")
		}
		*into, err = parse(strings.TrimSpace(v.text))
		return v.place(err)
	}
}

// many reads a list of scalars through parse.
func many[T any](into *[]T, most int, parse func(string) (T, error)) reader {
	return func(v *value) error {
		items := v.elements()
		if len(items) > most {
			return items[most].errorf("%d entries is over the limit of %d", len(items), most)
		}
		*into = make([]T, len(items))
		for i, item := range items {
			if err := one(&(*into)[i], parse)(item); err != nil {
				return err
			}
		}
		return nil
	}
}

func text(most int) func(string) (string, error) {
	return func(s string) (string, error) {
		if len(s) > most {
			return "", fmt.Errorf("%d bytes is over the limit of %d", len(s), most)
		}
		return s, nil
	}
}

func integer(most int) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if err != nil || n < 0 || n > most {
			return 0, fmt.Errorf("%.64q is not a whole number from 0 to %d, in digits alone", s, most)
		}
		return n, nil
	}
}

func number(s string) (float64, error) {
	n, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return 0, fmt.Errorf("%.64q is not a number such as 2 or 1.5", s)
	}
	return n, nil
}

func duration(least, most time.Duration) func(string) (time.Duration, error) {
	return func(s string) (time.Duration, error) {
		d, err := notation.ParseDuration(s)
		if err == nil && (d < least || d > most) {
			return 0, fmt.Errorf("%.64q is not from %s to %s", s, notation.Duration(least), notation.Duration(most))
		}
		return d, err
	}
}

func choice[T any](choices map[string]T) func(string) (T, error) {
	return func(s string) (T, error) {
		c, ok := choices[strings.ToLower(s)]
		if !ok {
			return c, fmt.Errorf("%.64q is none of %s", s, names(choices))
		}
		return c, nil
	}
}

func truth(s string) (bool, error) {
	return choice(map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false})(s)
}
