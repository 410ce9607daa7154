// Package convert turns the config files of envoyproxy/ratelimit into one of ours.
//
// Theirs is a tree. At each level a descriptor takes the node with its exact value, else the
// first wildcard that fits, else the node with no value, and it never turns back. Ours is a
// list, where the first match wins. So each level is written out in that order, and a node is
// followed by rules that exempt whatever would otherwise fall through to a later one.
package convert

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/yamlfile"
	"github.com/ringfence/ringfence/limiter"
)

type node = config.RatelimitDescriptor

// Envoy gives our config for files, and notes on what it left out, which changes no answer. The files
// of one domain are merged. With calendar, months and years may become those of the calendar.
func Envoy(files []*config.RatelimitFile, calendar bool) (string, []yamlfile.Warning, error) {
	c := &conversion{calendar: calendar}
	var domains []*config.RatelimitFile // the first file of each
	trees := map[string][]node{}
	for _, f := range files {
		if _, known := trees[f.Domain]; !known {
			domains = append(domains, f)
		}
		trees[f.Domain] = append(trees[f.Domain], f.Descriptors...)
		c.notes = append(c.notes, f.Dropped...)
	}
	for _, f := range domains {
		if hasSpacesAround(f.Domain) {
			return "", nil, errorAt(node{At: f.At}, "a rule cannot have spaces around its domain")
		}
		tree, err := c.inMatchOrder(nil, trees[f.Domain])
		if err != nil {
			return "", nil, err
		}
		c.flatten(f.Domain, nil, tree)
		// A descriptor's own limit applies even where the tree has no place for the descriptor.
		c.rules = append(c.rules, rule{config.EnvoyRule{Domain: f.Domain, AsRatelimit: true}, node{At: f.At}})
	}
	if err := c.linkReplacements(); err != nil {
		return "", nil, err
	}
	policies := c.assignPolicies()
	slices.SortFunc(c.notes, func(a, b yamlfile.Warning) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column, cmp.Compare(a.Cause, b.Cause))
	})
	c.notes = slices.Compact(c.notes) // an alias repeats its notes
	text, sources := write(policies, c.rules, c.notes)
	_, err := config.Parse("the result", []byte(text))
	if e, ok := errors.AsType[*yamlfile.Error](err); ok {
		source := sources[min(e.Line, len(sources))-1]
		return "", nil, errorAt(node{At: cmp.Or(source, c.rules[len(c.rules)-1].from.At)}, "the daemon would refuse what this becomes: %s", e.Cause)
	}
	return text, c.notes, err
}

type conversion struct {
	calendar bool
	rules    []rule
	notes    []yamlfile.Warning
}

// rule is one of ours, and the node that it comes from.
type rule struct {
	config.EnvoyRule
	from node
}

func (c *conversion) note(n node, format string, args ...any) {
	n.At.Cause = fmt.Sprintf(format, args...)
	c.notes = append(c.notes, n.At)
}

func errorAt(n node, format string, args ...any) error {
	return &yamlfile.Error{File: n.At.File, Line: n.At.Line, Column: n.At.Column, Cause: fmt.Sprintf(format, args...)}
}

// inMatchOrder sorts every level of a tree, which is reached by way of path, and leaves out the nodes that never match.
func (c *conversion) inMatchOrder(path []config.Entry, level []node) ([]node, error) {
	seen := map[[2]string]node{}
	for _, n := range level {
		if first, ok := seen[[2]string{n.Name, n.Value}]; ok {
			return nil, errorAt(n, "%.64q is a duplicate: it is also at %s:%d", n.Entry, first.At.File, first.At.Line)
		}
		seen[[2]string{n.Name, n.Value}] = n
	}
	var kept []node
	for _, n := range slices.SortedStableFunc(slices.Values(level), func(a, b node) int { return breadth(a) - breadth(b) }) {
		if i := slices.IndexFunc(kept, func(e node) bool { return e.Covers(n.Entry) }); i >= 0 {
			c.note(n, "%.64q is left out, with all that is under it: it never matches, as the wildcard at %s:%d comes first",
				n.Entry, kept[i].At.File, kept[i].At.Line)
			continue
		}
		if cause := c.whyNoRule(n, path, level); cause != "" {
			return nil, errorAt(n, "%.64q cannot be carried over: %s", n.Entry, cause)
		}
		var err error
		if n.Nested, err = c.inMatchOrder(append(slices.Clip(path), n.Entry), n.Nested); err != nil {
			return nil, err
		}
		kept = append(kept, n)
	}
	return kept, nil
}

