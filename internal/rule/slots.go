package rule

import (
	"iter"
	"slices"
	"time"
)

// slots are the holders of a Concurrent limit: a list from oldest to newest, linked
// through one slice, so that no call costs more for there being many.
type slots struct {
	nodes    []slotNode       // nodes[0] closes the ring, and holds nothing
	index    map[uint64]int32 // nil until there are more than fewSlots
	free     int32            // the first unused node, or 0
	count    int
	used     int64
	unsorted bool // holders were added out of order, and are sorted at the next use
}

type slotNode struct {
	Batch
	older, newer int32
}

// fewSlots is how many holders are quicker to search than to index.
const fewSlots = 8

// newSlots makes a list of the batches, which may be in any order.
func newSlots(batches []Batch) *slots {
	t := &slots{nodes: make([]slotNode, 1, 1+max(len(batches), 1))}
	for _, m := range batches {
		t.put(m)
	}
	return t
}

func (t *slots) oldest() int32 { return t.nodes[0].newer }
func (t *slots) newest() int32 { return t.nodes[0].older }

// find gives the node of a slot, or 0.
func (t *slots) find(slot uint64) int32 {
	if t.index != nil {
		return t.index[slot]
	}
	i := t.newest()
	for i != 0 && t.nodes[i].Slot != slot {
		i = t.nodes[i].older
	}
	return i
}

// put adds a holder, in place of any other of its name.
func (t *slots) put(m Batch) {
	t.remove(t.find(m.Slot))
	i, last := t.free, t.newest()
	if i == 0 {
		i, t.nodes = int32(len(t.nodes)), append(t.nodes, slotNode{})
	}
	t.free = t.nodes[i].newer
	t.unsorted = t.unsorted || last != 0 && m.At < t.nodes[last].At
	t.nodes[i] = slotNode{Batch: m, older: last}
	t.nodes[last].newer, t.nodes[0].older = i, i
	t.count, t.used = t.count+1, t.used+m.Units
	switch {
	case t.index != nil:
		t.index[m.Slot] = i
	case t.count > fewSlots:
		t.index = make(map[uint64]int32, cap(t.nodes))
		for ; i != 0; i = t.nodes[i].older {
			t.index[t.nodes[i].Slot] = i
		}
	}
}

// remove frees a node, unless it is 0.
func (t *slots) remove(i int32) {
	if i == 0 {
		return
	}
	n := t.nodes[i]
	t.nodes[n.older].newer, t.nodes[n.newer].older = n.newer, n.older
	t.nodes[i], t.free = slotNode{newer: t.free}, i
	t.count, t.used = t.count-1, t.used-n.Units
	delete(t.index, n.Slot)
}

// all yields every holder in the order of the list, those whose ttl has run out too.
func (t *slots) all(yield func(Batch) bool) {
	for i := t.oldest(); i != 0 && yield(t.nodes[i].Batch); {
		i = t.nodes[i].newer
	}
}

// holders gives the counter's slots in order, or nil if it never had any.
func (c *Counter) holders() *slots {
	if c.detail == nil {
		return nil
	}
	if t := c.detail.slots; t != nil && t.unsorted {
		c.detail.slots = newSlots(slices.SortedFunc(t.all, compareBatches))
	}
	return c.detail.slots
}

// liveHolders is holders, once those whose ttl has run out are gone.
func (c *Counter) liveHolders(now Now) *slots {
	t := c.holders()
	for t != nil && t.count > 0 && c.freed(t.nodes[t.oldest()].Batch, now) {
		t.remove(t.oldest())
	}
	return t
}

func (c *Counter) putSlot(m Batch) {
	if c.detail == nil {
		c.detail = &detail{slots: newSlots(nil)}
	}
	m.Units = min(m.Units, maxSlots) // so that no sum overflows
	c.detail.slots.put(m)
}

// slotsLast is how long before the last slot is freed.
func (c *Counter) slotsLast(now Now) time.Duration {
	if t := c.holders(); t != nil && t.count > 0 {
		return now.Until(t.nodes[t.newest()].At + c.Limit.Per)
	}
	return 0
}

func (c *Counter) readSlots(now Now) (used int64, free time.Duration) {
	if t := c.liveHolders(now); t != nil {
		return t.used, c.slotsLast(now)
	}
	return 0, 0
}

// slotsFallTo is how long before at most mayStay slots are held. It searches from the nearer end.
func (c *Counter) slotsFallTo(mayStay int64, now Now) time.Duration {
	t := c.liveHolders(now)
	if t == nil || t.used <= mayStay {
		return 0
	}
	i := t.newest()
	if mustGo := t.used - mayStay; mustGo <= mayStay {
		for i = t.oldest(); t.nodes[i].Units < mustGo; i = t.nodes[i].newer {
			mustGo -= t.nodes[i].Units
		}
	} else {
		for ; t.nodes[i].Units <= mayStay; i = t.nodes[i].older {
			mayStay -= t.nodes[i].Units
		}
	}
	return now.Until(t.nodes[i].At + c.Limit.Per)
}

// slot gives what is held under one name, if anything is.
func (c *Counter) slot(slot uint64, now Now) (Batch, bool) {
	if c.Limit.Kind != Concurrent || c.detail == nil {
		return Batch{}, false
	}
	t := c.detail.slots
	i := t.find(slot)
	return t.nodes[i].Batch, i != 0 && !c.freed(t.nodes[i].Batch, now)
}

func (c *Counter) takeSlots(now Now, cost int64, slot uint64) {
	c.liveHolders(now)
	held, _ := c.slot(slot, now)
	c.putSlot(Batch{At: now.Mono, Units: plus(held.Units, cost), Slot: slot})
}

// FreeSlots frees the slots that were taken under one name, if they are still held.
func (s *State) FreeSlots(slot uint64, now Now) {
	for i := range s.Len() {
		if t := s.At(i).liveHolders(now); t != nil {
			t.remove(t.find(slot))
		}
	}
}

// Slots yields the name of each holder of slots, once. The state must not change meanwhile.
func (s *State) Slots(now Now) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for i := range s.Len() {
			c := s.At(i)
			t := c.holders()
			if t == nil {
				continue
			}
			for m := range t.all {
				if !c.freed(m, now) && !s.heldBefore(i, m.Slot, now) && !yield(m.Slot) {
					return
				}
			}
		}
	}
}

// heldBefore reports whether one of the first n counters has the slot.
func (s *State) heldBefore(n int, slot uint64, now Now) bool {
	for i := range n {
		if _, held := s.At(i).slot(slot, now); held {
			return true
		}
	}
	return false
}
