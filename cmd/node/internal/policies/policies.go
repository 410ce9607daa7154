// Package policies holds the limiters that the config asks for, and swaps them all
// at once on a reload. Usage is the backend's, so a swap keeps it.
package policies

import (
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/limiter"
)

// The errors of [Set.Pick].
var (
	ErrUnknownPolicy = errors.New("unknown policy")
	ErrUnknownTier   = errors.New("unknown tier")
)

// Live is the Set in force. It is safe for concurrent use.
type Live struct {
	backend limiter.Backend
	current atomic.Pointer[Set]
	refusal atomic.Pointer[Refusal]
}

// Refusal is a reload that was refused, which left an older config in force.
type Refusal struct {
	At    time.Time
	Cause string
}

// New puts rules in force on backend.
func New(backend limiter.Backend, rules config.Rules) (*Live, error) {
	l := &Live{backend: backend}
	return l, l.Replace(rules)
}

// Current gives the Set in force. A request asks once, and so sees one config.
func (l *Live) Current() *Set { return l.current.Load() }

// Replace puts rules in force, or on an error changes nothing.
func (l *Live) Replace(rules config.Rules) error {
	s := &Set{Rules: rules, Backend: l.backend, byName: map[string]policy{}}
	for _, p := range rules.Policies {
		tiers := map[string]Tier{}
		for _, t := range append([]config.Tier{{Policy: p.Policy}}, p.Tiers...) {
			made, err := limiter.New(l.backend, t.Policy)
			if err != nil {
				return err
			}
			tiers[t.Name] = Tier{made, t.Name, t.Policy.DryRun, t.Policy.Penalty.Lock > 0}
		}
		s.byName[p.Name] = policy{tiers, assignmentsOf(p)}
	}
	l.current.Store(s)
	l.refusal.Store(nil)
	return nil
}

// Refuse records why the config was not replaced.
func (l *Live) Refuse(cause error, now time.Time) { l.refusal.Store(&Refusal{now, cause.Error()}) }

// Refusal gives the last reload if it was refused, and otherwise nil.
func (l *Live) Refusal() *Refusal { return l.refusal.Load() }

// Set is the rules of one config, with their limiters. It never changes.
type Set struct {
	config.Rules
	Backend limiter.Backend
	byName  map[string]policy
}

type policy struct {
	tiers map[string]Tier // "" is the policy itself
	keys  assignments
}

// Tier is the limiter for one key.
type Tier struct {
	*limiter.Limiter
	Name string // "" for the policy itself

	DryRun, Penalizes bool // of its policy, which is costly to copy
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
	return t, nil
}
