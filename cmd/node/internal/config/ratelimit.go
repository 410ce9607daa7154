package config

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/ringfence/ringfence/internal/yamlfile"
	"github.com/ringfence/ringfence/limiter"
)

// RatelimitFile is a config file of envoyproxy/ratelimit.
type RatelimitFile struct {
	Domain      string
	At          yamlfile.Warning // where the domain is, with no Cause
	Descriptors []RatelimitDescriptor
	// Dropped names the settings that are left out, which change no answer.
	Dropped []yamlfile.Warning
}

// RatelimitDescriptor is one node of such a file's tree.
type RatelimitDescriptor struct {
	Entry                     // Shared is share_threshold
	Limit     *RatelimitLimit // nil if it has none
	Shadow    bool
	QuotaMode bool
	Nested    []RatelimitDescriptor
	At        yamlfile.Warning // where it is, with no Cause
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
	var at yamlfile.Position
	err := yamlfile.Parse(path, data, new(yamlfile.Warnings), func(root *yamlfile.Value) error {
		err := r.read(root, yamlfile.Fields{"domain": placed(&at, verbatim(&r.Domain)), "descriptors": r.descriptors(&r.Descriptors)})
		if err == nil && r.Domain == "" {
			return root.Errorf("the file has no domain")
		}
		return err
	})
	r.At = yamlfile.Warning{File: path, Line: at.Line, Column: at.Column}
	return &r.RatelimitFile, err
}

type ratelimitReader struct {
	RatelimitFile
	path string
}

func (r *ratelimitReader) drop(at yamlfile.Position, cause string) {
	r.Dropped = append(r.Dropped, yamlfile.Warning{File: r.path, Line: at.Line, Column: at.Column, Cause: cause})
}

// read takes a field that belongs at another level as ratelimit does: it accepts it, to no effect.
func (r *ratelimitReader) read(v *yamlfile.Value, f yamlfile.Fields) error {
	const all = " domain descriptors key value rate_limit unit requests_per_unit unlimited name replaces" +
		" shadow_mode quota_mode detailed_metric value_to_metric share_threshold "
	for _, p := range v.Pairs {
		if name := p.Name.Text; f[name] == nil && strings.Contains(all, " "+name+" ") {
			f[name] = func(*yamlfile.Value) error {
				r.drop(p.Name.Position, name+" is at a level where ratelimit ignores it, and is left out")
				return nil
			}
		}
	}
	return f.Read(v)
}

// verbatim reads text with its spaces, and null as no text.
func verbatim(into *string) yamlfile.Reader {
	return optional(func(v *yamlfile.Value) error {
		err := yamlfile.One(into, yamlfile.Text(math.MaxInt))(v)
		*into = v.Text
		return err
	})
}

func optional(read yamlfile.Reader) yamlfile.Reader {
	return func(v *yamlfile.Value) error {
		if v.Kind == yamlfile.Null {
			return nil
		}
		return read(v)
	}
}

func (r *ratelimitReader) metricFlag(name string) yamlfile.Reader {
	return optional(func(v *yamlfile.Value) error {
		var set bool
		err := yamlfile.One(&set, yamlfile.Truth)(v)
		if set {
			r.drop(v.Position, name+" is left out: metrics are by policy, never by value")
		}
		return err
	})
}

func (r *ratelimitReader) descriptors(into *[]RatelimitDescriptor) yamlfile.Reader {
	return func(v *yamlfile.Value) error {
		for _, item := range v.Elements() {
			d, err := r.descriptor(item)
			if err != nil {
				return item.Place(err)
			}
			*into = append(*into, d)
		}
		return nil
	}
}

func (r *ratelimitReader) descriptor(v *yamlfile.Value) (RatelimitDescriptor, error) {
	d := RatelimitDescriptor{At: yamlfile.Warning{File: r.path, Line: v.Line, Column: v.Column}}
	err := r.read(v, yamlfile.Fields{
		"key":             verbatim(&d.Name),
		"value":           verbatim(&d.Value),
		"descriptors":     r.descriptors(&d.Nested),
		"shadow_mode":     optional(yamlfile.One(&d.Shadow, yamlfile.Truth)),
		"share_threshold": optional(yamlfile.One(&d.Shared, yamlfile.Truth)),
		"quota_mode":      optional(yamlfile.One(&d.QuotaMode, yamlfile.Truth)),
		"detailed_metric": r.metricFlag("detailed_metric"),
		"value_to_metric": r.metricFlag("value_to_metric"),
		"metadata": optional(func(*yamlfile.Value) error {
			return errors.New("no dynamic metadata is sent to Envoy; if no route or filter reads this, remove it")
		}),
		"rate_limit": optional(func(v *yamlfile.Value) (err error) {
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

func (r *ratelimitReader) limit(v *yamlfile.Value) (*RatelimitLimit, error) {
	l := &RatelimitLimit{}
	units := map[string]limiter.Unit{}
	for u := limiter.Second; u <= limiter.Year; u++ {
		units[u.String()] = u
	}
	var unit string
	unitAt := v.Position
	err := r.read(v, yamlfile.Fields{
		"unit":              placed(&unitAt, optional(yamlfile.One(&unit, yamlfile.Text(maxNameBytes)))),
		"requests_per_unit": optional(yamlfile.One(&l.Quota, requestsPerUnit)),
		"unlimited":         optional(yamlfile.One(&l.Unlimited, yamlfile.Truth)),
		"name":              verbatim(&l.Name),
		"replaces": func(v *yamlfile.Value) error {
			for _, item := range v.Elements() {
				var name string
				if err := r.read(item, yamlfile.Fields{"name": verbatim(&name)}); err != nil {
					return err
				}
				if name == "" {
					return item.Errorf("an entry needs a name")
				}
				l.Replaces = append(l.Replaces, name)
			}
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	l.Unit, err = yamlfile.Choice(units)(unit)
	switch {
	case l.Unlimited && err == nil:
		return nil, unitAt.Errorf("a limit that is unlimited has no unit")
	case !l.Unlimited && err != nil:
		return nil, unitAt.Errorf("the unit %v", err)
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
