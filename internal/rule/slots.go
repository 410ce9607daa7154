package rule

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// expireSlots remembers enough lapsed slots for all those that another side of a split may be renewing.
func expireSlots(c *state.Counter, now state.Now) {
	remembered := 2 * int(c.Limit.N)
	if now.Alone {
		remembered = 0
	}
	c.Slots.Expire(now.Mono-c.Limit.Per, remembered)
}

func readSlots(c *state.Counter, now state.Now) (used int64, left time.Duration) {
	expireSlots(c, now)
	return c.Slots.Held(), now.Until(spec.Plus(c.Slots.Latest(), c.Limit.Per))
}

func takeSlots(c *state.Counter, m *spec.Meter, ask *Ask, now state.Now) {
	c.Limit = &m.Limit
	putSlot(c, state.Slot{Name: ask.Name, Units: m.Counted(ask.Cost), At: now.Mono}, now)
}

func putSlot(c *state.Counter, slot state.Slot, now state.Now) {
	window := now.Stamp
	for i := range c.Cells {
		if c.Cells[i].Writer == now.Writer {
			window = c.Cells[i].Window
		}
	}
	c.Write(window, now.Mono, now).At = now.Mono
	slot.Stamp, slot.Writer = now.Stamp, now.Writer
	c.Slots.Put(slot)
}

// isPastTTL reports whether a receipt's slots have lapsed, unless they were renewed.
func isPastTTL(r *state.Receipt, l *spec.Limit, now state.Now) bool {
	return now.Wall-r.Wall >= int64(l.Per)
}

// freedIn reports whether a receipt's slots have gone from a counter before their time, and not by a reset.
func freedIn(s *state.State, c *state.Counter, r *state.Receipt, now state.Now) bool {
	if c.Limit.Kind != spec.Concurrent || r.Stamp <= s.ErasedThrough(c) || isPastTTL(r, c.Limit, now) {
		return false
	}
	if slot, ok := c.Slots.Find(r.Stamp, r.Writer); ok {
		return slot.Units == 0
	}
	return c.HasSeen(r.Stamp, r.Writer)
}

func wereFreed(s *state.State, r *state.Receipt, now state.Now) bool {
	for i := range s.Counters {
		if freedIn(s, &s.Counters[i], r, now) {
			return true
		}
	}
	return false
}

// retakeSlots takes again, whatever the quota, slots that were freed too soon. They get a whole ttl, since their
// holder may have renewed them.
func retakeSlots(s *state.State, freed *state.Receipt, units int64, now state.Now) state.Receipt {
	now.Stamp += state.MaxWindows // the same change may charge an overrun, which has its own stamp
	s.Clock = max(s.Clock, now.Stamp)
	for i := range s.Counters {
		if c := &s.Counters[i]; freedIn(s, c, freed, now) {
			putSlot(c, state.Slot{Units: c.Limit.Counted(units), At: now.Mono}, now)
		}
	}
	return state.Receipt{Writer: now.Writer, Stamp: now.Stamp, Wall: now.Wall, Slots: true}
}

// FreeSlots frees the slots of a receipt. Those that have yet to be merged in are freed in advance.
func FreeSlots(s *state.State, p *spec.Policy, r *state.Receipt, now state.Now) {
	if p != nil && !now.Alone {
		for _, m := range LimitsOf(s, p, now).InForce() {
			if m.Kind == spec.Concurrent {
				s.Open(&m.Limit, false)
			}
		}
	}
	if r.Writer == state.Imported {
		freeImported(s, r, now)
		return
	}
	for i := range s.Counters {
		switch c := &s.Counters[i]; {
		case c.Limit.Kind != spec.Concurrent:
		case now.Alone:
			c.Slots.Remove(r.Stamp, r.Writer)
		default:
			c.Release(r.Stamp, r.Writer, now.Mono)
		}
	}
}

// NextTry is added to an Ask's Name when its call is sent again. A try that was held up on its way then
// cannot free what a later one took.
const NextTry = 1 << 48

// FreeNamed frees the slots that an earlier try of a call took, whose answer was lost. It reports
// whether there were any.
func FreeNamed(s *state.State, name uint64) (freed bool) {
	for i := 0; i < len(s.Counters) && name != 0; i++ {
		slots := &s.Counters[i].Slots
		if j := slices.IndexFunc(slots.All(), func(slot state.Slot) bool {
			since := name - slot.Name
			return since%NextTry == 0 && int64(since) >= 0
		}); j >= 0 {
			slots.Remove(slots.All()[j].Stamp, slots.All()[j].Writer)
			freed = true
		}
	}
	return freed
}
