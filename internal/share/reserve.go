package share

import (
	"cmp"
	"math"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// A caller that will not wait can be served only from what others have left. So each limit has a reserve, which
// only tenants with little lead may use, and above that a band, of which a tenant leaves more the greater its lead.
// Neither is lost: a bucket goes on filling behind them, and a window gives them out as its end nears.
const (
	// A window keeps so much of its rate for the time that it has left, and more if others are asking for more.
	minKept, maxKept = 0.3, 0.8
	// cushion is the part of a quota that is kept to the last, for requests that come together by chance.
	cushion = 0.03
	// These are in usual requests.
	bucketReserve, bandWidth, large = 5, 8, 4

	minWait = time.Microsecond
)

// saving widens the band for a large request that has been denied, by as much as the tenants with a lead
// have meanwhile. Those then go on at half their rate until there is room for it, and the others as before.
type saving struct {
	wanted, saved float64
	wantedUntil   time.Duration
}

func (t *Table) save(cost, rank float64) {
	if cost >= t.wanted/2 || t.last > t.wantedUntil {
		t.saving = saving{}
	}
	t.saved = min(t.saved+cost*rank, 1.25*t.wanted)
}

// Small is the greatest cost that may overtake a larger one in line.
func (t *Table) Small() int64 { return int64(min(large*t.mean(), math.MaxInt64/2)) }

// MayOvertake reports whether a waiter that so much cost has overtaken may be overtaken again.
func (t *Table) MayOvertake(overtaken float64) bool { return overtaken < 4*t.memory }

// Overdraft is how far a tenant may run ahead of a backoff's pacers, which are too small to hold a reserve.
// The tenants with a lead then wait for that much longer.
func (t *Table) Overdraft(n *Tenant) (cost, calls int64) {
	calls = int64(bucketReserve * (1 - t.rank(n)))
	return int64(min(float64(calls)*t.mean(), math.MaxInt64/2)), calls
}

// Deny notes that a request has not passed, for want of room or of a share, and whether its caller waits for it.
func (t *Table) Deny(n *Tenant, cost int64, waits bool) {
	t.contendedUntil = t.last + t.halfLife
	switch {
	case t.slotsShort && !waits:
		t.wantSlots(n, cost)
	case !t.slotsShort && cost > t.Small() && float64(cost) >= t.wanted && t.rank(n) < 0.9:
		t.wanted, t.wantedUntil = float64(cost), t.contendedUntil
	}
}

// Wait is about how long a tenant must leave a key's limits to the others, or 0 if it may have a cost now.
// Whether the cost fits at all is for the limits to say.
func (t *Table) Wait(n *Tenant, cost int64, s *state.State, meters []*spec.Meter, now state.Now) (wait time.Duration) {
	if t.slotsShort, t.roomShort = false, false; t.last > t.namedAt+sharedFor {
		return 0
	}
	t.fit(meters)
	for _, m := range meters {
		var u rule.Usage
		rule.Measure(s, m, now, &u)
		l := limit{Meter: m, unit: t.unitOf(m), cost: float64(m.Room(cost)), quota: float64(m.Quota()), room: float64(u.Remaining)}
		switch t.roomShort = t.roomShort || l.room < l.cost; {
		case m.Kind == spec.Concurrent:
			wait = max(wait, t.waitForSlots(n, &l))
		case m.Kind == spec.Leaky || m.N == 0: // it has nothing to keep
		default:
			l.rate = float64(m.N-m.Withheld) / float64(m.Period())
			wait = max(wait, t.waitForRate(n, &l, s, &u, now))
		}
	}
	return wait
}

// fit suits the table's memory to a key's limits. Leads are remembered for half a period of the tightest
// rate or quota, and outlast the largest request. Slots say nothing of how much passes, so they count only alone.
func (t *Table) fit(meters []*spec.Meter) {
	var tightest, slots float64
	t.halfLife = minHalfLife
	for _, m := range meters {
		switch size := t.unitOf(m) * float64(max(m.Quota(), m.N)); {
		case m.Kind == spec.Concurrent:
			slots = size
		case !m.IsPacer:
			tightest, t.halfLife = min(cmp.Or(tightest, size), size), max(t.halfLife, min(m.Period(), maxHalfLife))
		}
	}
	t.memory = max(cmp.Or(tightest, slots)/2, 2*t.wanted)
}

// unitOf is the cost for which a limit usually counts 1.
func (t *Table) unitOf(m *spec.Meter) float64 {
	if m.PerCall {
		return t.mean()
	}
	return 1
}

// limit is one of a key's limits as a request meets it, in the limit's own units.
type limit struct {
	*spec.Meter
	unit              float64 // the cost of one of them
	cost, quota, room float64
	rate              float64 // for each nanosecond
}

func (t *Table) waitForRate(n *Tenant, l *limit, s *state.State, u *rule.Usage, now state.Now) time.Duration {
	usual, shared := t.mean()/l.unit, t.last < t.contendedUntil && t.asked > t.greediest
	var reserve, band float64
	if shared {
		reserve, band = cushion*l.quota, bandWidth*usual
	}
	pace, next := l.rate, spec.Forever
	if l.IsBucket() {
		if reserve = cushion * l.quota; shared {
			reserve = max(reserve, bucketReserve*usual)
		}
	} else {
		kept := minKept
		if shared {
			others := (t.asked - t.greediest) / l.unit / float64(max(t.last-t.since, min(l.Period(), t.halfLife)))
			kept = min(max(1.2*others/l.rate, minKept), maxKept)
		}
		if l.Kind == spec.Sliding { // it frees some of its quota ten times in a period
			reserve = min(reserve, max(reserve/3, 3*usual))
		}
		var needed float64
		pace *= kept
		needed, next = untilFreed(l, pace, s, u, now)
		reserve, band = reserve+needed, min(band, (1-maxKept)*l.rate*float64(next))
	}
	if !l.PerCall && (l.IsBucket() || l.Kind == spec.Sliding) { // any other window has room for a large request when it turns
		band += t.saved
	}
	// A tenant may use less of the reserve as its lead grows, beside the others' or by itself, and less for a large cost.
	rank, lead := t.rank(n), t.lead(n)/l.unit-2*usual
	barred := max(2*rank, lead/max(bandWidth*usual, cushion*l.quota/2))
	leave := min(reserve, max(barred*reserve, 2*(lead+l.cost))) + band*rank
	// Whatever fits an idle limit passes there, and a bucket is not left to overflow.
	leave = math.Floor(min(leave, (l.quota-l.cost)*0.4*(1+rank)))
	short := leave + l.cost - l.room
	if leave <= 0 || short <= 0 { // with nothing to leave, the limit knows the wait more exactly
		return 0
	}
	return max(time.Duration(min(short/pace, float64(next), math.MaxInt64/2)), minWait)
}

// untilFreed gives what a window must keep for requests at some pace, until its usage has ended, and when any next ends.
func untilFreed(l *limit, pace float64, s *state.State, u *rule.Usage, now state.Now) (needed float64, next time.Duration) {
	if next = u.ResetAfter; next == 0 {
		next = l.Period()
	}
	if l.Kind != spec.Sliding || u.Used == 0 {
		return pace * float64(next), next
	}
	var freed float64
	for w := range s.Find(&l.Limit, false).Windows {
		if lasts := now.Until(w.At + l.Per); lasts > 0 && w.Units > 0 {
			needed, next, freed = max(needed, pace*float64(lasts)-freed), min(next, lasts), freed+float64(w.Units)
		}
	}
	return needed, next
}
