package policyset

import (
	"errors"
	"fmt"
	"maps"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/limiter"
)

// The errors of [Set.Pick].
var (
	ErrUnknownPolicy = errors.New("unknown policy")
	ErrUnknownTier   = errors.New("unknown tier")
)

// Set is the limiters of one file. It never changes. Usage is the backend's, so it outlives a Set.
type Set struct {
	Backend limiter.Backend
	byName  map[string]policy
}

// New makes a limiter on backend for each policy and tier. The caller is to put the result in force,
// in place of previous, which may be nil.
func New(backend limiter.Backend, policies []Policy, previous *Set) (*Set, error) {
	s := &Set{Backend: backend, byName: map[string]policy{}}
	for _, p := range policies {
		tiers := map[string]Tier{}
		for _, t := range p.withOwnTier() {
			made, err := limiter.New(backend, t.Policy)
			if err != nil {
				return nil, err
			}
			tiers[t.Name] = Tier{Limiter: made, Name: t.Name, Penalizes: t.Policy.Penalty.Lock > 0}
		}
		s.byName[p.Name] = policy{tiers, assignmentsOf(p)}
	}
	s.declare(policies, previous)
	return s, nil
}

type policy struct {
	tiers map[string]Tier // "" is the policy itself
	keys  assignments
}

// Tier is the limiter for one key.
type Tier struct {
	*limiter.Limiter
	Name string // "" for the policy itself

	DryRun    bool // as of the Pick, so that an override does not change it within a request
	Penalizes bool // of its policy, which is costly to copy
}

// ListedTier names the tier that a policy gives to key itself, leaving networks aside.
func (s *Set) ListedTier(name, key string) string { return s.byName[name].keys.keys[key] }

// Pick gives the tier that is named or else the key's own.
func (s *Set) Pick(name, tier, key string) (Tier, error) {
	p, ok := s.byName[name]
	if !ok {
		return Tier{}, fmt.Errorf("%w %.128q; the config has %s", ErrUnknownPolicy, name, notation.Choices(maps.Keys(s.byName)))
	}
	if tier == "" {
		tier = p.keys.tier(key)
	}
	t, ok := p.tiers[tier]
	if !ok {
		return Tier{}, fmt.Errorf("%w %.128q; policy %q has %s", ErrUnknownTier, tier, name, notation.Choices(maps.Keys(p.tiers)))
	}
	t.DryRun = t.Limiter.DryRun()
	return t, nil
}

// Limiter gives the limiter of key's tier, if there is such a policy.
func (s *Set) Limiter(name, key string) (*limiter.Limiter, bool) {
	p, ok := s.byName[name]
	return p.tiers[p.keys.tier(key)].Limiter, ok
}

// Tiers gives a policy's own limiter, those of its tiers, and what names the tier of a key.
func (s *Set) Tiers(name string) (own *limiter.Limiter, tiers map[string]*limiter.Limiter, tierOf func(key string) string) {
	p, tiers := s.byName[name], map[string]*limiter.Limiter{}
	for name, t := range p.tiers {
		if name != "" {
			tiers[name] = t.Limiter
		}
	}
	return p.tiers[""].Limiter, tiers, p.keys.tier
}
