package rule

import (
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// Reason says why a request passed or not. The numbers travel between members.
type Reason uint8

// The reasons.
const (
	OK Reason = iota
	Limited
	Locked
	TooCostly
	Unreachable
)

// Ask is one request to use a key.
type Ask struct {
	Cost       int64  // 0 asks whether 1 would pass
	Name       uint64 // is the same in each try of one call, but for NextTry, if that has an id or takes slots
	Lease      int64  // further units wanted, to spend elsewhere
	Ahead      int64  // the units of those in line that must be served first
	AheadCalls int64  // how many they are
	// Overdraft is how far it may run ahead of a backoff's pacers, in cost, and OverdraftCalls in calls.
	Overdraft, OverdraftCalls int64
	// Late is how long ago a waiter's turn came. Buckets date the charge from then, or
	// a timer's lateness would be added to every gap and lower their rate.
	Late time.Duration

	Behind    bool // others are waiting in line, so it cannot pass now
	NoOffence bool // a denial does not count towards the penalty
	Force     bool // it is admitted unless the key is locked by hand
	slotsOnly bool // the other limits have been paid already
}

// aheadIn is the least that those in line will take of a limit. One cost may pass in a lowered window that is too small for it.
func (a *Ask) aheadIn(m *spec.Meter) int64 {
	if m.PerCall || m.Full > 0 && !m.IsBucket() && a.Ahead/max(a.AheadCalls, 1) > m.Quota() {
		return a.AheadCalls
	}
	return a.Ahead
}

func (a *Ask) overdraftIn(m *spec.Meter) int64 {
	if m.PerCall {
		return a.OverdraftCalls
	}
	return a.Overdraft
}

// Verdict is the answer to an Ask.
type Verdict struct {
	Reason  Reason
	Changed bool // the state is not as it was
	Own     bool // the key's own limits were in force, so Meter is one of them
	Meter   int  // the limit that Usage describes, or NoMeter
	Usage   Usage

	RetryAfter time.Duration
	Soonest    time.Duration // as RetryAfter, if every slot were released now
	RepeatsFor time.Duration // for this long, asking again gives this denial and changes nothing
	Imposed    time.Duration // the lock that this call began
	// Backdated is how long ago a bucket dated a Late charge. The state must be pruned as of then,
	// or a charge that has drained since would be forgotten, and the next waiter be given the same time.
	Backdated time.Duration

	Admission state.Admission
	Leased    int64 // units charged beyond the cost
	LeasedFor time.Duration
}

// NoMeter is a Verdict's Meter when no limit has figures to give.
const NoMeter = -1

// Decide answers an Ask, and charges it to every limit in force or to none.
func Decide(s *state.State, p *spec.Policy, ask *Ask, now state.Now, v *Verdict) error {
	limits := LimitsOf(s, p, now)
	*v = Verdict{Meter: NoMeter, Own: limits.Own != nil}
	meters, cost := limits.InForce(), max(ask.Cost, 1)
	weigh(s, meters, ask, false, now, v)
	overLimit := v.Reason == Limited
	if ask.Behind && v.Reason != TooCostly && len(meters) > 0 {
		weigh(s, meters, ask, true, now, v)
		v.Reason = Limited
	}
	h := HoldsOf(s, p, now)
	if ask.Force || p.Off {
		*v, h = Verdict{Meter: NoMeter, Own: v.Own}, Holds{LockedFor: h.BannedFor}
	}
	switch {
	case h.LockedFor > 0:
		v.Reason, v.RetryAfter, v.RepeatsFor = Locked, max(v.RetryAfter, h.LockedFor, h.PausedFor), h.LockedFor
	case h.PausedFor > 0 && v.Reason != TooCostly:
		v.Reason, v.RetryAfter, v.Soonest = Limited, max(v.RetryAfter, h.PausedFor), max(v.Soonest, h.PausedFor)
		if !ask.Behind {
			v.RepeatsFor = h.PausedFor
		}
	case v.Reason == OK:
		if err := admit(s, p, limits.Charged, ask, now, v); err != nil {
			return err
		}
	case overLimit && p.Penalty.Lock > 0 && ask.Cost > 0 && !limits.onlySlowed(s, ask, now):
		// Even a denial that is no offence must not be repeated: the next to ask may be offending.
		if !ask.NoOffence {
			v.Imposed = offend(s, p, h.Offences, now)
			v.RetryAfter, v.Changed = max(v.RetryAfter, v.Imposed), true
		}
	case !ask.Behind && v.Soonest == v.RetryAfter && !isForSale(s, p, meters[v.Meter]):
		v.RepeatsFor = v.RetryAfter
	}
	if describe(s, meters, now, v); v.Own {
		limits.endOwn(s, p, cost, now, v)
	}
	if v.Reason != OK && RateOf(s, now) < 1 {
		limits.endBackoff(s, p, ask, now, v)
	}
	return nil
}

// weigh finds the limit that keeps a cost waiting longest, if any does. With inLine, those ahead are served first.
func weigh(s *state.State, meters []*spec.Meter, ask *Ask, inLine bool, now state.Now, v *Verdict) {
	for i, m := range meters {
		if ask.slotsOnly && m.Kind != spec.Concurrent {
			continue
		}
		var ahead int64
		if inLine {
			ahead = ask.aheadIn(m)
		}
		if m.IsPacer {
			ahead -= ask.overdraftIn(m)
		}
		wait, possible := wait(s, m, ahead, m.Room(max(ask.Cost, 1)), now)
		if !possible {
			v.Reason, v.Meter, v.RetryAfter, v.Soonest = TooCostly, i, spec.Forever, spec.Forever
			return
		}
		if wait > v.RetryAfter {
			v.Reason, v.Meter, v.RetryAfter = Limited, i, wait
		}
		if m.Kind != spec.Concurrent {
			v.Soonest = max(v.Soonest, wait)
		}
	}
}

// wait is how long before a positive cost fits, if a line of ahead units is served first. It
// reports false for a cost that never will.
func wait(s *state.State, m *spec.Meter, ahead, cost int64, now state.Now) (time.Duration, bool) {
	switch c := s.Find(&m.Limit, false); {
	case m.Kind == spec.Fixed || m.Kind == spec.Calendar:
		return waitWindow(s, c, m, ahead, cost, now)
	case cost > m.Quota():
		return 0, false
	case m.IsBucket():
		return waitBucket(c, &m.Limit, ahead, cost, now.Mono), true
	default:
		return waitBatches(c, m, spec.Plus(ahead, cost), now), true
	}
}

func admit(s *state.State, p *spec.Policy, meters []*spec.Meter, ask *Ask, now state.Now, v *Verdict) error {
	r := &v.Admission.Receipt
	if r.Writer, r.Stamp, r.Wall = now.Writer, now.Stamp, now.Wall; ask.Cost == 0 {
		return nil
	}
	if err := makeRoom(s, meters, now); err != nil {
		return err
	}
	if ask.Lease > 0 {
		v.Leased = min(ask.Lease, spare(s, meters, ask.Cost, now))
	}
	if !ask.slotsOnly {
		r.Cost = ask.Cost + v.Leased
		v.Backdated = post(s, p, meters, r, ask.Late, newTerms, now)
	}
	for _, m := range meters {
		if m.Kind == spec.Concurrent && (!p.Off || !overflows(s, m, ask.Cost, now)) {
			takeSlots(s.Open(&m.Limit, false), m, ask, now)
			r.Slots = true
		}
	}
	if v.Changed = len(meters) > 0; v.Leased > 0 {
		v.LeasedFor = coverLease(s, meters, r, now)
	}
	return nil
}

// overflows reports whether a cost does not fit now. A policy that is off leaves such a cost out of its buckets and its
// slots, or it would come back on with a debt that has no bound.
func overflows(s *state.State, m *spec.Meter, cost int64, now state.Now) bool {
	d, possible := wait(s, m, 0, m.Room(cost), now)
	return d > 0 || !possible
}

// describe gives the usage of the limit that denied, else of the one with least remaining.
func describe(s *state.State, meters []*spec.Meter, now state.Now, v *Verdict) {
	if len(meters) == 0 {
		return
	}
	denied := v.Meter != NoMeter
	v.Meter = meters[max(v.Meter, 0)].Place
	Measure(s, meters[v.Meter], now, &v.Usage)
	for i := 1; i < len(meters) && !denied && !meters[i].IsPacer; i++ {
		var u Usage
		if Measure(s, meters[i], now, &u); u.Remaining < v.Usage.Remaining {
			v.Meter, v.Usage = i, u
		}
	}
}