// breadth ranks an exact value first, then a wildcard, then no value.
func breadth(n node) int {
	switch {
	case !n.Open():
		return 0
	case n.Value != "":
		return 1
	}
	return 2
}

// whyNoRule says why no rule of ours would give the answers that n does, or is "".
func (c *conversion) whyNoRule(n node, path []config.Entry, level []node) string {
	limit := cmp.Or(n.Limit, &config.RatelimitLimit{})
	switch {
	case strings.ContainsAny(n.Name, "*="):
		return "a rule cannot have * or = in a key"
	case slices.ContainsFunc(append([]string{n.Name, n.Value, limit.Name}, limit.Replaces...), hasSpacesAround):
		return "a rule cannot have spaces around a key, a value or a name"
	case slices.ContainsFunc(path, func(e config.Entry) bool { return e.Name == n.Name && e.Value == n.Value && e.Shared != n.Shared }):
		return "it is also above this, and only one of the two has share_threshold"
	case !c.calendar && (limit.Unit == limiter.Month || limit.Unit == limiter.Year):
		return "ratelimit's month is 30 days and its year 365, counted from 1970; to take those of the calendar, add --calendar"
	}
	// ratelimit looks up key_value, so the value of the key "user" can match the key "user_id".
	for _, other := range level {
		rest, longer := strings.CutPrefix(n.Name, other.Name+"_")
		joined := config.Entry{Name: other.Name, Value: rest + "_" + cmp.Or(n.Value, "*")}
		if longer && other.Value != "" && n.Open() && other.Overlaps(joined) {
			return fmt.Sprintf("ratelimit joins a key and its value with _, and so can take it for %.64q at %s:%d", other.Entry, other.At.File, other.At.Line)
		}
	}
	return ""
}

func hasSpacesAround(s string) bool { return s != strings.TrimSpace(s) }

// flatten adds the rules for one level of a tree, which is reached by way of path.
func (c *conversion) flatten(domain string, path []config.Entry, level []node) {
	for i, n := range level {
		here, start := append(slices.Clip(path), n.Entry), len(c.rules)
		add := func(descriptor []config.Entry, from node) {
			r := rule{config.EnvoyRule{Domain: domain, Descriptor: descriptor, AsRatelimit: from.Limit != nil}, from}
			r.QuotaMode = r.limited() && from.QuotaMode
			if !slices.ContainsFunc(c.rules[start:], func(earlier rule) bool { return earlier.Covers(&r.EnvoyRule) }) {
				c.rules = append(c.rules, r)
			}
		}
		if n.Limit != nil || len(n.Nested) == 0 {
			add(here, n)
		}
		c.flatten(domain, here, n.Nested)
		for _, later := range level[i+1:] {
			if later.Overlaps(n.Entry) {
				eachLimitedShape(later, here, func(shape []config.Entry) { add(shape, node{At: n.At}) })
			}
		}
	}
}

// eachLimitedShape calls do for each limit at or under n, with path and then the keys that lead from n to it.
func eachLimitedShape(n node, path []config.Entry, do func([]config.Entry)) {
	if n.Limit != nil {
		do(path)
	}
	for _, nested := range n.Nested {
		eachLimitedShape(nested, append(slices.Clip(path), config.Entry{Name: nested.Name}), do)
	}
}

// linkReplacements copies names and what they replace, but for names that no rule has.
func (c *conversion) linkReplacements() error {
	for i, r := range c.rules {
		if r.limited() { // ratelimit replaces nothing that is unlimited
			c.rules[i].Name = r.from.Limit.Name
		}
	}
	for i, r := range c.rules {
		if r.from.Limit == nil {
			continue
		}
		for _, name := range r.from.Limit.Replaces {
			switch {
			case name == r.from.Limit.Name:
				return errorAt(r.from, "the limit %.64q replaces itself", name)
			case slices.ContainsFunc(c.rules, func(other rule) bool { return other.Domain == r.Domain && other.Name == name }):
				c.rules[i].Replaces = append(c.rules[i].Replaces, name)
			default:
				c.note(r.from, "it replaces %.64q, which is left out: no limit of the domain has that name", name)
			}
		}
	}
	return nil
}
