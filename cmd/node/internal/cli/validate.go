package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/policyset"
	"github.com/ringfence/ringfence/limiter"
)

type validateCommand struct {
	File string `arg:"" help:"A YAML config file."`
}

func (c validateCommand) Run(in invocation) error {
	cfg, err := config.Load(c.File)
	if err != nil {
		return err
	}
	for _, w := range cfg.Warnings {
		fmt.Fprintln(in.stderr, "ringfence: warning:", notation.Printable(w.String()))
	}
	t := newTable(in.stdout)
	for _, s := range cfg.Settings() {
		t.field(s.Field, s.Value)
	}
	t.field("trusted_proxies", list(cfg.TrustedProxies))
	t.field("proxy_header", cfg.ProxyHeader)
	t.field("headers", nameOf(config.HeaderStyles(), cfg.Headers))
	for _, p := range cfg.Policies {
		t.row()
		t.row("policy " + p.Name)
		showPolicy(t, p.Policy, "  ")
		for _, tier := range p.Tiers {
			t.row("  tier " + tier.Name)
			showPolicy(t, tier.Policy, "    ")
			var keys []string
			for _, key := range slices.Sorted(maps.Keys(p.Keys)) {
				if p.Keys[key] == tier.Name {
					keys = append(keys, notation.Key(key))
				}
			}
			t.field("    keys", strings.Join(keys, " "))
		}
	}
	for _, rule := range cfg.Envoy {
		t.row()
		t.row("envoy domain " + rule.Domain)
		t.field("  descriptor", list(rule.Descriptor))
		t.field("  policy", rule.Policy)
		showEnvoyOptions(t, rule)
	}
	return t.Flush()
}

// field is a row that is left out if it has no value.
func (t *table) field(name, value string) {
	if value != "" {
		t.row(name, value)
	}
}

func showEnvoyOptions(t *table, rule config.EnvoyRule) {
	t.field("  tier", rule.Tier)
	if rule.Charge != config.ChargeStated {
		t.row("  charge", nameOf(config.Charges(), rule.Charge))
	}
	if rule.QuotaMode {
		t.row("  quota_mode", "true")
	}
	if rule.AsRatelimit {
		t.row("  as_ratelimit", "true")
	}
	if rule.AllowOverride {
		t.row("  allow_override", "true")
	}
	if rule.WholeKey {
		t.row("  whole_key", "true")
	}
	t.field("  shared", list(slices.DeleteFunc(slices.Clone(rule.Descriptor), func(e config.Entry) bool { return !e.Shared })))
	t.field("  name", rule.Name)
	t.field("  replaces", strings.Join(rule.Replaces, ", "))
}

func showPolicy(t *table, p limiter.Policy, indent string) {
	if len(p.Limits) == 0 {
		t.row(indent+"limits", "none")
	}
	t.field(indent+"limits", list(p.Limits))
	t.field(indent+"penalty", describePenalty(p.Penalty))
	var weights []string
	for _, class := range slices.Sorted(maps.Keys(p.Weights)) {
		weights = append(weights, fmt.Sprintf("%s %d", class, p.Weights[class]))
	}
	t.field(indent+"weights", strings.Join(weights, ", "))
	if p.MaxWaiting != 0 {
		t.row(indent+"max_waiting", strconv.Itoa(p.MaxWaiting))
	}
	if p.Fallback != limiter.FallbackLocal {
		t.row(indent+"fallback", nameOf(policyset.Fallbacks(), p.Fallback))
	}
	if p.Lease {
		t.row(indent+"lease", "true")
	}
	if p.DryRun {
		t.row(indent+"dry_run", "true")
	}
	if p.Durable {
		t.row(indent+"durable", "true")
	}
	var percentages []string
	for _, n := range p.NotifyAt {
		percentages = append(percentages, fmt.Sprintf("%d%%", n))
	}
	t.field(indent+"notify_at", strings.Join(percentages, ", "))
}

func describePenalty(p limiter.Penalty) string {
	if p.Lock == 0 {
		return ""
	}
	text := "lock " + notation.Duration(p.Lock)
	if p.Grace != 0 {
		text += fmt.Sprintf(", grace %d", p.Grace)
	}
	if p.Factor != 0 {
		text += fmt.Sprintf(", factor %v", p.Factor)
	}
	if p.Max != 0 {
		text += ", max " + notation.Duration(p.Max)
	}
	if p.Forgive != 0 {
		text += ", forgive " + notation.Duration(p.Forgive)
	}
	return text
}

func list[T fmt.Stringer](items []T) string {
	var texts []string
	for _, item := range items {
		texts = append(texts, item.String())
	}
	return strings.Join(texts, ", ")
}

func nameOf[T comparable](choices map[string]T, chosen T) string {
	for name, c := range choices {
		if c == chosen {
			return name
		}
	}
	return ""
}
