// Package drift tells whether two members apply different limits under one policy's name.
//
// Where both have a policy file, their tiers are compared. Where limiters are made in code, a member
// that lacks another's limits may only have had no use for that tier yet. So the evidence is one key,
// which each has lately decided under limits that the other does not have.
package drift

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

const (
	// Epoch is how often Age is to be called. A decision is recent for one or two of them.
	Epoch    = 30 * time.Second
	maxTiers = 1024
	// sampled is how many keys stand for a tier. Each has the greatest hash of its place, so members
	// that see the same keys choose the same ones.
	sampled = 16
)

// Registry is the limits that one member applies. The zero value is ready, and nil records nothing.
type Registry struct {
	mu       sync.Mutex
	declared map[string][]string
	tiers    map[tierName]*Tier
}

type tierName struct{ policy, limits string }

// Tier is one set of limits under a name.
type Tier struct {
	keys     [sampled]atomic.Uint64 // of this epoch; written under the registry's lock
	earlier  [sampled]uint64
	registry *Registry
	name     tierName
	decided  bool
	// superseded means that it had decided when other limits were made under its name, as in a
	// reload. It then counts only for as long as it goes on deciding.
	superseded bool
}

// Declare says what tiers a policy file has under a name, or with none that it no longer has the name.
func (r *Registry) Declare(policy string, tiers []string) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.declared == nil {
		r.declared = map[string][]string{}
	}
	if r.declared[policy] = slices.Sorted(slices.Values(tiers)); len(tiers) == 0 {
		delete(r.declared, policy)
	}
}

// Add notes that a limiter was made. It gives nil for one with no limits, which may be only a name that
// an operator typed, and when there is no room.
func (r *Registry) Add(p *spec.Policy) *Tier {
	if r == nil || len(p.Limits) == 0 {
		return nil
	}
	texts := make([]string, len(p.Limits))
	for i, l := range p.Limits {
		texts[i] = l.String()
	}
	slices.Sort(texts)
	name := tierName{p.Name, strings.Join(texts, ", ")}
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.tiers[name]; t != nil || len(r.tiers) >= maxTiers {
		return t
	}
	for _, t := range r.tiers {
		if t.name.policy == p.Name && t.decided && !t.superseded {
			t.superseded = true
			t.age()
			t.age()
		}
	}
	if r.tiers == nil {
		r.tiers = map[tierName]*Tier{}
	}
	r.tiers[name] = &Tier{registry: r, name: name}
	return r.tiers[name]
}

// See notes a decision for the key of a hash. t may be nil.
func (t *Tier) See(hash uint64) {
	if t != nil && hash > t.keys[hash%sampled].Load() {
		t.sample(hash)
	}
}

func (t *Tier) sample(hash uint64) {
	r, place := t.registry, &t.keys[hash%sampled]
	r.mu.Lock()
	defer r.mu.Unlock()
	place.Store(max(place.Load(), hash))
	if t.decided = true; r.tiers[t.name] == nil && len(r.tiers) < maxTiers {
		r.tiers[t.name] = t
	}
}

func (t *Tier) age() {
	for i := range t.keys {
		t.earlier[i] = t.keys[i].Swap(0)
	}
}

func (t *Tier) recent() (keys []uint64) {
	for i := range t.keys {
		keys = append(keys, t.earlier[i], t.keys[i].Load())
	}
	return slices.DeleteFunc(keys, func(hash uint64) bool { return hash == 0 })
}

// Age begins an epoch.
func (r *Registry) Age() {
	r.mu.Lock()
	defer r.mu.Unlock()
	full := len(r.tiers) >= maxTiers
	maps.DeleteFunc(r.tiers, func(_ tierName, t *Tier) bool {
		t.age()
		return (t.superseded || full) && len(t.recent()) == 0
	})
}

// Summary is what a member applies, by the names of its policies.
type Summary map[string]Applied

// Applied is what a member applies under one name.
type Applied struct {
	Declared []string
	Made     map[string][]uint64 // from limits, as text, to the hashes of some keys that they have lately decided
}

// Summary is for other members to compare.
func (r *Registry) Summary() Summary {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := Summary{}
	for name, t := range r.tiers {
		if keys := t.recent(); len(keys) > 0 || !t.superseded {
			if all[name.policy].Made == nil {
				all[name.policy] = Applied{Made: map[string][]uint64{}}
			}
			all[name.policy].Made[name.limits] = keys
		}
	}
	for policy, tiers := range r.declared {
		all[policy] = Applied{tiers, all[policy].Made}
	}
	return all
}

// Differing names, in order, the policies under which two members apply different limits.
func (s Summary) Differing(other Summary) (policies []string) {
	for policy, ours := range s {
		if ours.differs(other[policy]) {
			policies = append(policies, policy)
		}
	}
	slices.Sort(policies)
	return policies
}

func (a Applied) differs(b Applied) bool {
	if len(a.Declared) > 0 && len(b.Declared) > 0 {
		return !slices.Equal(a.Declared, b.Declared)
	}
	ours := a.keysApartFrom(b)
	for hash := range b.keysApartFrom(a) {
		if ours[hash] {
			return true
		}
	}
	return false
}

// keysApartFrom gives the keys that a has decided under limits which b lacks.
func (a Applied) keysApartFrom(b Applied) map[uint64]bool {
	apart := map[uint64]bool{}
	for limits, keys := range a.Made {
		if _, shared := b.Made[limits]; !shared {
			for _, hash := range keys {
				apart[hash] = true
			}
		}
	}
	return apart
}

// Tiers gives the limits as text, in order.
func (a Applied) Tiers() []string {
	if len(a.Declared) > 0 {
		return slices.Clone(a.Declared)
	}
	return slices.Sorted(maps.Keys(a.Made))
}
