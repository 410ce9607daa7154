package store

import (
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// entry is a key, in one cache line. The usual key has one cell and nothing else, and that is
// all here. Any other has its state beside the table.
type entry struct {
	secret      uint64
	window, seq state.Stamp
	units       int64 // or, if its shape has no limit, its place among the shard's rare states
	at          time.Duration
	extra       int64 // the cell's Part, or a calendar's Keep

	shape    uint32
	text     uint32 // where its key is in the table's
	usedAt   uint32 // the shard's uses when it was last used
	textLen  uint16
	noted    uint8 // a bit for each track that lists it
	repeated bool  // used more than once
}

// shape is what many entries have in common.
type shape struct {
	group  *group
	limit  *spec.Limit // nil if their states are rare
	writer uint64
	keys   int
}

type shapeKey struct {
	group  *group
	limit  spec.Limit
	writer uint64
}

// shapes numbers the shapes and the policies of a shard's entries.
type shapes struct {
	all     []shape
	numbers map[shapeKey]uint32
	free    []uint32
	groups  map[string]*group
}

func (s *shape) is(g *group, l *spec.Limit, writer uint64) bool {
	return s.group == g && s.writer == writer && (s.limit == l || s.limit != nil && l != nil && *s.limit == *l)
}

func (s *shape) key() shapeKey {
	if s.limit == nil {
		return shapeKey{group: s.group}
	}
	return shapeKey{s.group, *s.limit, s.writer}
}

// take numbers a shape for one more entry. It tries a guess first, since a map is slow.
func (t *shapes) take(wanted shape, guess uint32) uint32 {
	n, known := guess, int(guess) < len(t.all) && t.all[guess].is(wanted.group, wanted.limit, wanted.writer)
	if !known {
		n, known = t.numbers[wanted.key()]
	}
	if !known {
		if last := len(t.free) - 1; last >= 0 {
			n, t.free = t.free[last], t.free[:last]
		} else {
			n, t.all = uint32(len(t.all)), append(t.all, shape{})
		}
		if t.numbers == nil {
			t.numbers = map[shapeKey]uint32{}
		}
		t.all[n], t.numbers[wanted.key()] = wanted, n
	}
	t.all[n].keys++
	return n
}

func (t *shapes) release(n uint32) {
	if t.all[n].keys--; t.all[n].keys == 0 {
		delete(t.numbers, t.all[n].key())
		t.all[n], t.free = shape{}, append(t.free, n)
	}
}

func (sh *shard) groupOf(e *entry) *group { return sh.all[e.shape].group }

// load gives a key's state, which is spread out in room unless it is rare. e may be nil.
func (sh *shard) load(e *entry, room *state.State) *state.State {
	if e == nil {
		room.Clear()
		return room
	}
	sp := &sh.all[e.shape]
	if sp.limit == nil {
		return sh.rare[e.units]
	}
	room.Clear()
	c := room.Open(sp.limit, false)
	c.Cells = append(c.Cells, state.Cell{Window: e.window, Writer: sp.writer, Seq: e.seq, Units: e.units, At: e.at})
	if room.Clock = e.seq; sp.limit.Kind == spec.Calendar {
		c.Cells[0].Keep = time.Duration(e.extra)
	} else {
		c.Cells[0].Part = e.extra
	}
	return room
}

// usual gives the one cell of a state that fits in an entry, or nil.
func usual(s *state.State) *state.Cell {
	if s.Registers != nil || len(s.Counters) != 1 {
		return nil
	}
	c := &s.Counters[0]
	if c.Grants || c.Set.Stamp != 0 || len(c.Cells) != 1 || c.Limit.Kind == spec.Concurrent {
		return nil
	}
	if cell := &c.Cells[0]; cell.Erased.Seq == 0 && cell.Span == 0 && cell.Plan == 0 && (cell.Keep == 0 || c.Limit.Kind == spec.Calendar) {
		return cell
	}
	return nil
}

// save puts back a state that load gave, in the shard's changing, and that has changed. A new
// entry has no shape yet.
func (sh *shard) save(pt *part, e *entry, g *group, s *state.State, isNew bool) {
	wanted, wasRare := shape{group: g}, !isNew && sh.all[e.shape].limit == nil
	switch cell := usual(s); {
	case cell != nil:
		if wanted.limit, wanted.writer = s.Counters[0].Limit, cell.Writer; wasRare {
			sh.dropRare(e)
		}
		e.window, e.seq, e.units, e.at, e.extra = cell.Window, cell.Seq, cell.Units, cell.At, cell.Part+int64(cell.Keep)
	case !wasRare:
		if last := len(sh.freeRare) - 1; last >= 0 {
			e.units, sh.freeRare = sh.freeRare[last], sh.freeRare[:last]
		} else {
			e.units, sh.rare = int64(len(sh.rare)), append(sh.rare, nil)
		}
		sh.rare[e.units], sh.changing = s, &state.State{}
	}
	if old := e.shape; isNew || !sh.all[old].is(g, wanted.limit, wanted.writer) {
		e.shape = sh.take(wanted, pt.lastShape)
		if pt.lastShape = e.shape; !isNew {
			sh.release(old)
		}
	}
}

func (sh *shard) dropRare(e *entry) {
	sh.rare[e.units], sh.freeRare = nil, append(sh.freeRare, e.units)
}

// insert adds a key whose state is in the shard's changing.
func (sh *shard) insert(pt *part, secret uint64, policy, key string) *entry {
	g := sh.groups[policy]
	if g == nil {
		if g = (&group{policy: strings.Clone(policy), nameHash: partition.HashName(policy)}); sh.groups == nil {
			sh.groups = map[string]*group{}
		}
		sh.groups[g.policy] = g
	}
	e := pt.add(secret, key)
	sh.save(pt, e, g, sh.changing, true)
	sh.uses++
	e.usedAt, g.barren = sh.uses, false
	g.keys++
	sh.size++
	sh.store.keys.Add(1)
	return e
}

// remove forgets a key. Its copies are not told: they end by themselves, or are evicted in their turn.
func (sh *shard) remove(pt *part, e *entry) {
	sh.forget(e)
	pt.remove(e)
}

// forget takes a key off the books, but not out of its table.
func (sh *shard) forget(e *entry) {
	g := sh.groupOf(e)
	if g.keys--; g.keys == 0 {
		delete(sh.groups, g.policy)
	}
	if sh.all[e.shape].limit == nil {
		sh.dropRare(e)
	}
	sh.release(e.shape)
	sh.size--
	sh.store.keys.Add(-1)
}

func (sh *shard) noteUse(e *entry) {
	sh.uses++
	e.repeated, e.usedAt = true, sh.uses
}
