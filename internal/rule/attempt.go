package rule

import (
	"slices"

	"github.com/ringfence/ringfence/internal/state"
)

// The attempts of one round share a charge and its slots, so what one says holds for the others. A writer
// that has not heard how far an id has come puts an attempt in too early a round. The attempts' stamps
// then tell whom it would have shared with.

const (
	// Past ownAttempts, the repeats of an id in one round share an attempt. Their ids are below
	// FirstAttempt.
	ownAttempts       = 16
	FirstAttempt      = 1 << 8
	callBits, tryBits = 24, 25
)

// NewAttempt names one try of a call, from a random number of each.
func NewAttempt(call, try uint64) uint64 {
	return call<<(64-callBits)>>(64-callBits-tryBits) | try&(1<<tryBits-1) | FirstAttempt
}

func ofOneCall(a, b uint64) bool {
	return a == b || min(a, b) >= FirstAttempt && a>>tryBits == b>>tryBits
}

func isShared(a *state.Admission) bool { return a.Attempt > 0 && a.Attempt < FirstAttempt }

// attemptOf gives an admission's attempt, or what it would be in a record that has not heard of it.
func attemptOf(ch *state.Charge, a *state.Admission) state.Attempt {
	if i := slices.IndexFunc(ch.Attempts, func(o state.Attempt) bool { return o.ID == a.Attempt }); i >= 0 {
		return ch.Attempts[i]
	}
	return state.Attempt{ID: a.Attempt, Round: a.Round, Began: a.Stamp}
}

// Adopt enters an admission in a record that may not have heard of it, and gives its attempt.
func Adopt(ch *state.Charge, a *state.Admission) *state.Attempt {
	if len(ch.Attempts) == 0 {
		ch.Opened, ch.Estimate = max(a.Opened, 0), a.Cost
		if a.Opened == 0 {
			ch.Opened = a.Wall
		}
	}
	ch.Part(&a.Receipt, a.Round)
	attempt := ch.Attempt(a.Attempt, a.Round)
	attempt.Began = max(attempt.Began, a.Stamp) // a repeat began after its receipt
	return attempt
}

// correctionStamp dates a Settle or a Release. An admission with no id has no other attempts, and stores none.
func correctionStamp(ch *state.Charge, a *state.Admission, now state.Now) state.Stamp {
	if a.ID == (state.ID{}) {
		return 0
	}
	return nextStamp(ch, now)
}

// nextStamp follows all those in a record, so clocks order only what a writer has not heard of.
func nextStamp(ch *state.Charge, now state.Now) state.Stamp {
	stamp := now.Stamp
	for _, a := range ch.Attempts {
		stamp = max(stamp, state.StampAfter(max(a.Began, a.SettleTaken, a.ReleaseTaken), 0))
	}
	return stamp
}

// speaksFor reports whether a Settle or Release of b's, taken at a stamp, holds for a: a had begun by then, and not
// in a round that followed b's.
func speaksFor(b *state.Attempt, taken state.Stamp, a *state.Attempt) bool {
	return !b.Withdrawn && (b.Round == a.Round && ofOneCall(a.ID, b.ID) || a.Began < taken && (a.Round <= b.Round || a.Began < b.Began))
}

// slotsOf reports whether an attempt holds its slots, and whether some writer may have freed them. One that was settled
// to 0 keeps its own beside those of the next round, but a writer that missed the Settle does not know that.
func slotsOf(ch *state.Charge, a *state.Attempt) (held, freed bool) {
	held, freed = !a.Withdrawn, a.Withdrawn
	for i := range ch.Attempts {
		if b := &ch.Attempts[i]; b.Released && speaksFor(b, b.ReleaseTaken, a) {
			held, freed = held && a.Settled != 0 && a.Round < b.Round, true
		}
	}
	return held, freed
}

func owesEstimate(ch *state.Charge, a *state.Attempt) bool {
	return !a.Withdrawn && !slices.ContainsFunc(ch.Attempts, func(b state.Attempt) bool { return b.Settled != 0 && speaksFor(&b, b.SettleTaken, a) })
}

// isLive reports whether somebody still has a part in a round.
func isLive(ch *state.Charge, round uint32) bool {
	return slices.ContainsFunc(ch.Attempts, func(a state.Attempt) bool { return a.Round == round && !a.Withdrawn })
}

// slotsOfRound is slotsOf for any of a round's attempts.
func slotsOfRound(ch *state.Charge, round uint32) (anyHeld, anyFreed bool) {
	for i := range ch.Attempts {
		if a := &ch.Attempts[i]; a.Round == round {
			held, freed := slotsOf(ch, a)
			anyHeld, anyFreed = anyHeld || held, anyFreed || freed
		}
	}
	return anyHeld, anyFreed
}

// stated is what a charge should come to: the greatest cost that an attempt has settled, or if that is
// nothing, the estimate while some attempt owes it. latest is the last round that somebody still has a part in.
func stated(ch *state.Charge) (cost int64, latest uint32) {
	for _, a := range ch.Attempts {
		if !a.Withdrawn {
			cost, latest = max(cost, a.Cost), max(latest, a.Round)
		}
	}
	if cost == 0 && slices.ContainsFunc(ch.Attempts, func(a state.Attempt) bool { return owesEstimate(ch, &a) }) {
		cost = ch.Estimate
	}
	return cost, latest
}
