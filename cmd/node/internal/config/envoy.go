package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ringfence/ringfence/internal/policyset"
	"github.com/ringfence/ringfence/internal/yamlfile"
)

const (
	maxEnvoyRules = 1024
	maxEntries    = 16
)

// EnvoyRule says which policy counts the descriptors of one shape.
type EnvoyRule struct {
	Domain     string
	Descriptor []Entry // none: those with a limit of their own that no other rule lets them use
	Policy     string
	Tier       string // "": the key's own

	Charge        Charge
	QuotaMode     bool // it denies only if every such descriptor of the request is over its limit
	AsRatelimit   bool // it answers as envoyproxy/ratelimit does, where that differs
	AllowOverride bool // a descriptor's own limit replaces the policy's
	WholeKey      bool // the key is the whole descriptor, even with only one value open

	// A request that matches this rule is not counted under the rules whose Name is in Replaces.
	Name     string
	Replaces []string

	at, policyAt, tierAt, replacesAt yamlfile.Position
}

// Charge says which hits a rule records even though they are denied.
type Charge uint8

// The values of the field "charge".
const (
	ChargeStated Charge = iota // those whose number Envoy states, which may be spent already
	ChargeAlways
	ChargeIfAllowed
)

// Charges gives the values of the field "charge".
func Charges() map[string]Charge {
	return map[string]Charge{"stated": ChargeStated, "always": ChargeAlways, "if_allowed": ChargeIfAllowed}
}

// Covers reports whether r matches every descriptor that other does.
func (r *EnvoyRule) Covers(other *EnvoyRule) bool {
	return r.Domain == other.Domain && slices.EqualFunc(r.Descriptor, other.Descriptor, Entry.Covers)
}

// Entry matches one entry of a descriptor. With no Value it matches any, and a * in
// Value stands for any text.
type Entry struct {
	Name, Value string
	Shared      bool // all the values that it matches count as one
}

// Open reports whether e matches more than one value.
func (e Entry) Open() bool { return e.Value == "" || strings.Contains(e.Value, "*") }

// Matches reports whether e matches an entry of a request.
func (e Entry) Matches(name, value string) bool {
	if e.Name != name {
		return false
	}
	part, rest, more := strings.Cut(e.pattern(), "*")
	if !more {
		return part == value
	}
	value, found := strings.CutPrefix(value, part)
	for found {
		if part, rest, more = strings.Cut(rest, "*"); !more {
			return strings.HasSuffix(value, part)
		}
		_, value, found = strings.Cut(value, part)
	}
	return false
}

func (e Entry) pattern() string { return cmp.Or(e.Value, "*") }

// Covers reports whether e matches everything that other does. A * of other's can only fall within one of e's.
func (e Entry) Covers(other Entry) bool { return e.Matches(other.Name, other.pattern()) }

// Overlaps reports whether some entry of a request matches both.
func (e Entry) Overlaps(other Entry) bool {
	if !e.Open() || !other.Open() {
		return e.Covers(other) || other.Covers(e)
	}
	// Between its first * and its last, each can take in the whole middle of the other.
	ours, theirs := strings.Split(e.pattern(), "*"), strings.Split(other.pattern(), "*")
	agree := func(has func(s, part string) bool, a, b string) bool { return has(a, b) || has(b, a) }
	return e.Name == other.Name && agree(strings.HasPrefix, ours[0], theirs[0]) && agree(strings.HasSuffix, ours[len(ours)-1], theirs[len(theirs)-1])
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

func (r *Rules) readEnvoy(v *yamlfile.Value) error {
	for i, item := range v.Elements() {
		if i == maxEnvoyRules {
			return item.Errorf("the rules are over the limit of %d", maxEnvoyRules)
		}
		rule, err := readEnvoyRule(item)
		if err != nil {
			return item.Place(err)
		}
		r.Envoy = append(r.Envoy, rule)
	}
	return nil
}

func readEnvoyRule(v *yamlfile.Value) (EnvoyRule, error) {
	rule := EnvoyRule{at: v.Position}
	var shared []Entry
	var sharedAt, chargeAt yamlfile.Position
	name := yamlfile.Text(maxNameBytes)
	err := yamlfile.Fields{
		"domain":         yamlfile.One(&rule.Domain, name),
		"descriptor":     yamlfile.Many(&rule.Descriptor, maxEntries, parseEntry),
		"policy":         placed(&rule.policyAt, yamlfile.One(&rule.Policy, name)),
		"tier":           placed(&rule.tierAt, yamlfile.One(&rule.Tier, name)),
		"charge":         placed(&chargeAt, yamlfile.One(&rule.Charge, yamlfile.Choice(Charges()))),
		"quota_mode":     yamlfile.One(&rule.QuotaMode, yamlfile.Truth),
		"as_ratelimit":   yamlfile.One(&rule.AsRatelimit, yamlfile.Truth),
		"allow_override": yamlfile.One(&rule.AllowOverride, yamlfile.Truth),
		"whole_key":      yamlfile.One(&rule.WholeKey, yamlfile.Truth),
		"shared":         placed(&sharedAt, yamlfile.Many(&shared, maxEntries, parseEntry)),
		"name":           yamlfile.One(&rule.Name, name),
		"replaces":       placed(&rule.replacesAt, yamlfile.Many(&rule.Replaces, maxEnvoyRules, name)),
	}.Read(v)
	if err != nil {
		return rule, err
	}
	rule.AllowOverride = rule.AllowOverride || rule.AsRatelimit
	if chargeAt == (yamlfile.Position{}) && (rule.AsRatelimit || rule.QuotaMode) {
		rule.Charge = ChargeAlways
	}
	switch {
	case rule.Domain == "" || len(rule.Descriptor) == 0 && !rule.AllowOverride || rule.Policy == "":
		return rule, errors.New("a rule needs a domain, a descriptor and a policy")
	case rule.QuotaMode && rule.Charge != ChargeAlways:
		return rule, chargeAt.Errorf("a rule in quota_mode charges always")
	}
	for _, s := range shared {
		if !rule.share(s) {
			return rule, sharedAt.Errorf("%.64q is shared, but is no entry of the descriptor that matches several values", s)
		}
	}
	return rule, nil
}

// placed notes where a field is, for a check that needs the whole file.
func placed(at *yamlfile.Position, read yamlfile.Reader) yamlfile.Reader {
	return func(v *yamlfile.Value) error {
		*at = v.Position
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
				return rule.replacesAt.Errorf("%.64q is not the name of another rule of the domain %q", name, rule.Domain)
			}
		}
		if j := slices.IndexFunc(r.Envoy[:i], func(earlier EnvoyRule) bool { return earlier.Covers(rule) }); j >= 0 {
			r.Warnings.Addf(rule.at, "the rule on line %d can never match, as the one on line %d takes all its descriptors; put it first",
				rule.at.Line, r.Envoy[j].at.Line)
		}
	}
	return nil
}

func (r *Rules) checkPolicyOf(rule *EnvoyRule) error {
	i := slices.IndexFunc(r.Policies, func(p policyset.Policy) bool { return p.Name == rule.Policy })
	if i < 0 {
		return rule.policyAt.Errorf("unknown policy %q", rule.Policy)
	}
	if rule.Tier != "" {
		return rule.tierAt.Place(r.Policies[i].CheckTier(rule.Tier))
	}
	return nil
}
