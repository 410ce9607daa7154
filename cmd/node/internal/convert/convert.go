// Package convert turns the config files of envoyproxy/ratelimit into one of ours.
//
// Theirs is a tree. At each level a descriptor takes the node with its exact value, else the
// first wildcard that fits, else the node with no value, and it never turns back. Ours is a
// list, where the first match wins. So each level is written out in that order, and a node is
// followed by rules that exempt whatever would otherwise fall through to a later one.
package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
)

type node = config.RatelimitDescriptor

// Envoy gives our config for files, and what it could not carry over. The files of one domain are merged.
func Envoy(files []*config.RatelimitFile) (string, []config.Warning, error) {
	c := &conversion{}
	var domains []string
	trees := map[string][]node{}
	for _, f := range files {
		if !slices.Contains(domains, f.Domain) {
			domains = append(domains, f.Domain)
		}
		trees[f.Domain] = append(trees[f.Domain], f.Descriptors...)
		c.notes = append(c.notes, f.Dropped...)
	}
	for _, domain := range domains {
		tree, err := c.inMatchOrder(trees[domain])
		if err != nil {
			return "", nil, err
		}
		c.flatten(domain, nil, tree)
	}
	if err := c.linkReplacements(); err != nil {
		return "", nil, err
	}
	policies := c.assignPolicies()
	slices.SortFunc(c.notes, func(a, b config.Warning) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column, cmp.Compare(a.Cause, b.Cause))
	})
	c.notes = slices.Compact(c.notes) // an alias repeats its notes
	text := write(policies, c.rules, c.notes)
	if _, err := config.Parse("the result", []byte(text)); err != nil {
		return "", nil, fmt.Errorf("the daemon would refuse %w", err)
	}
	return text, c.notes, nil
}

type conversion struct {
	rules []rule
	notes []config.Warning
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
	return &config.Error{File: n.At.File, Line: n.At.Line, Column: n.At.Column, Cause: fmt.Sprintf(format, args...)}
}

// inMatchOrder sorts every level of a tree, and leaves out the nodes that can have no rule.
func (c *conversion) inMatchOrder(level []node) ([]node, error) {
	seen := map[[2]string]node{}
	for _, n := range level {
		if first, ok := seen[[2]string{n.Name, n.Value}]; ok {
			return nil, errorAt(n, "%.64q is a duplicate: it is also at %s:%d", n.Entry, first.At.File, first.At.Line)
		}
		seen[[2]string{n.Name, n.Value}] = n
	}
	var kept []node
	for _, n := range slices.SortedStableFunc(slices.Values(level), func(a, b node) int { return breadth(a) - breadth(b) }) {
		if cause := whyNoRule(n, kept); cause != "" {
			c.note(n, "%.64q is left out, with all that is under it: %s", n.Entry, cause)
			continue
		}
		if strings.Contains(strings.TrimSuffix(n.Value, "*"), "*") {
			c.note(n, "in %.64q only a final * is a wildcard; any other matches itself", n.Entry)
		}
		var err error
		if n.Nested, err = c.inMatchOrder(n.Nested); err != nil {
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

func whyNoRule(n node, earlier []node) string {
	switch {
	case n.Value == "" && strings.HasSuffix(n.Name, "*"):
		return "a rule cannot have a wildcard in a key"
	case strings.Contains(n.Name, "="):
		return "a rule cannot have = in a key"
	case n.Name != strings.TrimSpace(n.Name) || n.Value != strings.TrimSpace(n.Value):
		return "a rule cannot have spaces around a key or a value"
	}
	if i := slices.IndexFunc(earlier, func(e node) bool { return e.Covers(n.Entry) }); i >= 0 {
		return fmt.Sprintf("it never matches, as the wildcard at %s:%d comes first", earlier[i].At.File, earlier[i].At.Line)
	}
	return ""
}

// flatten adds the rules for one level of a tree, which is reached by way of path.
func (c *conversion) flatten(domain string, path []config.Entry, level []node) {
	for i, n := range level {
		here, start := append(slices.Clip(path), n.Entry), len(c.rules)
		if slices.Contains(path, config.Entry{Name: n.Name, Value: n.Value, Shared: !n.Shared}) {
			c.note(n, "%.64q is also above this, and only one has share_threshold: it will apply to both", n.Entry)
		}
		add := func(descriptor []config.Entry, from node) {
			r := rule{config.EnvoyRule{Domain: domain, Descriptor: descriptor}, from}
			if !slices.ContainsFunc(c.rules[start:], func(earlier rule) bool { return earlier.Covers(&r.EnvoyRule) }) {
				c.rules = append(c.rules, r)
			}
		}
		if n.Limit != nil || len(n.Nested) == 0 {
			add(here, n)
		}
		c.flatten(domain, here, n.Nested)
		for _, later := range level[i+1:] {
			if later.Covers(n.Entry) {
				eachLimitedShape(later, here, func(shape []config.Entry) { add(shape, node{}) })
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
		if r.from.Limit != nil {
			c.rules[i].Name = r.from.Limit.Name
		}
	}
	for i, r := range c.rules {
		if r.from.Limit == nil {
			continue
		}
		for _, name := range r.from.Limit.Replaces {
			switch {
			case name == r.Name:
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
