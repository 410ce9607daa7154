package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	maxEnvoyRules = 1024
	maxEntries    = 16
)

// EnvoyRule says which policy counts the descriptors of one shape.
type EnvoyRule struct {
	Domain     string
	Descriptor []Entry
	Policy     string
	Tier       string // "": the key's own

	ChargeAlways  bool // hits are already spent, and are recorded even past the quota
	AllowOverride bool // a descriptor's own limit replaces the policy's
	WholeKey      bool // the key is the whole descriptor, even with only one value open

	// A request that matches this rule is not counted under the rules whose Name is in Replaces.
	Name     string
	Replaces []string

	at, policyAt, tierAt, replacesAt position
}

// Covers reports whether r matches every descriptor that other does.
func (r *EnvoyRule) Covers(other *EnvoyRule) bool {
	return r.Domain == other.Domain && slices.EqualFunc(r.Descriptor, other.Descriptor, Entry.Covers)
}

// Entry matches one entry of a descriptor. With no Value it matches any, and with a
// final * in Value, any that starts with the rest.
type Entry struct {
	Name, Value string
	Shared      bool // all the values that it matches count as one
}

// Open reports whether e matches more than one value.
func (e Entry) Open() bool { return e.Value == "" || strings.HasSuffix(e.Value, "*") }

// Matches reports whether e matches an entry of a request.
func (e Entry) Matches(name, value string) bool {
	if e.Open() {
		return e.Name == name && strings.HasPrefix(value, strings.TrimSuffix(e.Value, "*"))
	}
	return e.Name == name && e.Value == value
}

// Covers reports whether e matches everything that other does.
func (e Entry) Covers(other Entry) bool {
	return (e.Open() || !other.Open()) && e.Matches(other.Name, strings.TrimSuffix(other.Value, "*"))
}

func (e Entry) String() string {
	if e.Value == "" {
		return e.Name
	}
	return e.Name + "=" + e.Value
}

func parseEntry(s string) (Entry, error) {
	name, value, fixed := strings.Cut(s, "=")
	e := Entry{Name: strings.TrimSpace(name), Value: strings.TrimSpace(value)}
	if e.Name == "" || fixed && e.Value == "" {
		return e, fmt.Errorf("%.64q is neither a name nor name=value", s)
	}
	return e, nil
}

func (r *Rules) readEnvoy(v *value) error {
	for i, item := range v.elements() {
		if i == maxEnvoyRules {
			return item.errorf("the rules are over the limit of %d", maxEnvoyRules)
		}
		rule, err := readEnvoyRule(item)
		if err != nil {
			return item.place(err)
		}
		r.Envoy = append(r.Envoy, rule)
	}
	return nil
}

func readEnvoyRule(v *value) (EnvoyRule, error) {
	rule := EnvoyRule{at: v.position}
	var shared []Entry
	var sharedAt position
	name := text(maxNameBytes)
	err := fields{
		"domain":         one(&rule.Domain, name),
		"descriptor":     many(&rule.Descriptor, maxEntries, parseEntry),
		"policy":         placed(&rule.policyAt, one(&rule.Policy, name)),
		"tier":           placed(&rule.tierAt, one(&rule.Tier, name)),
		"charge":         one(&rule.ChargeAlways, choice(map[string]bool{"always": true, "if_allowed": false})),
		"allow_override": one(&rule.AllowOverride, truth),
		"whole_key":      one(&rule.WholeKey, truth),
		"shared":         placed(&sharedAt, many(&shared, maxEntries, parseEntry)),
		"name":           one(&rule.Name, name),
		"replaces":       placed(&rule.replacesAt, many(&rule.Replaces, maxEnvoyRules, name)),
	}.read(v)
	if err != nil {
		return rule, err
	}
	if rule.Domain == "" || len(rule.Descriptor) == 0 || rule.Policy == "" {
		return rule, errors.New("a rule needs a domain, a descriptor and a policy")
	}
	for _, s := range shared {
		if !rule.share(s) {
			return rule, sharedAt.errorf("%.64q is shared, but is no entry of the descriptor that matches several values", s)
		}
	}
	return rule, nil
}

// placed notes where a field is, for a check that needs the whole file.
func placed(at *position, read reader) reader {
	return func(v *value) error {
		*at = v.position
		return read(v)
	}
}

// share marks the open entries that s names, by their name alone or in full.
func (r *EnvoyRule) share(s Entry) (found bool) {
	for i, e := range r.Descriptor {
		if e.Open() && e.Name == s.Name && (s.Value == "" || s.Value == e.Value) {
			r.Descriptor[i].Shared, found = true, true
		}
	}
	return found
}

func (r *Rules) checkEnvoy() error {
	named := map[[2]string]bool{}
	for _, rule := range r.Envoy {
		named[[2]string{rule.Domain, rule.Name}] = rule.Name != ""
	}
	for i := range r.Envoy {
		rule := &r.Envoy[i]
		if err := r.checkPolicyOf(rule); err != nil {
			return err
		}
		for _, name := range rule.Replaces {
			if name == rule.Name || !named[[2]string{rule.Domain, name}] {
				return rule.replacesAt.errorf("%.64q is not the name of another rule of the domain %q", name, rule.Domain)
			}
		}
		if j := slices.IndexFunc(r.Envoy[:i], func(earlier EnvoyRule) bool { return earlier.Covers(rule) }); j >= 0 {
			r.warnf(rule.at, "the rule on line %d can never match, as the one on line %d takes all its descriptors; put it first",
				rule.at.line, r.Envoy[j].at.line)
		}
	}
	return nil
}

func (r *Rules) checkPolicyOf(rule *EnvoyRule) error {
	i := slices.IndexFunc(r.Policies, func(p Policy) bool { return p.Name == rule.Policy })
	if i < 0 {
		return rule.policyAt.errorf("unknown policy %q", rule.Policy)
	}
	if rule.Tier != "" {
		return rule.tierAt.place(r.Policies[i].checkTier(rule.Tier))
	}
	return nil
}
