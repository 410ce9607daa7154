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
// calls through other members are answered by a holder, and other members' keys lose nothing.
const (
	Graceful Kind = iota // every count is exact
	Killed               // its keys lose no charge answered before SafeBefore
	Paused               // the same when they are taken over; and the greater count stands when it is back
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
	Unsure int   // through the victim, and not answered by a holder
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
	unsure           int
	lost, extra      int64
	givenBack        int64
	oldestLost       time.Time
	forgotBase       bool
	peak, last, most int64
	slowest          time.Duration
}

func (h history) tally(e Event) tally {
	t := tally{last: h.base, most: h.base + int64(len(h.calls))}
	for i, c := range h.calls {
		if c.through != e.Victim {
			t.failure, t.slowest = cmp.Or(t.failure, c.err), max(t.slowest, c.answered.Sub(c.sent))
		}
		switch {
		case c.err != nil:
			t.unsure++
			continue
		case c.count > t.last:
			t.extra += c.count - t.last - 1
		case e.Kind == Paused && c.count == t.last && min(t.extra, int64(t.unsure)-t.givenBack) > 0:
			// A member that wakes gives back what it was granted too late, maybe after others have seen it.
			t.extra--
			t.givenBack++
		default:
			t.lost += t.last + 1 - c.count
			// A member that wakes answers from old counts until it has merged, as a side of a split does.
			if e.Kind != Paused || c.answered.Before(e.Resumed) {
				t.noteLoss(h, i)
			}
		}
		t.last, t.peak = c.count, max(t.peak, c.count)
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
	// The one call in flight on a stream that broke may be charged twice.
	var twice int64
	if e.Kind != Graceful {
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
	case e.Kind == Paused && held:
		if t.last < t.peak || t.last > t.most+twice {
			return fmt.Errorf("the count is %d, and should be from %d to %d", t.last, t.peak, t.most+twice)
		}
	case t.extra > int64(t.unsure)+twice:
		return fmt.Errorf("%d charges too many, with %d calls unanswered", t.extra, t.unsure)
	}
	return nil
}
