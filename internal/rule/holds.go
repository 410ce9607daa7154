package rule

import (
	"math"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// Holds is what keeps a key back, besides its limits.
type Holds struct {
	LockedFor, PausedFor time.Duration
	BannedFor            time.Duration // what is left of its locks by hand
	LockedByHand         bool
	Offences             int
	remembered           time.Duration // how long before no lock or offence is
}

// HoldsOf reads a key's locks and pauses. What it earned in a dry run counts only in a dry run.
func HoldsOf(s *state.State, p *spec.Policy, now state.Now) (h Holds) {
	if s.Registers == nil {
		return h
	}
	for _, hold := range s.Registers.Holds {
		switch left := now.Until(hold.Until); {
		case hold.Forgiven <= now.Mono || hold.Kind == state.Trial && !p.DryRun:
		case hold.Kind == state.Pause:
			h.PausedFor = max(h.PausedFor, left)
		default:
			if h.LockedFor = max(h.LockedFor, left); hold.Kind == state.Ban && left > 0 {
				h.BannedFor, h.LockedByHand = max(h.BannedFor, left), true
			}
			h.Offences, h.remembered = max(h.Offences, int(hold.Offences)), max(h.remembered, now.Until(hold.Forgiven))
		}
	}
	return h
}

// lockFor is the lock that a key's nth offence earns, if any.
func lockFor(p spec.Penalty, n int) time.Duration {
	if n%(p.Grace+1) != 0 {
		return 0
	}
	d := p.Lock
	if earlier := n/(p.Grace+1) - 1; earlier > 0 && p.Factor > 1 {
		d = spec.Forever
		if grown := math.Round(float64(p.Lock) * math.Pow(p.Factor, float64(earlier))); grown < float64(spec.Forever) {
			d = time.Duration(grown)
		}
	}
	if p.Max > 0 {
		return min(d, p.Max)
	}
	return d
}

// offend notes a denial of an unlocked key, and returns the lock that it earns.
func offend(s *state.State, p *spec.Policy, earlier int, now state.Now) time.Duration {
	h := state.Hold{Kind: state.Penalty, Stamp: now.Stamp, Offences: int32(min(earlier, math.MaxInt32-1) + 1)}
	if p.DryRun {
		h.Kind = state.Trial
	}
	lock := lockFor(p.Penalty, int(h.Offences))
	h.Until = now.After(lock)
	h.Forgiven = spec.Plus(h.Until, p.Penalty.Forgive)
	s.Register().Hold(h)
	return lock
}

// Lock refuses the key for d, unless it is locked for longer already. Its offences are not
// forgiven while it is locked.
func Lock(s *state.State, p *spec.Policy, d time.Duration, issued int64, now state.Now) {
	h := state.Hold{Kind: state.Ban, Stamp: stampByHand(s, issued, now), Until: now.After(d), Forgiven: now.After(d)}
	if h.Offences = int32(HoldsOf(s, &spec.Policy{}, now).Offences); h.Offences > 0 {
		h.Forgiven = spec.Plus(h.Until, p.Penalty.Forgive)
	}
	s.Register().Hold(h)
}

// Unlock forgets the key's locks and offences. Usage stays.
func Unlock(s *state.State, p *spec.Policy, issued int64, now state.Now) {
	lifted := tombstone(stampByHand(s, issued, now), max(HoldsOf(s, p, now).remembered, minTombstone), now)
	s.Register().Unlocked.Merge(lifted)
	s.Registers.Lift()
}

// Pause admits nothing for d, unless the key is paused for longer already.
func Pause(s *state.State, d time.Duration, issued int64, now state.Now) {
	stamp := stampByHand(s, issued, now)
	s.Register().Hold(state.Hold{Kind: state.Pause, Stamp: stamp, Until: now.After(d), Forgiven: now.After(d)})
	growAfter(s, HoldsOf(s, &spec.Policy{}, now).PausedFor, now)
}

// Unpause ends the key's pause.
func Unpause(s *state.State, p *spec.Policy, issued int64, now state.Now) {
	lifted := tombstone(stampByHand(s, issued, now), max(HoldsOf(s, p, now).PausedFor, minTombstone), now)
	s.Register().Unpaused.Merge(lifted)
	s.Registers.Lift()
	growAfter(s, HoldsOf(s, p, now).PausedFor, now)
}
