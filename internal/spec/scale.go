package spec

import (
	"math"
	"slices"
	"time"
)

// An override and a backoff both give a policy other meters. Those share their counters with the
// written ones, as the limits of two tiers do, so usage carries over.

const (
	// pacerPeriod names the counter of a pacer, and lets its rate be a small fraction of one a second.
	pacerPeriod = 1000*time.Hour + time.Millisecond
	// pacerBurst is the time whose worth a pacer lets through at once.
	pacerBurst = 100 * time.Millisecond
)

// scale saturates, and never takes a positive quota to nothing.
func scale(n int64, factor float64) int64 {
	if x := math.Round(float64(n) * factor); x < math.MaxInt64 {
		return max(int64(x), min(n, 1))
	}
	return math.MaxInt64
}

// times gives m with its quota and its rate multiplied. A factor of 0 means 1.
func (m *Meter) times(factor float64) *Meter {
	if factor == 0 {
		return m
	}
	t := &Meter{Limit: m.Limit, zone: m.zone, IsBilled: m.IsBilled, Place: m.Place, Unraised: m.Unraised}
	switch n := scale(m.N-m.Withheld, factor); {
	case m.IsBilled && n <= m.N:
		t.Withheld = m.N - n
	case m.IsBilled:
		t.N, t.Unraised = n, &m.Limit
	case m.Kind == Concurrent:
		t.N = min(n, MaxSlots)
	default:
		t.N, t.Burst = n, scale(m.Burst, factor)
	}
	return t
}

// derive gives a copy of p in which each meter has been changed.
func (p *Policy) derive(change func(*Meter) *Meter) *Policy {
	q := &Policy{PolicySpec: p.PolicySpec, NameHash: p.NameHash, NeedsWall: p.NeedsWall, HasSlots: p.HasSlots}
	for i, m := range p.Meters {
		if q.Meters = append(q.Meters, change(m)); m.IsBilled {
			q.Billed = q.Meters[i]
		}
	}
	return q
}

// Period is the limit's Per, or the usual length of its calendar window.
func (l *Limit) Period() time.Duration { return max(l.Per, l.Nominal()) }

// isRate tells a rate from a cap on slots, and from a quota for a day or longer. To lower such a quota would
// stop a key that has used most of it, and slow no other.
func (l *Limit) isRate() bool {
	return l.N > 0 && (l.IsBucket() || l.Kind != Concurrent && l.Period() < day)
}

// Paces gives the rates that say how fast a key may go: the one with the shortest period among those
// that count cost, and likewise among those that count calls.
func (p *Policy) Paces() (paces []*Meter) {
	for _, m := range p.Meters {
		switch i := slices.IndexFunc(paces, func(o *Meter) bool { return o.PerCall == m.PerCall }); {
		case !m.isRate():
		case i < 0:
			paces = append(paces, m)
		case m.Period() < paces[i].Period():
			paces[i] = m
		}
	}
	return paces
}

// Slowdown is a policy's meters while a key backs off.
type Slowdown struct {
	Meters []*Meter // one for each limit
	// Pacers are token buckets that spread the rates of Paces evenly over their periods.
	Pacers        []*Meter
	rate, sliding float64
}

// Slowed gives p's meters with a part of their rates, which for sliding windows is given apart. It remembers
// the last, since a rate lasts for many decisions.
func (p *Policy) Slowed(rate, sliding float64) *Slowdown {
	if last := p.slowed.Load(); last != nil && last.rate == rate && last.sliding == sliding {
		return last
	}
	s := &Slowdown{Meters: slices.Clone(p.Meters), rate: rate, sliding: sliding}
	for i, m := range p.Meters {
		switch {
		case !m.isRate():
			continue
		case m.Kind == Sliding:
			s.Meters[i] = m.times(sliding)
		default:
			s.Meters[i] = m.times(rate)
		}
		s.Meters[i].Full = m.Quota()
	}
	for _, m := range p.Paces() {
		in := func(d time.Duration) int64 { return scale(m.N-m.Withheld, rate*float64(d)/float64(m.Period())) }
		pace := Limit{Kind: Token, PerCall: m.PerCall, N: in(pacerPeriod), Per: pacerPeriod, Burst: in(pacerBurst)}
		if !p.Counts(&pace) {
			s.Pacers = append(s.Pacers, &Meter{Limit: pace, Place: m.Place, IsPacer: true, Full: math.MaxInt64})
		}
	}
	p.slowed.Store(s)
	return s
}
