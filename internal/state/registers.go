package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

// Register is the latest change of one kind. The zero value is no change.
type Register struct {
	Stamp Stamp
	Keep  time.Duration // the instant after which no copy that it overrules can matter
}

// Merge keeps the later stamp, for as long as either was needed.
func (r *Register) Merge(theirs Register) {
	if r.Stamp == 0 {
		*r = theirs
	} else if theirs.Stamp != 0 {
		*r = Register{max(r.Stamp, theirs.Stamp), max(r.Keep, theirs.Keep)}
	}
}

// Registers are what has been done to a key, besides using it.
type Registers struct {
	Reset, Unlocked, Unpaused Register
	Holds                     []Hold
	// Timed lies over Plan while it lasts, unless Plan was set later.
	Plan, Timed Plan
	Account     *Account  // nil unless it has credits or bills
	Backoff     *Backoff  // nil unless it has backed off of late
	Override    *Override // nil for every key that a user can name
}

// Plan is limits that a key has as its own.
type Plan struct {
	Register
	Limits *spec.Policy // nil once they have been cleared
	Ends   int64        // a wall time, or the largest for never
}

// HoldKind says why a key is held back. The numbers are stored.
type HoldKind uint8

// The kinds of Hold.
const (
	Ban     HoldKind = iota + 1 // a lock by hand
	Penalty                     // offences, and the lock that they earned
	Trial                       // a Penalty under a dry run, which only a dry run heeds
	Pause
)

// Hold is one lock or pause. A key may have several of a kind, since a later one must not
// shorten an earlier, and an unlock between them must still end the earlier.
type Hold struct {
	Kind     HoldKind
	Stamp    Stamp
	Until    time.Duration
	Forgiven time.Duration // when it is forgotten, never before Until
	Offences int32
}

// MaxHolds bounds a key's holds of one kind.
const MaxHolds = 8

// Register gives the key's registers, to be changed.
func (s *State) Register() *Registers {
	if s.Registers == nil {
		s.Registers = &Registers{}
	}
	return s.Registers
}

// Latest is the stamp of the latest change to a register.
func (s *State) Latest() (stamp Stamp) {
	for i := range s.Counters {
		stamp = max(stamp, s.Counters[i].Set.Stamp)
	}
	if r := s.Registers; r != nil {
		stamp = max(stamp, r.Reset.Stamp, r.Unlocked.Stamp, r.Unpaused.Stamp, r.Plan.Stamp, r.Timed.Stamp)
		for _, h := range r.Holds {
			stamp = max(stamp, h.Stamp)
		}
		if r.Backoff != nil {
			stamp = max(stamp, r.Backoff.Stamp)
		}
		if r.Override != nil {
			stamp = max(stamp, r.Override.Stamp)
		}
	}
	return stamp
}

// covers reports whether h leaves nothing for another hold to add.
func (h Hold) covers(o Hold) bool {
	return h.Kind == o.Kind && h.Stamp >= o.Stamp && h.Until >= o.Until && h.Forgiven >= o.Forgiven && h.Offences >= o.Offences
}

// Hold adds a hold, unless it has been lifted or another covers it.
func (r *Registers) Hold(h Hold) {
	known := func(o Hold) bool {
		// Each move between members makes a hold's instants a little later.
		return o.covers(h) || o.Kind == h.Kind && o.Stamp == h.Stamp && h.Until-time.Minute < o.Until
	}
	if r.lifted(h) || slices.ContainsFunc(r.Holds, known) {
		return
	}
	r.Holds = append(slices.DeleteFunc(r.Holds, h.covers), h)
	slices.SortFunc(r.Holds, func(a, b Hold) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.Until, a.Until), cmp.Compare(b.Stamp, a.Stamp))
	})
	// At the bound, the one that ends soonest goes.
	if last := slices.IndexFunc(r.Holds, func(o Hold) bool { return o.Kind == h.Kind }) + MaxHolds; last < len(r.Holds) && r.Holds[last].Kind == h.Kind {
		r.Holds = slices.Delete(r.Holds, last, last+1)
	}
}

func (r *Registers) lifted(h Hold) bool {
	by := r.Unlocked
	if h.Kind == Pause {
		by = r.Unpaused
	}
	return h.Stamp <= max(by.Stamp, r.Reset.Stamp)
}

// Lift drops the holds that an unlock, an unpause or a reset has ended, and a backoff that a reset has.
func (r *Registers) Lift() {
	if r.Holds = slices.DeleteFunc(r.Holds, r.lifted); r.Backoff != nil && r.Backoff.Stamp <= r.Reset.Stamp {
		r.Backoff = nil
	}
}

// Merge keeps the later plan.
func (p *Plan) Merge(theirs Plan) {
	if cmp.Or(cmp.Compare(theirs.Stamp, p.Stamp), compareLimits(theirs.Limits, p.Limits)) > 0 {
		p.Limits, p.Ends = theirs.Limits, theirs.Ends
	}
	p.Register.Merge(theirs.Register)
}

// compareLimits only breaks a tie of stamps, the same way on every member.
func compareLimits(a, b *spec.Policy) int {
	if a == b {
		return 0
	}
	return slices.Compare(appendPlanLimits(nil, a), appendPlanLimits(nil, b))
}

func (r *Registers) merge(theirs *Registers) {
	r.Reset.Merge(theirs.Reset)
	r.Unlocked.Merge(theirs.Unlocked)
	r.Unpaused.Merge(theirs.Unpaused)
	r.Plan.Merge(theirs.Plan)
	r.Timed.Merge(theirs.Timed)
	r.mergeBackoff(theirs.Backoff)
	r.MergeOverride(theirs.Override)
	if theirs.Account != nil {
		if r.Account == nil {
			r.Account = &Account{}
		}
		r.Account.merge(theirs.Account)
	}
	r.Lift()
	for _, h := range theirs.Holds {
		r.Hold(h)
	}
}
