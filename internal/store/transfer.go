package store

import (
	"iter"
	"math/bits"

	"github.com/ringfence/ringfence/internal/rule"
)

// role is what a store does for a partition.
type role uint8

const (
	notHeld       role = iota
	held               // it decides
	heldAndCopied      // it also notes what changes, for a backup
)

// Entry is one key's state on its way to or from another member. A State that no
// longer matters is a deletion.
type Entry struct {
	Policy, Key string
	Repeated    bool
	State       *rule.State
}

// Hold starts deciding in a partition, from whatever entries it has. Changes are
// not noted until everything has been exported once.
func (s *Store) Hold(p int) {
	sh, _ := s.enter(p, false)
	defer s.leave(sh)
	s.roles[p] = held
	s.parts[p].clearChanged()
}

// Release stops deciding in a partition, and keeps its entries. Its waiters get ErrMoved.
func (s *Store) Release(p int) {
	sh, _ := s.enter(p, false)
	defer s.leave(sh)
	s.roles[p] = notHeld
	s.parts[p].clearChanged()
	for id, l := range sh.lines {
		if id.Partition() == p {
			sh.closeLine(l, ErrMoved)
		}
	}
}

// Drop forgets a partition's entries.
func (s *Store) Drop(p int) {
	sh, _ := s.enter(p, false)
	defer s.leave(sh)
	for e := range s.parts[p].all() {
		sh.lru.Remove(e)
		sh.count(e, -1)
	}
	s.parts[p] = part{}
}

// Changed yields, once each, the partitions that have changed since it last did.
func (s *Store) Changed() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range s.changed {
			for word := s.changed[i].Swap(0); word != 0; word &= word - 1 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					s.changed[i].Or(word)
					return
				}
			}
		}
	}
}

// Export shows emit all of a partition's entries, or those changed since the last
// Export. emit runs under a lock, and must not keep the State or use the store.
func (s *Store) Export(p int, all bool, emit func(Entry, rule.Now)) {
	sh, now := s.enter(p, true)
	defer s.leave(sh)
	pt := &s.parts[p]
	show := func(e *entry) { emit(Entry{e.policy(), e.key(), e.repeated, &e.state}, now) }
	if all {
		for e := range pt.all() {
			if e.state.Matters(now) {
				show(e)
			}
		}
		if s.roles[p] == held {
			s.roles[p] = heldAndCopied
		}
	} else {
		for _, e := range pt.changed {
			show(e)
		}
	}
	pt.clearChanged()
}

// Import writes entries into a partition: over what it has if it is not held here,
// and merged with that if it is. It takes over each State's memory, and skips keys
// that belong elsewhere. entries runs under a lock.
func (s *Store) Import(p int, entries func(rule.Now, func(Entry))) {
	sh, now := s.enter(p, true)
	defer s.leave(sh)
	merging := s.roles[p] != notHeld
	entries(now, func(in Entry) {
		k := Key{s.identifyText(in.Policy, in.Key), in.Policy, in.Key}
		if k.Partition() != p {
			return
		}
		e := sh.find(k.ID)
		switch matters := in.State.Matters(now); {
		case e == nil && !matters:
			return
		case e == nil:
			e = sh.insert(&k, *in.State, now)
		case merging:
			e.state.Merge(in.State, now)
		case matters:
			e.state = *in.State
		default:
			sh.remove(e)
			return
		}
		e.repeated, e.recent = e.repeated || in.Repeated, true
		sh.noteChange(p, e, now)
		sh.serve(sh.lines[k.ID], now)
	})
}
