package spec

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/ringfence/ringfence/internal/partition"
)

// DefaultMaxWaiting is how many may wait for one key in one class.
const DefaultMaxWaiting = 10_000

// Fallback says what answers when no member does.
type Fallback uint8

// The fallbacks.
const (
	FallbackLocal Fallback = iota
	FallbackAllow
	FallbackDeny
)

// Penalty is what going over a limit earns.
type Penalty struct {
	Lock    time.Duration
	Grace   int
	Factor  float64
	Max     time.Duration
	Forgive time.Duration
}

// PolicySpec is a policy as it was written.
type PolicySpec struct {
	Name       string
	Limits     []Limit
	Penalty    Penalty
	Weights    map[string]int
	MaxWaiting int
	Fallback   Fallback
	Lease      bool
	DryRun     bool
	Durable    bool
	NotifyAt   []int // percentages of the billed limit's quota; in a Policy they ascend, with no repeats
}

// Policy is a checked PolicySpec, with defaults filled in. It never changes.
type Policy struct {
	PolicySpec
	Meters    []*Meter // one for each limit
	Billed    *Meter   // the Calendar limit with the longest period, or nil. It is billed only under a Durable policy.
	NameHash  uint64
	NeedsWall bool // it has a Calendar limit, or is Durable
	HasSlots  bool // it has a Concurrent limit

	// Override has been applied to Limits, Meters, DryRun and Off.
	Override Override
	Off      bool // only locks by hand deny
	written  *Policy

	// These are the latest that Under and Slowed gave.
	overridden atomic.Pointer[Policy]
	slowed     atomic.Pointer[Slowdown]
}

// NewPolicy checks and copies a spec.
func NewPolicy(t PolicySpec) (*Policy, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	p := &Policy{PolicySpec: t, NameHash: partition.HashName(t.Name), NeedsWall: t.Durable}
	p.Limits = slices.Clone(t.Limits)
	p.Weights = map[string]int{"": 1}
	maps.Copy(p.Weights, t.Weights)
	if p.MaxWaiting == 0 {
		p.MaxWaiting = DefaultMaxWaiting
	}
	if p.Penalty.Factor == 0 {
		p.Penalty.Factor = 1
	}
	if p.Penalty.Forgive == 0 {
		p.Penalty.Forgive = time.Hour
	}
	for i, l := range t.Limits {
		if err := p.addMeter(l); err != nil {
			return nil, Invalid(fmt.Sprintf("Policy.Limits[%d]", i), "%v", err)
		}
	}
	if err := p.findBilled(); err != nil {
		return nil, Invalid("Policy.Limits", "%v", err)
	}
	if err := p.CheckPlan(p); err != nil {
		return nil, err
	}
	p.NotifyAt = slices.Compact(slices.Sorted(slices.Values(t.NotifyAt)))
	if err := p.checkNotifyAt(); err != nil {
		return nil, err
	}
	return p, nil
}

