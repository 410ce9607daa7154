package yamlfile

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

// A Reader takes one value into the config. Its caller puts a position on an error
// that has none.
type Reader func(*Value) error

// Fields is the readers of a mapping's fields, by name.
type Fields map[string]Reader

// Read takes a mapping. It forgives a name's letter case, and a hyphen for an underscore.
func (f Fields) Read(v *Value) error {
	seen := map[string]Position{}
	return Entries(func(name, v *Value) error {
		field := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name.Text)), "-", "_")
		read, ok := f[field]
		if !ok {
			return name.Errorf("unknown field %.64q; the fields here are %s", name.Text, names(f))
		}
		if first, ok := seen[field]; ok {
			return name.Errorf("%q is a duplicate: it is also on line %d", name.Text, first.Line)
		}
		seen[field] = name.Position
		if v.Kind == Null {
			v = &Value{Position: name.Position, Text: v.Text}
		}
		err := v.Place(read(v))
		if e, ok := errors.AsType[*Error](err); ok && !e.named && field != "policies" {
			e.Cause, e.named = field+": "+e.Cause, true
		}
		return err
	})(v)
}

// Place gives err this position, unless it has one.
func (p Position) Place(err error) error {
	if _, placed := errors.AsType[*Error](err); placed || err == nil {
		return err
	}
	return p.Errorf("%v", err)
}

// FieldErrorf makes an [Error] at p that names its field, so that no outer field adds its own name.
func (p Position) FieldErrorf(field, format string, args ...any) error {
	return &Error{Line: p.Line, Column: p.Column, Cause: field + ": " + fmt.Sprintf(format, args...), named: true}
}

func names[V any](m map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(m)), ", ")
}

// Entries reads a mapping whose names are the user's own.
func Entries(read func(name, v *Value) error) Reader {
	return func(v *Value) error {
		if v.Kind != Mapping && v.Kind != Null {
			return v.Errorf(`this must be a mapping of "name: value"`)
		}
		for _, p := range v.Pairs {
			if err := read(p.Name, p.Value); err != nil {
				return p.Name.Place(err)
			}
		}
		return nil
	}
}

// One reads a scalar through parse.
func One[T any](into *T, parse func(string) (T, error)) Reader {
	return func(v *Value) (err error) {
		switch v.Kind {
		case Null:
			return v.Errorf("the value is missing")
		case List, Mapping:
			return v.Errorf("this must be a single value; if it is text with brackets or colons, put it in quotes")
		}
		*into, err = parse(strings.TrimSpace(v.Text))
		return v.Place(err)
	}
}

// Many reads a list of scalars through parse.
func Many[T any](into *[]T, most int, parse func(string) (T, error)) Reader {
	return func(v *Value) error {
		items := v.Elements()
		if len(items) > most {
			return items[most].Errorf("%d entries is over the limit of %d", len(items), most)
		}
		*into = make([]T, len(items))
		for i, item := range items {
			if err := One(&(*into)[i], parse)(item); err != nil {
				return err
			}
		}
		return nil
	}
}

// Text parses up to most bytes.
func Text(most int) func(string) (string, error) {
	return func(s string) (string, error) {
		if len(s) > most {
			return "", fmt.Errorf("%d bytes is over the limit of %d", len(s), most)
		}
		return s, nil
	}
}

// Integer parses a number from 0 to most.
func Integer(most int) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if err != nil || n < 0 || n > most {
			return 0, fmt.Errorf("%.64q is not a whole number from 0 to %d, in digits alone", s, most)
		}
		return n, nil
	}
}

// Number parses a decimal.
func Number(s string) (float64, error) {
	n, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return 0, fmt.Errorf("%.64q is not a number such as 2 or 1.5", s)
	}
	return n, nil
}

// Duration parses a length of time within bounds.
func Duration(least, most time.Duration) func(string) (time.Duration, error) {
	return func(s string) (time.Duration, error) {
		d, err := notation.ParseDuration(s)
		if err == nil && (d < least || d > most) {
			return 0, fmt.Errorf("%.64q is not from %s to %s", s, notation.Duration(least), notation.Duration(most))
		}
		return d, err
	}
}

// Choice parses one of the names, in any letter case.
func Choice[T any](choices map[string]T) func(string) (T, error) {
	return func(s string) (T, error) {
		c, ok := choices[strings.ToLower(s)]
		if !ok {
			return c, fmt.Errorf("%.64q is none of %s", s, names(choices))
		}
		return c, nil
	}
}

// Truth parses yes or no, in any of YAML's words for them.
func Truth(s string) (bool, error) {
	return Choice(map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false})(s)
}
