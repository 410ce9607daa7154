package convert

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/limiter"
)

// write gives the file's text, with one line for each policy and rule, and the notes as comments.
func write(policies []policy, rules []rule, notes []config.Warning) string {
	var b strings.Builder
	for _, note := range notes {
		fmt.Fprintf(&b, "# %s\n", notation.Printable(note.String()))
	}
	if len(rules) == 0 {
		return b.String() + "policies: {}\n"
	}
	b.WriteString("policies:\n")
	for _, p := range policies {
		limit, dryRun := "", ""
		if p.limit != (limiter.Limit{}) {
			limit = p.limit.String()
		}
		if p.dryRun {
			dryRun = ", dry_run: true"
		}
		fmt.Fprintf(&b, "  %s: {limits: [%s]%s}\n", scalar(p.name), limit, dryRun)
	}
	b.WriteString("envoy:  # the first match wins\n")
	for _, r := range rules {
		fmt.Fprintf(&b, "  - {%s}\n", strings.Join(r.fields(), ", "))
	}
	return b.String()
}

func (r *rule) fields() []string {
	var entries, shared []string
	for _, e := range r.Descriptor {
		if entries = append(entries, e.String()); e.Shared {
			shared = append(shared, e.String())
		}
	}
	fields := []string{"domain: " + scalar(r.Domain), "descriptor: " + list(entries), "policy: " + scalar(r.Policy)}
	if len(shared) > 0 {
		fields = append(fields, "shared: "+list(shared))
	}
	if r.WholeKey {
		fields = append(fields, "whole_key: true")
	}
	if r.Name != "" {
		fields = append(fields, "name: "+scalar(r.Name))
	}
	if len(r.Replaces) > 0 {
		fields = append(fields, "replaces: "+list(r.Replaces))
	}
	// In ratelimit, a descriptor's own limit always applies.
	return append(fields, "allow_override: true")
}

func list(items []string) string {
	written := make([]string, len(items))
	for i, item := range items {
		written[i] = scalar(item)
	}
	return "[" + strings.Join(written, ", ") + "]"
}

var plain = regexp.MustCompile(`^[A-Za-z][\w./=*-]*$`)

// scalar quotes all but plain words. YAML reads the escapes of Go's quotes.
func scalar(text string) string {
	if plain.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}