// NewPlan checks the limits that a key has as its own. They are a policy with no name.
func NewPlan(limits []Limit) (*Policy, error) {
	if len(limits) > MaxLimits {
		return nil, fmt.Errorf("%d limits is over the limit of %d", len(limits), MaxLimits)
	}
	p := &Policy{PolicySpec: PolicySpec{Limits: slices.Clone(limits)}}
	for _, l := range limits {
		if err := p.addMeter(l); err != nil {
			return nil, err
		}
	}
	if err := p.findBilled(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Policy) addMeter(l Limit) error {
	m, err := NewMeter(l)
	if err != nil {
		return err
	}
	for _, earlier := range p.Meters {
		if earlier.SharesCounter(&l) {
			return fmt.Errorf("%q and %q have one algorithm and period, so they would share a counter: keep one", earlier.Limit, l)
		}
	}
	if p.Lease && (l.Kind == Leaky || l.Kind == Concurrent || l.PerCall) {
		return fmt.Errorf("%q cannot be spent ahead of time, so it does not work with Lease", l)
	}
	m.Place, p.Meters = len(p.Meters), append(p.Meters, m)
	p.NeedsWall = p.NeedsWall || l.Kind == Calendar
	p.HasSlots = p.HasSlots || l.Kind == Concurrent
	return nil
}

// CheckClass refuses a class that has no weight.
func (p *Policy) CheckClass(class string) error {
	if _, ok := p.Weights[class]; !ok {
		return Invalid("class", "%.*q is not in the Weights of policy %q", MaxNameBytes, class, p.Name)
	}
	return nil
}

// CheckTenant refuses a tenant that cannot share a key.
func CheckTenant(name string, weight int) error {
	switch {
	case name == "":
		return Invalid("tenant", "it is empty")
	case len(name) > MaxNameBytes:
		return Invalid("tenant", "%d bytes is over the limit of %d", len(name), MaxNameBytes)
	case weight < 1 || weight > maxWeight:
		return Invalid("weight", "%d must be from 1 to %d", weight, maxWeight)
	}
	return nil
}

// CheckName refuses a policy's name that could not be shown in a log or a metric.
func CheckName(name string) error {
	switch {
	case name == "":
		return Invalid("Policy.Name", "it is empty")
	case len(name) > MaxNameBytes:
		return Invalid("Policy.Name", "%d bytes is over the limit of %d", len(name), MaxNameBytes)
	case !utf8.ValidString(name):
		return Invalid("Policy.Name", "%q is not UTF-8", name)
	}
	return nil
}

func (t *PolicySpec) check() error {
	if err := CheckName(t.Name); err != nil {
		return err
	}
	switch {
	case len(t.Limits) > MaxLimits:
		return Invalid("Policy.Limits", "%d limits is over the limit of %d", len(t.Limits), MaxLimits)
	case t.Durable && t.Lease:
		return Invalid("Policy.Durable", "leased units are spent before they are recorded, so it does not work with Lease")
	case t.MaxWaiting < 0:
		return Invalid("Policy.MaxWaiting", "%d is negative", t.MaxWaiting)
	case t.Fallback > FallbackDeny:
		return Invalid("Policy.Fallback", "%d is none of FallbackLocal, FallbackAllow and FallbackDeny", t.Fallback)
	}
	if err := checkWeights(t.Weights); err != nil {
		return err
	}
	return t.Penalty.check()
}

func checkWeights(weights map[string]int) error {
	named := len(weights)
	if _, listed := weights[""]; listed {
		named--
	}
	if named > MaxClasses {
		return Invalid("Policy.Weights", "%d classes is over the limit of %d", named, MaxClasses)
	}
	for class, weight := range weights {
		if len(class) > MaxNameBytes {
			return Invalid("Policy.Weights", "a class name of %d bytes is over the limit of %d", len(class), MaxNameBytes)
		}
		if weight < 1 || weight > maxWeight {
			return Invalid("Policy.Weights", "the weight %d of class %q must be from 1 to %d", weight, class, maxWeight)
		}
	}
	return nil
}

func (p Penalty) check() error {
	switch {
	case p.Lock < 0:
		return Invalid("Policy.Penalty.Lock", "%v is negative", p.Lock)
	case p.Grace < 0 || p.Grace >= math.MaxInt32:
		return Invalid("Policy.Penalty.Grace", "%d must be from 0 to %d", p.Grace, math.MaxInt32-1)
	case p.Factor != 0 && !(p.Factor >= 1) || math.IsInf(p.Factor, 0):
		return Invalid("Policy.Penalty.Factor", "%v must be a finite number of at least 1", p.Factor)
	case p.Max < 0:
		return Invalid("Policy.Penalty.Max", "%v is negative", p.Max)
	case p.Max > 0 && p.Max < p.Lock:
		return Invalid("Policy.Penalty.Max", "%v is shorter than the first lock, %v", p.Max, p.Lock)
	case p.Forgive < 0:
		return Invalid("Policy.Penalty.Forgive", "%v is negative", p.Forgive)
	}
	return nil
}

// Counts reports whether one of p's limits shares a counter with l. p may be nil.
func (p *Policy) Counts(l *Limit) bool {
	return p != nil && slices.ContainsFunc(p.Meters, func(m *Meter) bool { return m.SharesCounter(l) })
}
