package rule

import (
	"math"
	"slices"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// A call with an id, a Settle, a Release and a give-back all do the same: they say something in
// the charge's record, and then post the difference between what is stated and what is applied.
// So does a merge. Two writers that both made a call therefore end with one charge.

const (
	maxRounds = 20
	// maxOverruns is how many parts a charge has before further overruns are booked with the last.
	maxOverruns = 16
)

// ErrIDReused refuses an id that comes again with another cost.
var ErrIDReused = spec.Invalid("id", "it was used before with another cost")

var errTooManyRounds = spec.Invalid("id", "it has given back what it took %d times: use a new one", maxRounds)

// DecideOnce is Decide for a call with an id, whose record is ch, which may be empty. A repeat gets
// the admission that the id has had, as an attempt of its own. It reports whether ch has changed.
func DecideOnce(s *state.State, p *spec.Policy, ch *state.Charge, ask *Ask, number, attempt uint64, now state.Now, v *Verdict) (bool, error) {
	known, afresh := len(ch.Attempts) > 0, *ask
	// A record that began from an admission of slots alone has no estimate.
	if ch.Estimate != 0 && ch.Estimate != ask.Cost {
		return false, ErrIDReused
	}
	cost, latest := stated(ch)
	if i := slices.IndexFunc(ch.Parts, func(p state.Part) bool { return p.Round == latest }); cost > 0 && i >= 0 {
		if ch.Parts[i].Slots {
			held, _ := slotsOfRound(ch, latest)
			afresh.slotsOnly = !held
		}
		if !afresh.slotsOnly {
			return repeat(s, p, ch, &ch.Parts[i], attempt, now, v), nil
		}
	}
	var next uint32
	for _, a := range ch.Attempts {
		next = max(next, a.Round+1)
	}
	if next >= maxRounds {
		return false, errTooManyRounds
	}
	if err := Decide(s, p, &afresh, now, v); err != nil || v.Reason != OK {
		return false, err
	}
	if !known {
		ch.Opened = now.Wall
	}
	ch.Estimate = ask.Cost
	a := &v.Admission
	if a.Number, a.Attempt, a.Opened = number, attempt, ch.Opened; ask.Cost == 0 {
		return false, nil
	}
	a.Round = next
	began := nextStamp(ch, now)
	Adopt(ch, a).Began = began
	return true, nil
}

func repeat(s *state.State, p *spec.Policy, ch *state.Charge, part *state.Part, attempt uint64, now state.Now, v *Verdict) (changed bool) {
	limits, before := LimitsOf(s, p, now), len(ch.Attempts)
	if before >= ownAttempts {
		attempt = uint64(part.Round) + 1
	}
	*v = Verdict{Meter: NoMeter, Own: limits.Own != nil}
	v.Admission = state.Admission{Receipt: part.Receipt, Opened: ch.Opened, Attempt: attempt, Round: part.Round}
	describe(s, limits.InForce(), now, v)
	began := nextStamp(ch, now)
	a := ch.Attempt(attempt, part.Round)
	if changed = len(ch.Attempts) > before; changed {
		a.Began = began
	}
	return changed
}

// SettledAt is the stamp of the Settle that an admission's next must follow, or 0.
func SettledAt(ch *state.Charge, a *state.Admission) state.Stamp {
	if isShared(a) {
		return 0
	}
	return attemptOf(ch, a).Settled
}

// Settle states an admission's true cost, as its caller did at a wall time. An overrun is charged now,
// even past the quota, but a billed limit's goes to the window of the admission. A refund goes only
// to the windows that were charged.
func Settle(s *state.State, p *spec.Policy, ch *state.Charge, a *state.Admission, cost, issued int64, now state.Now) error {
	attempt := Adopt(ch, a)
	attempt.SettleTaken = correctionStamp(ch, a, now)
	if isShared(a) {
		cost = max(cost, attempt.Cost)
	}
	attempt.Settled, attempt.Cost = state.StampAfter(attempt.Settled, issued), cost
	owed := balance(s, p, ch, now)
	if owed <= 0 {
		return nil
	}
	meters := LimitsOf(s, p, now).Charged
	if err := makeRoom(s, meters, now); err != nil {
		return err
	}
	r := state.Receipt{Writer: now.Writer, Stamp: now.Stamp, Wall: a.Wall, Cost: owed}
	post(s, p, meters, &r, 0, sameTerms, now)
	if r.Backlog > 0 {
		r.Wall = now.Wall // from which the bucket drains
	}
	// A stream's cost grows in many steps, which mostly fall in one window.
	if last := &ch.Parts[lastCharged(ch)]; len(ch.Parts) >= maxOverruns || r.Backlog == 0 && last.Windows == r.Windows {
		last.Adjust(now.Writer, owed, 0)
	} else {
		ch.Part(&r, a.Round)
	}
	return nil
}

// lastCharged is the index of the last part that went to a window, if any did. What was booked with
// another, such as one of slots alone, would be in the record and in no cell.
func lastCharged(ch *state.Charge) int {
	for i := len(ch.Parts) - 1; i >= 0; i-- {
		if ch.Parts[i].Windows.Len() > 0 {
			return i
		}
	}
	return len(ch.Parts) - 1
}

// Release frees the slots of an admission that has an id, and those that its repeats share.
func Release(s *state.State, p *spec.Policy, ch *state.Charge, a *state.Admission, now state.Now) {
	attempt := Adopt(ch, a)
	attempt.Released, attempt.ReleaseTaken = true, correctionStamp(ch, a, now)
	Repair(s, p, ch, now)
}

// Withdraw undoes an admission that nobody will use. What its id was charged stays while any other
// attempt has it. With allTries, the attempts that the same call made when it was sent again go too.
func Withdraw(s *state.State, p *spec.Policy, ch *state.Charge, a *state.Admission, allTries bool, now state.Now) {
	Adopt(ch, a)
	for i := range ch.Attempts {
		other := &ch.Attempts[i]
		if !isShared(a) && (other.ID == a.Attempt || allTries && ofOneCall(other.ID, a.Attempt)) {
			other.Withdrawn = true
		}
	}
	Repair(s, p, ch, now)
}

// NeedsRepair reports whether Repair could have anything to do, as it may after a merge.
func NeedsRepair(ch *state.Charge) bool {
	cost, _ := stated(ch)
	for i := range ch.Parts {
		p := &ch.Parts[i]
		if p.Slots {
			if held, freed := slotsOfRound(ch, p.Round); i > 0 || held && freed {
				return true
			}
		}
		if ch.Estimate < 0 && p.Applied() != refundDue(ch, p) || ch.Estimate >= 0 && p.Applied() < 0 || p.Calls() != callsDue(ch, i) {
			return true
		}
		cost -= p.Applied()
	}
	return ch.Estimate >= 0 && cost != 0
}

// refundDue is what a part of a refund by hand should come to: only the first writer's counts.
func refundDue(ch *state.Charge, p *state.Part) int64 {
	if p.Writer == ch.Parts[0].Writer && p.Stamp == ch.Parts[0].Stamp {
		return p.Cost
	}
	return 0
}

// callsDue is what the ith part should come to in the limits that count calls. A round is one call, whatever
// it is settled at, for as long as somebody has a part in it.
func callsDue(ch *state.Charge, i int) int64 {
	p := &ch.Parts[i]
	if p.Call && isLive(ch, p.Round) && !slices.ContainsFunc(ch.Parts[:i], func(o state.Part) bool { return o.Call && o.Round == p.Round }) {
		return 1
	}
	return 0
}

// Repair makes what is applied equal what is stated, in the windows that were charged. Without a
// policy, it adjusts none in advance.
func Repair(s *state.State, p *spec.Policy, ch *state.Charge, now state.Now) {
	if ch.Estimate < 0 {
		for i := range ch.Parts {
			adjustPart(s, nil, &ch.Parts[i], refundDue(ch, &ch.Parts[i])-ch.Parts[i].Applied(), now)
		}
		return
	}
	// What is still owed was refunded twice.
	owed := balance(s, p, ch, now)
	for i, last := 0, lastCharged(ch); i <= last && owed > 0; i++ {
		part, units := &ch.Parts[i], owed
		if i < last {
			units = min(owed, max(part.Cost-part.Applied(), 0))
		}
		adjustPart(s, p, part, units, now)
		owed -= units
	}
}

// balance frees the slots that nobody has, and refunds what is applied beyond what is stated,
// newest first. It gives what is stated beyond what is applied.
func balance(s *state.State, p *spec.Policy, ch *state.Charge, now state.Now) (owed int64) {
	owed, _ = stated(ch)
	for i := range ch.Parts {
		part := &ch.Parts[i]
		if part.Writer != now.Writer && len(part.Adjustments) == 0 {
			// Its windows must be wherever the record goes, since a repair has no policy to open them by.
			adjust(s, p, &part.Receipt, correction{cost: part.Cost}, now)
		}
		if calls := callsDue(ch, i) - part.Calls(); calls != 0 {
			adjust(s, p, &part.Receipt, correction{calls: calls, cost: part.Cost}, now)
			part.Adjust(now.Writer, 0, calls)
		}
		adjustPart(s, p, part, max(-part.Applied(), 0), now)
		owed = spec.Plus(owed, -part.Applied())
	}
	balanceSlots(s, p, ch, now)
	for i := len(ch.Parts) - 1; i >= 0 && owed < 0; i-- {
		units := min(-owed, ch.Parts[i].Applied())
		adjustPart(s, p, &ch.Parts[i], -units, now)
		owed += units
	}
	return owed
}

// balanceSlots leaves each round that somebody still has with one set of slots, and the rest with none.
// One side of a split may have given back the slots that the other went on to share. They are taken again.
func balanceSlots(s *state.State, p *spec.Policy, ch *state.Charge, now state.Now) {
	var lacking []state.Part
	for i := range ch.Parts {
		part := &ch.Parts[i]
		if !part.Slots {
			continue
		}
		kept := func(o state.Part) bool { return o.Slots && o.Round == part.Round && !wereFreed(s, &o.Receipt, now) }
		first := slices.IndexFunc(ch.Parts[:i], func(o state.Part) bool { return kept(o) && !haveEnded(s, &o.Receipt, now) })
		switch held, freed := slotsOfRound(ch, part.Round); {
		case !held:
			FreeSlots(s, p, &part.Receipt, now)
		case first >= 0:
			passRenewals(s, &part.Receipt, &ch.Parts[first].Receipt, now)
			FreeSlots(s, p, &part.Receipt, now)
		case freed && !slices.ContainsFunc(ch.Parts, kept):
			lacking = append(slices.DeleteFunc(lacking, func(o state.Part) bool { return o.Round == part.Round }), *part)
		}
	}
	for _, part := range lacking {
		if ch.Estimate > 0 && len(ch.Parts) < state.MaxParts {
			r := retakeSlots(s, &part.Receipt, ch.Estimate, now)
			ch.Part(&r, part.Round)
			now.Stamp = r.Stamp
		}
	}
}

func adjustPart(s *state.State, p *spec.Policy, part *state.Part, units int64, now state.Now) {
	if units == 0 {
		return
	}
	cost := part.Applied()
	if units > 0 {
		cost = max(part.Cost, -part.Cost, units)
	}
	adjust(s, p, &part.Receipt, correction{units: units, cost: cost}, now)
	part.Adjust(now.Writer, units, 0)
}

// isRepeat begins the record of a change by hand, or reports that it has been made.
func isRepeat(ch *state.Charge, amount int64, now state.Now) (bool, error) {
	if len(ch.Attempts) == 0 {
		ch.Opened, ch.Estimate = now.Wall, amount
		ch.Attempt(0, 0)
		return false, nil
	}
	if ch.Estimate != amount {
		return true, ErrIDReused
	}
	return true, nil
}

// Note records that a change to a register has been made, unless it reports that it had been.
func Note(ch *state.Charge, now state.Now) (repeated bool) {
	repeated, _ = isRepeat(ch, 0, now)
	return repeated
}

// Charge records a cost that is already spent, whatever the quota and any lock say. It counts as
// one call. A negative one is a refund, down to zero, of no calls. Slots stay as they are.
func Charge(s *state.State, p *spec.Policy, ch *state.Charge, cost int64, now state.Now) error {
	if repeated, err := isRepeat(ch, max(cost, -math.MaxInt64), now); repeated || cost == 0 {
		return err
	}
	meters := LimitsOf(s, p, now).Charged
	if cost < 0 {
		fixDrafts(s, now)
		for _, m := range meters {
			if c := s.Find(&m.Limit, false); c != nil && m.Kind != spec.Concurrent && !m.PerCall {
				lower(c, &m.Limit, ch, -ch.Estimate, now)
			}
		}
		return nil
	}
	if err := makeRoom(s, meters, now); err != nil {
		return err
	}
	r := state.Receipt{Writer: now.Writer, Stamp: now.Stamp, Wall: now.Wall, Cost: cost}
	post(s, p, meters, &r, 0, newTerms, now)
	ch.Part(&r, 0)
	return nil
}

// Grant adds extra to the quota of one of the limits in force, until its window ends, and a bill draws
// on it as on a credit that expires then. A fixed window that is not open opens now.
func Grant(s *state.State, p *spec.Policy, ch *state.Charge, l *spec.Limit, extra int64, now state.Now) error {
	m, err := meterOf(s, p, l, now)
	switch {
	case err != nil:
		return err
	case m.Kind != spec.Fixed && m.Kind != spec.Calendar:
		return spec.Invalid("limit", "%q has no window to add to: only a calendar or a fixed window has", l)
	case len(s.Counters) >= 2*spec.MaxCounters && s.Find(l, true) == nil:
		return errTooManyCounters
	}
	if repeated, err := isRepeat(ch, extra, now); repeated || extra == 0 {
		return err
	}
	if m.IsBilled {
		fixBills(s, now)
	}
	r := state.Receipt{Writer: now.Writer, Stamp: now.Stamp, Wall: now.Wall, Cost: extra, Grants: true}
	grants := s.Open(&m.Limit, true)
	r.Windows.Set(0, chargeWindow(grants, s.Find(l, false), m, now.Stamp, extra, now).Window)
	ch.Part(&r, 0)
	return nil
}
