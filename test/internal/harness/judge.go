package harness

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Record is what the callers of a Load saw.
type Record []history

// Kind is what happened to a member.
type Kind uint8

// The kinds, each with the promise that Judge holds the cluster to. Whatever the kind,
// calls through other members are answered by a primary, and other members' keys lose nothing.
const (
	Graceful Kind = iota // every count is exact
	Killed               // its keys lose no charge answered before SafeBefore
	Paused               // the same when they are taken over; and every count is exact once it is back
)

// Event is what a Record was taken through. The zero value asks for exact counts.
type Event struct {
	Kind       Kind
	Victim     Member                // calls through it may fail
	Held       func(key string) bool // by the victim, unless Kind is Graceful
	SafeBefore time.Time
	Resumed    time.Time // after a pause
}

// Findings are the figures of a Record.
type Findings struct {
	Calls  int
	Unsure int   // through the victim, and not answered by a primary
	Lost   int64 // answered, and then not in the count
	Extra  int64 // in the count, and never answered
	// OldestLost is when the earliest charge lost in a takeover was answered.
	OldestLost time.Time
	// The slowest answers through other members, for the victim's keys and the rest.
	SlowestHeld, SlowestOther time.Duration
}

// AgeOfLoss is how old the oldest lost charge was at a time, or 0 if none was lost.
func (f Findings) AgeOfLoss(at time.Time) time.Duration {
	if f.OldestLost.IsZero() {
		return 0
	}
	return max(at.Sub(f.OldestLost), 0)
}

// Judge gives the figures, and the promises that were broken.
func (r Record) Judge(e Event) (Findings, error) {
	var all Findings
	var broken []error
	for _, h := range r {
		t := h.tally(e)
		held := e.Kind != Graceful && e.Held(h.key)
		if err := t.check(e, held); err != nil {
			broken = append(broken, fmt.Errorf("%s: %w", h.key, err))
		}
		all.Calls += len(h.calls)
		all.Unsure += t.unsure
		all.Lost += t.lost
		all.Extra += t.extra
		if all.OldestLost.IsZero() || !t.oldestLost.IsZero() && t.oldestLost.Before(all.OldestLost) {
			all.OldestLost = t.oldestLost
		}
		if held {
			all.SlowestHeld = max(all.SlowestHeld, t.slowest)
		} else {
			all.SlowestOther = max(all.SlowestOther, t.slowest)
		}
	}
	if all.Calls == 0 {
		broken = append(broken, errors.New("no call was made"))
	}
	return all, summarise(broken)
}

// tally is one key's history, added up.
type tally struct {
	failure          error // the first through a member other than the victim
	unsure, degraded int   // the degraded are among the unsure
	lost, extra      int64
	oldestLost       time.Time
	forgotBase       bool
	slowest          time.Duration
}

func (h history) tally(e Event) (t tally) {
	last := h.base
	for i, c := range h.calls {
		if c.through != e.Victim {
			t.failure, t.slowest = cmp.Or(t.failure, c.err), max(t.slowest, c.answered.Sub(c.sent))
		}
		if c.err != nil {
			if t.unsure++; errors.Is(c.err, ErrDegraded) {
				t.degraded++
			}
			continue
		}
		missing := last + 1 - c.count
		if last = c.count; missing <= 0 {
			t.extra -= missing
			continue
		}
		if e.Kind == Paused {
			// A call that was sent again counts twice until its first answer has been given back.
			givenBack := min(missing, t.extra)
			t.extra, missing = t.extra-givenBack, missing-givenBack
		}
		// A member that wakes may answer from old counts until it has merged, as a side of a split does.
		if t.lost += missing; missing > 0 && (e.Kind != Paused || c.answered.Before(e.Resumed)) {
			t.noteLoss(h, i)
		}
	}
	return t
}

// noteLoss finds the earliest charge that call i shows to be gone.
func (t *tally) noteLoss(h history, i int) {
	count := h.calls[i].count
	first := slices.IndexFunc(h.calls[:i], func(c call) bool { return c.err == nil && c.count >= count })
	if count <= h.base {
		t.forgotBase = true
	} else if at := h.calls[first].answered; t.oldestLost.IsZero() || at.Before(t.oldestLost) {
		t.oldestLost = at
	}
}

func (t tally) check(e Event, held bool) error {
	// The one call in flight when its primary died may be charged twice.
	var twice int64
	if e.Kind == Killed && held {
		twice = 1
	}
	switch {
	case t.failure != nil:
		return fmt.Errorf("a call through a healthy member failed: %w", t.failure)
	case !held && t.lost > 0:
		return fmt.Errorf("%d charges were lost", t.lost)
	case t.forgotBase:
		return errors.New("charges from before this record were lost")
	case !t.oldestLost.IsZero() && t.oldestLost.Before(e.SafeBefore):
		return fmt.Errorf("a charge was lost that had been safe for %v", e.SafeBefore.Sub(t.oldestLost))
	case e.Kind == Paused && t.extra-t.lost < int64(t.degraded):
		return fmt.Errorf("%d charges have not come back", int64(t.degraded)+t.lost-t.extra)
	case e.Kind == Paused && t.extra-t.lost > int64(t.unsure):
		return fmt.Errorf("%d charges too many, with %d calls unanswered", t.extra-t.lost, t.unsure)
	case e.Kind != Paused && t.extra > int64(t.unsure)+twice:
		return fmt.Errorf("%d charges too many, with %d calls unanswered", t.extra, t.unsure)
	}
	return nil
}
