package rule

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

func readSlots(c *state.Counter, now state.Now) (used int64, left time.Duration) {
	c.Slots.Expire(now.Mono - c.Limit.Per)
	for _, slot := range slices.Backward(c.Slots.All()) {
		if slot.Units > 0 {
			return c.Slots.Held(), now.Until(slot.At + c.Limit.Per)
		}
	}
	return 0, 0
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

// freedIn reports whether a receipt's slots have gone from a counter before their time, and not by a reset.
func freedIn(s *state.State, c *state.Counter, r *state.Receipt, now state.Now) bool {
	if c.Limit.Kind != spec.Concurrent || r.Stamp <= s.ErasedThrough(c) || now.Wall-r.Wall >= int64(c.Limit.Per) {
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

// retakeSlots takes again, whatever the quota, slots that were freed too soon. They end when those would have.
func retakeSlots(s *state.State, freed *state.Receipt, units int64, now state.Now) state.Receipt {
	now.Stamp += state.MaxWindows // the same change may charge an overrun, which has its own stamp
	s.Clock = max(s.Clock, now.Stamp)
	for i := range s.Counters {
		if c := &s.Counters[i]; freedIn(s, c, freed, now) {
			putSlot(c, state.Slot{Units: c.Limit.Counted(units), At: min(now.Instant(freed.Wall), now.Mono)}, now)
		}
	}
	return state.Receipt{Writer: now.Writer, Stamp: now.Stamp, Wall: freed.Wall, Slots: true}
}

// FreeSlots frees the slots of a receipt. Those that have yet to be merged in are freed in advance.
func FreeSlots(s *state.State, p *spec.Policy, r *state.Receipt, now state.Now) {
	if p != nil && !now.Alone && r.Writer != now.Writer {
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
		case now.Alone || r.Writer == now.Writer || c.HasSeen(r.Stamp, r.Writer):
			c.Slots.Remove(r.Stamp, r.Writer)
		default:
			c.Slots.Put(state.Slot{Stamp: r.Stamp, Writer: r.Writer, At: min(now.Instant(r.Wall)+clockSlack, now.Mono)})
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

// Renew gives the slots of a receipt their whole ttl again, and reports false if they have gone.
func Renew(s *state.State, r *state.Receipt, now state.Now) (renewed bool) {
	for i := range s.Counters {
		c := &s.Counters[i]
		if slot, ok := c.Slots.Find(r.Stamp, r.Writer); ok && slot.Units > 0 && slot.At > now.Mono-c.Limit.Per {
			slot.At, renewed = now.Mono, true
			c.Slots.Put(slot)
		}
	}
	return renewed
}
