package rule

import (
	"slices"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// Renew gives an admission's slots their whole ttl again. If any have gone it reports false, and changes nothing.
// ch is the admission's record, and may be empty. It names the slots that have taken the place of the admission's own.
func Renew(s *state.State, p *spec.Policy, ch *state.Charge, a *state.Admission, now state.Now) bool {
	if held, _ := slotsOf(ch, new(attemptOf(ch, a))); !held {
		return false
	}
	receipts := []*state.Receipt{&a.Receipt}
	for i := range ch.Parts {
		if part := &ch.Parts[i]; part.Slots && part.Round == a.Round {
			receipts = append(receipts, &part.Receipt)
		}
	}
	type renewal struct {
		limit *spec.Limit
		slot  state.Slot
	}
	var renewals []renewal
	for i := range s.Counters {
		for _, r := range receipts {
			if slot, held := heldIn(&s.Counters[i], r, now); held {
				renewals = append(renewals, renewal{s.Counters[i].Limit, slot})
			}
		}
	}
	// The key's own limits may have been set since, and so may never have had the slots.
	limits := LimitsOf(s, p, now)
	for _, m := range limits.InForce() {
		if m.Kind != spec.Concurrent || slices.ContainsFunc(renewals, func(r renewal) bool { return r.limit.SharesCounter(&m.Limit) }) {
			continue
		}
		switch i := slices.IndexFunc(receipts, func(r *state.Receipt) bool { return isOnItsWay(s, &m.Limit, r, now) }); {
		case i >= 0:
			slot := state.Slot{Stamp: receipts[i].Stamp, Writer: receipts[i].Writer, Units: m.Counted(max(a.Cost, ch.Estimate, 1))}
			renewals = append(renewals, renewal{&m.Limit, slot})
		case limits.Own == nil && !p.Off:
			return false
		}
	}
	for _, r := range renewals {
		r.slot.At = now.Mono
		s.Open(r.limit, false).Slots.Put(r.slot)
	}
	return len(renewals) > 0
}

// heldIn gives the slot that a receipt holds in a counter of any kind.
func heldIn(c *state.Counter, r *state.Receipt, now state.Now) (slot state.Slot, held bool) {
	if c.Limit.Kind != spec.Concurrent {
		return slot, false
	}
	if expireSlots(c, now); r.Writer != state.Imported {
		slot, _ = c.Slots.Find(r.Stamp, r.Writer)
	} else if i := slices.IndexFunc(c.Slots.All(), func(o state.Slot) bool { return o.Writer == r.Writer && o.Name == uint64(r.Windows.At(1)) }); i >= 0 {
		slot = c.Slots.All()[i]
	}
	return slot, slot.Units > 0
}

// isOnItsWay reports whether another writer gave out a slot that has yet to be merged in, or was lost with its member.
func isOnItsWay(s *state.State, l *spec.Limit, r *state.Receipt, now state.Now) bool {
	c := s.Find(l, false)
	if c == nil {
		c = &state.Counter{Limit: l}
	}
	_, released := c.Slots.Find(r.Stamp, r.Writer)
	return !now.Alone && r.Writer != now.Writer && r.Writer != state.Imported && !isPastTTL(r, l, now) &&
		r.Stamp > s.ErasedThrough(c) && !released && !c.HasSeen(r.Stamp, r.Writer) && len(s.Counters) < state.MaxMergedCounters
}

// haveEnded reports whether a receipt's slots have run out of time, or been reset, in every counter.
func haveEnded(s *state.State, r *state.Receipt, now state.Now) bool {
	for i := range s.Counters {
		c := &s.Counters[i]
		if _, held := heldIn(c, r, now); held || c.Limit.Kind == spec.Concurrent && !isPastTTL(r, c.Limit, now) && r.Stamp > s.ErasedThrough(c) {
			return false
		}
	}
	return true
}

// passRenewals has the slots of one receipt last as long as those of another, which are about to be freed in their favour.
func passRenewals(s *state.State, from, to *state.Receipt, now state.Now) {
	for i := range s.Counters {
		c := &s.Counters[i]
		freed, held := heldIn(c, from, now)
		if _, kept := heldIn(c, to, now); held && (kept || isOnItsWay(s, c.Limit, to, now)) {
			c.Slots.Put(state.Slot{Stamp: to.Stamp, Writer: to.Writer, Units: freed.Units, At: freed.At})
		}
	}
}
