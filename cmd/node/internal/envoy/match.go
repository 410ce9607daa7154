package envoy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/limiter"
)

// claim is what one descriptor asks of which key, and then the answer.
type claim struct {
	rule    *config.EnvoyRule // nil if nothing counts the descriptor
	limiter *limiter.Limiter
	key     string
	cost    int64
	refund  bool

	decision limiter.Decision
}

// claimsOf gives a claim for each descriptor, in order.
func claimsOf(set *policies.Set, req *request) ([]claim, error) {
	claims := make([]claim, len(req.descriptors))
	var replaced [][]string
	for i, d := range req.descriptors {
		rule := match(set.Envoy, req.domain, d.entries)
		if claims[i].rule = rule; rule != nil && len(rule.Replaces) > 0 {
			replaced = append(replaced, rule.Replaces)
		}
	}
	for i := range claims {
		c, d := &claims[i], &req.descriptors[i]
		if c.rule == nil || slices.ContainsFunc(replaced, func(names []string) bool { return slices.Contains(names, c.rule.Name) }) {
			*c = claim{decision: limiter.Decision{Allowed: true}}
			continue
		}
		c.key, c.cost, c.refund = keyOf(c.rule, d.entries), req.cost(d), d.negative
		tier, err := pick(set, c.rule, c.key)
		if err != nil {
			return nil, err
		}
		if c.limiter = tier.Limiter; c.rule.AllowOverride {
			c.limiter = d.override.applyTo(c.limiter, set.Backend)
		}
	}
	return claims, nil
}

// match finds the first rule for a descriptor, or nil.
func match(rules []config.EnvoyRule, domain string, entries []entry) *config.EnvoyRule {
	matches := func(want config.Entry, got entry) bool { return want.Matches(got.name, got.value) }
	for i := range rules {
		if rule := &rules[i]; rule.Domain == domain && slices.EqualFunc(rule.Descriptor, entries, matches) {
			return rule
		}
	}
	return nil
}

// pick gives a network's tier only to an address that Envoy saw. Any other value may be a client's own text.
func pick(set *policies.Set, rule *config.EnvoyRule, key string) (policies.Tier, error) {
	if slices.ContainsFunc(rule.Descriptor, func(e config.Entry) bool { return e.Name == "remote_address" && e.Open() && !e.Shared }) {
		return set.Pick(rule.Policy, rule.Tier, key)
	}
	return set.Pick(rule.Policy, cmp.Or(rule.Tier, set.ListedTier(rule.Policy, key)), "")
}

// keyOf is the one value that the rule leaves open, so that an access key is the same
// here as on the other routes. Otherwise it is the whole descriptor, as "a=1,b=2".
func keyOf(rule *config.EnvoyRule, entries []entry) string {
	key, open := "", 0
	for i, want := range rule.Descriptor {
		if want.Open() && !want.Shared {
			key, open = entries[i].value, open+1
		}
	}
	if open != 1 || key == "" || rule.WholeKey {
		key = wholeKey(rule.Descriptor, entries)
	}
	// An error would let the request through, since Envoy fails open by default.
	if len(key) > config.MaxKeyBytes {
		return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(key)))
	}
	return key
}

// wholeKey writes a shared entry as the rule does. No value can pass for that, as a * in one is escaped.
func wholeKey(pattern []config.Entry, entries []entry) string {
	parts := make([]string, len(entries))
	for i, e := range entries {
		if pattern[i].Shared {
			parts[i] = e.name + "=" + url.QueryEscape(strings.TrimSuffix(pattern[i].Value, "*")) + "*"
		} else {
			parts[i] = e.name + "=" + url.QueryEscape(e.value)
		}
	}
	return strings.Join(parts, ",")
}
