package config

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/ringfence/ringfence/limiter"
)

// RatelimitFile is a config file of envoyproxy/ratelimit.
type RatelimitFile struct {
	Domain      string
	At          Warning // where the domain is, with no Cause
	Descriptors []RatelimitDescriptor
	// Dropped names the settings that are left out, which change no answer.
	Dropped []Warning
}

// RatelimitDescriptor is one node of such a file's tree.
type RatelimitDescriptor struct {
	Entry                     // Shared is share_threshold
	Limit     *RatelimitLimit // nil if it has none
	Shadow    bool
	QuotaMode bool
	Nested    []RatelimitDescriptor
	At        Warning // where it is, with no Cause
}

// RatelimitLimit is a descriptor's rate_limit.
type RatelimitLimit struct {
	Quota     uint32
	Unit      limiter.Unit
	Unlimited bool
	Name      string
	Replaces  []string
}

// ParseRatelimit reads the contents of the file at path, within the bounds of our own files.
func ParseRatelimit(path string, data []byte) (*RatelimitFile, error) {
	r := &ratelimitReader{path: path}
	root, err := readTree(data)
	var at position
	if err == nil {
		err = r.read(root, fields{"domain": placed(&at, verbatim(&r.Domain)), "descriptors": r.descriptors(&r.Descriptors)})
	}
	r.At = Warning{File: path, Line: at.line, Column: at.column}
	if err == nil && r.Domain == "" {
		err = root.errorf("the file has no domain")
	}
	if e, ok := errors.AsType[*Error](err); ok {
		e.File = path
	}
	return &r.RatelimitFile, err
}

type ratelimitReader struct {
	RatelimitFile
	path string
}

func (r *ratelimitReader) drop(at position, cause string) {
	r.Dropped = append(r.Dropped, Warning{File: r.path, Line: at.line, Column: at.column, Cause: cause})
}

// read takes a field that belongs at another level as ratelimit does: it accepts it, to no effect.
func (r *ratelimitReader) read(v *value, f fields) error {
	const all = " domain descriptors key value rate_limit unit requests_per_unit unlimited name replaces" +
		" shadow_mode quota_mode detailed_metric value_to_metric share_threshold "
	for _, p := range v.pairs {
		if name := p.name.text; f[name] == nil && strings.Contains(all, " "+name+" ") {
			f[name] = func(*value) error {
				r.drop(p.name.position, name+" is at a level where ratelimit ignores it, and is left out")
				return nil
			}
		}
	}
	return f.read(v)
}

// verbatim reads text with its spaces, and null as no text.
func verbatim(into *string) reader {
	return optional(func(v *value) error {
		err := one(into, text(math.MaxInt))(v)
		*into = v.text
		return err
	})
}

func optional(read reader) reader {
	return func(v *value) error {
		if v.kind == null {
			return nil
		}
		return read(v)
	}
}

func (r *ratelimitReader) metricFlag(name string) reader {
	return optional(func(v *value) error {
		var set bool
		err := one(&set, truth)(v)
		if set {
			r.drop(v.position, name+" is left out: metrics are by policy, never by value")
		}
		return err
	})
}

func (r *ratelimitReader) descriptors(into *[]RatelimitDescriptor) reader {
	return func(v *value) error {
		for _, item := range v.elements() {
			d, err := r.descriptor(item)
			if err != nil {
				return item.place(err)
			}
			*into = append(*into, d)
		}
		return nil
	}
}

func (r *ratelimitReader) descriptor(v *value) (RatelimitDescriptor, error) {
	d := RatelimitDescriptor{At: Warning{File: r.path, Line: v.line, Column: v.column}}
	err := r.read(v, fields{
		"key":             verbatim(&d.Name),
		"value":           verbatim(&d.Value),
		"descriptors":     r.descriptors(&d.Nested),
		"shadow_mode":     optional(one(&d.Shadow, truth)),
		"share_threshold": optional(one(&d.Shared, truth)),
		"quota_mode":      optional(one(&d.QuotaMode, truth)),
		"detailed_metric": r.metricFlag("detailed_metric"),
		"value_to_metric": r.metricFlag("value_to_metric"),
		"metadata": optional(func(*value) error {
			return errors.New("no dynamic metadata is sent to Envoy; if no route or filter reads this, remove it")
		}),
		"rate_limit": optional(func(v *value) (err error) {
			d.Limit, err = r.limit(v)
			return err
		}),
	})
	switch {
	case err != nil:
		return d, err
	case d.Name == "":
		return d, errors.New("a descriptor needs a key")
	case d.Shared && !strings.Contains(d.Name+d.Value, "*"):
		return d, errors.New("share_threshold needs a value with a *")
	}
	return d, nil
}

func (r *ratelimitReader) limit(v *value) (*RatelimitLimit, error) {
	l := &RatelimitLimit{}
	units := map[string]limiter.Unit{}
	for u := limiter.Second; u <= limiter.Year; u++ {
		units[u.String()] = u
	}
	var unit string
	unitAt := v.position
	err := r.read(v, fields{
		"unit":              placed(&unitAt, optional(one(&unit, text(maxNameBytes)))),
		"requests_per_unit": optional(one(&l.Quota, requestsPerUnit)),
		"unlimited":         optional(one(&l.Unlimited, truth)),
		"name":              verbatim(&l.Name),
		"replaces": func(v *value) error {
			for _, item := range v.elements() {
				var name string
				if err := r.read(item, fields{"name": verbatim(&name)}); err != nil {
					return err
				}
				if name == "" {
					return item.errorf("an entry needs a name")
				}
				l.Replaces = append(l.Replaces, name)
			}
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	l.Unit, err = choice(units)(unit)
	switch {
	case l.Unlimited && err == nil:
		return nil, unitAt.errorf("a limit that is unlimited has no unit")
	case !l.Unlimited && err != nil:
		return nil, unitAt.errorf("the unit %v", err)
	}
	return l, nil
}

// requestsPerUnit reads a number as ratelimit's YAML library does, so 010 is 8.
func requestsPerUnit(s string) (uint32, error) {
	n, err := strconv.ParseUint(s, 0, 32)
	if err != nil {
		return 0, fmt.Errorf("%.64q is not a whole number from 0 to %d", s, uint32(math.MaxUint32))
	}
	return uint32(n), nil
}
