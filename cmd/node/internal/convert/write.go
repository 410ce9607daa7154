package convert

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/yamlfile"
)

// write gives the file's text, with one line for each policy and rule and the notes as comments,
// and for each line the place that it comes from, if any.
func write(policies []policy, rules []rule, notes []yamlfile.Warning) (text string, sources []yamlfile.Warning) {
	var b strings.Builder
	line := func(source yamlfile.Warning, text string) {
		b.WriteString(text + "\n")
		sources = append(sources, source)
	}
	var nowhere yamlfile.Warning
	for _, note := range notes {
		line(nowhere, "# "+notation.Printable(note.String()))
	}
	line(nowhere, "headers: none  # Envoy makes its own, with enable_x_ratelimit_headers")
	line(nowhere, "policies:")
	for _, p := range policies {
		dryRun := ""
		if p.dryRun {
			dryRun = ", dry_run: true"
		}
		first := rules[slices.IndexFunc(rules, func(r rule) bool { return r.Policy == p.name })]
		line(first.from.At, fmt.Sprintf("  %s: {limits: [%s]%s}", scalar(p.name), p.limit, dryRun))
	}
	line(nowhere, "envoy:  # the first match wins")
	for _, r := range rules {
		line(r.from.At, "  - {"+strings.Join(r.fields(), ", ")+"}")
	}
	return b.String(), sources
}

func (r *rule) fields() []string {
	var entries, shared []string
	for _, e := range r.Descriptor {
		if entries = append(entries, e.String()); e.Shared {
			shared = append(shared, e.String())
		}
	}
	fields := []string{"domain: " + scalar(r.Domain), "policy: " + scalar(r.Policy)}
	if len(entries) > 0 {
		fields = slices.Insert(fields, 1, "descriptor: "+list(entries))
	}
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
	if r.QuotaMode {
		fields = append(fields, "quota_mode: true")
	}
	if r.AsRatelimit {
		fields = append(fields, "as_ratelimit: true")
	}
	return fields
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
