package rule

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// A register that takes something away is a tombstone: it is kept so that an older copy cannot
// bring that back. It lasts as long as what it took, and as what the policy could have left
// elsewhere, within these bounds.
const (
	day               = 24 * time.Hour
	minUsageTombstone = day // Reset and SetUsed, which a service may call for every user
	minTombstone      = 31 * day
	maxTombstone      = 732 * day
)

func tombstone(stamp state.Stamp, lasts time.Duration, now state.Now) state.Register {
	return state.Register{Stamp: stamp, Keep: now.After(min(lasts, maxTombstone))}
}

// stampByHand dates a change from when its caller made it, not from when it arrives. A call that was
// held up on its way, and has been repeated elsewhere, then cannot undo the changes that followed it.
func stampByHand(s *state.State, issued int64, now state.Now) state.Stamp {
	stamp := state.StampAfter(s.Latest(), min(issued, now.Wall))
	if now.Alone {
		stamp = now.Stamp // since no earlier tombstone is kept to follow
	} else if now.AsIssued {
		stamp = state.StampAfter(0, issued)
	}
	s.Clock = max(s.Clock, stamp+state.StampStep-1)
	return stamp
}

// reach is how long a full quota of l, charged now, can matter.
func reach(l *spec.Limit) time.Duration {
	switch {
	case l.Kind == spec.Calendar:
		return 2 * l.Longest()
	case l.Kind == spec.Token && l.N > 0:
		return level{whole: l.Burst}.drainTime(l.N, l.Per)
	}
	return l.Per
}

// penaltyReach is how long an offence that is made now can matter.
func penaltyReach(p spec.Penalty) time.Duration {
	switch {
	case p.Lock == 0:
		return 0
	case p.Factor > 1 && p.Max == 0:
		return max(spec.Plus(p.Lock, p.Forgive), minTombstone)
	}
	return spec.Plus(max(p.Lock, p.Max), p.Forgive)
}

// Reset forgets the key's usage, grants, pause, backoff, lock and offences. Its own limits and its credits
// stay, and so do the windows that have ended, which may not have been billed yet.
func Reset(s *state.State, p *spec.Policy, issued int64, now state.Now) {
	h := HoldsOf(s, p, now)
	lasts := max(h.remembered, h.PausedFor, penaltyReach(p.Penalty), minUsageTombstone)
	for _, m := range slices.Concat(LimitsOf(s, p, now).Charged, p.Meters) {
		lasts = max(lasts, reach(&m.Limit))
	}
	stamp := stampByHand(s, issued, now)
	for i := range s.Counters {
		c := &s.Counters[i]
		if lasts = max(lasts, counterLasts(c, now)); stamp >= s.ErasedThrough(c) {
			c.EraseSeen(stamp, now.Wall)
		}
	}
	reset := tombstone(stamp, lasts, now)
	s.Register().Reset.Merge(reset)
	s.Registers.Lift()
}

// SetUsed sets the usage of one of the limits in force. An open window keeps its end.
func SetUsed(s *state.State, p *spec.Policy, l *spec.Limit, used, issued int64, now state.Now) error {
	m, err := meterOf(s, p, l, now)
	switch {
	case err != nil:
		return err
	case m.Kind == spec.Concurrent:
		return spec.Invalid("limit", "%q counts slots, which only their holders take and release", l)
	case m.N == 0 && m.Kind != spec.Fixed && m.Kind != spec.Calendar:
		if used > 0 {
			return spec.Invalid("limit", "%q admits nothing, and has no usage to set", l)
		}
		return nil
	}
	if err := makeRoom(s, []*spec.Meter{m}, now); err != nil {
		return err
	}
	stamp, c := stampByHand(s, issued, now), s.Open(&m.Limit, false)
	if stamp <= s.ErasedThrough(c) {
		return nil
	}
	// Every writer that makes this call writes the same cell, so it counts once.
	cell := state.Cell{Window: stamp + state.MaxWindows, Writer: state.ByHand, Seq: stamp + state.MaxWindows, Units: used, At: opening(m, now.Wall, now)}
	for _, beside := range []*state.Counter{s.Find(l, true), c} {
		if w, open := openWindow(beside, l, now); open && (m.Kind == spec.Fixed || m.Kind == spec.Calendar) {
			cell.At = w.At
		}
	}
	if isPeriod := m.Kind == spec.Calendar && readyBill(s, p, c, m, 0, newTerms, now); isPeriod || m.Kind == spec.Calendar && p.Durable {
		keepToBill(&cell, m, isPeriod)
	}
	c.Set.Merge(tombstone(stamp, max(counterLasts(c, now), reach(&m.Limit), minUsageTombstone), now))
	c.EraseSeen(stamp, now.Wall)
	if c.Limit = &m.Limit; used > 0 {
		c.Put(cell)
	}
	return nil
}
