package envoy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

// claim is what one descriptor asks of which key, and then the answer.
type claim struct {
	rule   *config.EnvoyRule // nil if nothing counts the descriptor
	tier   policies.Tier
	key    string
	cost   int64
	refund bool
	spent  bool // the cost is recorded whatever the answer

	decision limiter.Decision
}

// claimsOf gives a claim for each descriptor, in order.
func claimsOf(set *policies.Set, req *request) ([]claim, error) {
	claims := make([]claim, len(req.descriptors))
	var replaced [][]string
	for i := range claims {
		rule := ruleFor(set.Envoy, req.domain, &req.descriptors[i])
		if claims[i].rule = rule; rule != nil && len(rule.Replaces) > 0 {
			replaced = append(replaced, rule.Replaces)
		}
	}
	for i := range claims {
		c, d := &claims[i], &req.descriptors[i]
		c.decision = uncounted()
		if c.rule == nil || slices.ContainsFunc(replaced, func(names []string) bool { return slices.Contains(names, c.rule.Name) }) {
			c.rule = nil
			continue
		}
		c.key, c.cost, c.refund = keyOf(c.rule, d.entries), req.cost(d), d.negative
		c.spent = c.rule.Charge == config.ChargeAlways || c.rule.Charge == config.ChargeStated && req.statesHits(d)
		var err error
		if c.tier, err = pick(set, c.rule, c.key); err != nil {
			return nil, err
		}
		if !c.rule.AsRatelimit && widenAddresses(d.entries) {
			c.key = keyOf(c.rule, d.entries)
		}
		if c.rule.AllowOverride && d.override.isSet() {
			c.tier = d.override.applyTo(c.tier, set.Backend, c.rule.AsRatelimit)
		}
	}
	return claims, nil
}

// ruleFor finds the rule for a descriptor, or nil.
func ruleFor(rules []config.EnvoyRule, domain string, d *descriptor) *config.EnvoyRule {
	if len(d.entries) == 0 {
		return nil
	}
	rule := match(rules, domain, d.entries)
	if !d.override.isSet() {
		return rule
	}
	if rule == nil || !rule.AllowOverride {
		rule = cmp.Or(match(rules, domain, nil), rule)
	}
	if rule == nil || !rule.AsRatelimit {
		return rule
	}
	// In ratelimit, a descriptor with a limit of its own has nothing of the config's but the counter.
	own := *rule
	own.Name, own.Replaces, own.QuotaMode, own.Descriptor = "", nil, false, slices.Clone(rule.Descriptor)
	for i := range own.Descriptor {
		own.WholeKey, own.Descriptor[i].Shared = own.WholeKey || own.Descriptor[i].Shared, false
	}
	return &own
}

// match finds the first rule that has these entries, or nil.
func match(rules []config.EnvoyRule, domain string, entries []entry) *config.EnvoyRule {
	matches := func(want config.Entry, got entry) bool { return want.Matches(got.name, got.value) }
	for i := range rules {
		if rule := &rules[i]; rule.Domain == domain && slices.EqualFunc(rule.Descriptor, entries, matches) {
			return rule
		}
	}
	return nil
}

// addressEntry is the name under which Envoy gives the address that it saw.
const addressEntry = "remote_address"

// widenAddresses turns each IPv6 client into its /64, as the other routes do: it can take any address there.
func widenAddresses(entries []entry) (changed bool) {
	for i, e := range entries {
		if e.name == addressEntry && strings.Contains(e.value, ":") {
			if _, err := netip.ParseAddr(e.value); err == nil {
				entries[i].value, changed = httplimit.ClientIP(&http.Request{RemoteAddr: e.value}), true
			}
		}
	}
	return changed
}

// pick gives a network's tier only to an address that Envoy saw. Any other value may be a client's own text.
func pick(set *policies.Set, rule *config.EnvoyRule, key string) (policies.Tier, error) {
	if slices.ContainsFunc(rule.Descriptor, func(e config.Entry) bool { return e.Name == addressEntry && e.Open() && !e.Shared }) {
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
	if len(key) > spec.MaxKeyBytes {
		return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(key)))
	}
	return key
}

// wholeKey writes a fixed or a shared entry as the rule does. No value can pass for that, as a * in one is escaped.
func wholeKey(pattern []config.Entry, entries []entry) string {
	parts := make([]string, len(entries))
	for i, e := range entries {
		switch {
		case len(pattern) == 0 || pattern[i].Open() && !pattern[i].Shared:
			parts[i] = e.name + "=" + url.QueryEscape(e.value)
		default:
			parts[i] = e.name + "=" + strings.ReplaceAll(url.QueryEscape(cmp.Or(pattern[i].Value, "*")), "%2A", "*")
		}
	}
	return strings.Join(parts, ",")
}
