package limiter

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

// Forever is the length of a lock that only Unlock ends, and the RetryAfter of a
// request that waiting cannot help.
const Forever time.Duration = math.MaxInt64

// Policy says what each key may do.
type Policy struct {
	// Name says whose counters these are. Policies with one name are tiers: they share
	// each key's usage and lock. Up to 128 bytes of UTF-8.
	Name string
	// Limits must all pass, or none is charged. Up to 8; with none, only locks deny.
	Limits []Limit
	// Penalty locks a key that goes over a limit.
	Penalty Penalty
	// Weights names up to 16 classes for Wait, and their shares. The class "" always
	// exists, with weight 1 unless it is listed.
	Weights map[string]int
	// MaxWaiting bounds the line of each key and class; 0 means 10,000.
	MaxWaiting int
	// Fallback decides when no member answers.
	Fallback Fallback
	// Lease is for very hot keys: members take budget ahead, for 100 ms at most, and
	// spend it with no network. It does not work with LeakyBucket, Concurrent or PerCall.
	Lease bool
	// DryRun admits everything at once, and Reason says what would have happened.
	// Usage is kept as usual. The locks that it earns hold only in a dry run, OnLock is not called,
	// and NotifyAt gives no notice.
	DryRun bool
	// Durable answers a charge only once the key's backup has it, if there is another member, and its
	// primary's disk. It also keeps the previous window of each Calendar limit, and the Periods of the
	// longest. A node needs a StateDir for it, or MemoryOnly.
	// It does not work with Lease. On a Local there is nothing to wait for.
	Durable bool
	// NotifyAt lists up to 8 percentages, from 1 to 1,000, of the Usage.Quota of a Durable policy's longest
	// Calendar limit. A node gives an EventThreshold when a key's usage reaches one, once in each window.
	NotifyAt []int
}

// Penalty is what a key earns by offending: by being denied for going over a limit,
// other than in Wait or for a cost of 0.
type Penalty struct {
	Lock    time.Duration // the first lock; 0 means no penalty
	Grace   int           // offences forgiven before each lock
	Factor  float64       // each further lock is this much longer; 0 means 1
	Max     time.Duration // the longest lock; 0 means no cap
	Forgive time.Duration // this long unlocked with no offence clears the record; 0 means an hour
}

// Fallback is what decides when no member answers. Such a Decision is Degraded.
type Fallback uint8

// The fallbacks.
const (
	// FallbackLocal applies the whole policy within this member alone, to whatever copy it has of the
	// key. What it admits is added to the key's usage once a primary answers.
	FallbackLocal = Fallback(spec.FallbackLocal)
	// FallbackAllow admits any key that is not locked by hand, and adds that to the usage in the same way.
	FallbackAllow = Fallback(spec.FallbackAllow)
	// FallbackDeny denies, as Unreachable.
	FallbackDeny = Fallback(spec.FallbackDeny)
)

func (p Policy) policySpec() spec.PolicySpec {
	return spec.PolicySpec{
		Name:       p.Name,
		Penalty:    spec.Penalty(p.Penalty),
		Weights:    p.Weights,
		MaxWaiting: p.MaxWaiting,
		Fallback:   spec.Fallback(p.Fallback),
		Lease:      p.Lease,
		DryRun:     p.DryRun,
		Durable:    p.Durable,
		NotifyAt:   p.NotifyAt,
		Limits:     unwrapLimits(p.Limits),
	}
}

// Policy gives a copy of the limiter's policy, with its defaults filled in. It is as it was written,
// whatever override is in force.
func (l *Limiter) Policy() Policy {
	t := l.policy.Written().PolicySpec
	return Policy{
		Name:       t.Name,
		Penalty:    Penalty(t.Penalty),
		Weights:    maps.Clone(t.Weights),
		MaxWaiting: t.MaxWaiting,
		Fallback:   Fallback(t.Fallback),
		Lease:      t.Lease,
		DryRun:     t.DryRun,
		Durable:    t.Durable,
		NotifyAt:   slices.Clone(t.NotifyAt),
		Limits:     wrapLimits(t.Limits),
	}
}

func wrapLimits(specs []spec.Limit) (limits []Limit) {
	for _, l := range specs {
		limits = append(limits, Limit{l})
	}
	return limits
}

func unwrapLimits(limits []Limit) (specs []spec.Limit) {
	for _, l := range limits {
		specs = append(specs, l.spec)
	}
	return specs
}
