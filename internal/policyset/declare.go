package policyset

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/ringfence/ringfence/internal/backend"
)

// declare tells the backend what s applies in place of previous, which may be nil, so that members
// can tell when their files differ.
func (s *Set) declare(policies []Policy, previous *Set) {
	for _, p := range policies {
		backend.Declare(s.Backend, p.Name, p.describe())
	}
	if previous == nil {
		return
	}
	for name := range previous.byName {
		if _, kept := s.byName[name]; !kept {
			backend.Declare(s.Backend, name, nil)
		}
	}
}

// describe gives a line for each tier, and one that stands for the keys without naming any.
func (p Policy) describe() (lines []string) {
	for _, t := range p.withOwnTier() {
		var limits []string
		for _, l := range t.Policy.Limits {
			limits = append(limits, l.String())
		}
		slices.Sort(limits)
		line := cmp.Or(strings.Join(limits, ", "), "unlimited")
		if t.Name != "" {
			line = t.Name + ": " + line
		}
		if t.Policy.DryRun {
			line += " (dry run)"
		}
		lines = append(lines, line)
	}
	if len(p.Keys) == 0 {
		return lines
	}
	sum := crc32.NewIEEE()
	for _, key := range slices.Sorted(maps.Keys(p.Keys)) {
		fmt.Fprintf(sum, "%q %q\n", key, p.Keys[key])
	}
	return append(lines, fmt.Sprintf("keys with a tier: %d (checksum %08x)", len(p.Keys), sum.Sum32()))
}

// withOwnTier gives the policy itself, as the tier "", and then its tiers.
func (p Policy) withOwnTier() []TierPolicy {
	return append([]TierPolicy{{Policy: p.Policy}}, p.Tiers...)
}
