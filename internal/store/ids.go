package store

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

const (
	// maxPartitionIDBytes holds all of a default store's ids, should they be for one key.
	maxPartitionIDBytes = 500 << 20

	generationSpan = time.Minute
	generationBits = 5
	offsetBits     = 32 - generationBits
	idAlignment    = 4
	chunkBytes     = 1 << 10
)

// idTable is a partition's charges, in memory that the collector need not scan. They are appended to generations,
// by the minute in which they end, and each generation expires whole. The zero value is empty.
type idTable struct {
	// index is probed linearly, and is never more than three quarters full. A place holds half of
	// its id's hash, its generation, and its offset in alignments, from 1; 0 is free.
	index       []uint64
	generations []generation
	count       int
	bytes       int
}

// generation has each charge as its id, and then its encoding after that's length. It grows a chunk at a
// time: to copy one slice into ever larger ones would touch three times the memory, and waste a fifth.
type generation struct {
	ends   time.Duration
	bytes  int
	chunks [][]byte // one that is longer than chunkBytes has one charge
}

// add gives the charge's offset, or reports false if that would be too great.
func (g *generation) add(id state.ID, body []byte) (offset int, ok bool) {
	size, last := len(id)+binary.MaxVarintLen32+len(body), len(g.chunks)-1
	if last < 0 || len(g.chunks[last])+size > chunkBytes {
		if last++; (last+1)*chunkBytes/idAlignment >= 1<<offsetBits {
			return 0, false
		}
		// The first grows as it fills, since most stay small.
		g.chunks = append(g.chunks, make([]byte, 0, min(last, 1)*chunkBytes))
	}
	chunk := g.chunks[last]
	offset = last*chunkBytes + len(chunk)
	chunk = append(binary.AppendUvarint(append(chunk, id[:]...), uint64(len(body))), body...)
	chunk = append(chunk, make([]byte, -len(chunk)&(idAlignment-1))...)
	g.bytes, g.chunks[last] = g.bytes+len(chunk)-len(g.chunks[last]), chunk
	return offset, true
}

func (t *idTable) home(place uint64) int {
	i, _ := bits.Mul32(uint32(place>>32), uint32(len(t.index)))
	return int(i)
}

func (t *idTable) next(i int) int {
	if i++; i == len(t.index) {
		return 0
	}
	return i
}

func (t *idTable) generationOf(place uint64) *generation {
	return &t.generations[uint32(place)>>offsetBits]
}

func (t *idTable) read(place uint64) (id state.ID, body []byte, ends time.Duration) {
	g := t.generationOf(place)
	offset := (place&(1<<offsetBits-1) - 1) * idAlignment
	at := g.chunks[offset/chunkBytes][offset%chunkBytes:]
	size, n := binary.Uvarint(at[len(id):])
	return state.ID(at), at[len(id)+n:][:size], g.ends
}

// find gives the position in the index that has an id, or else a free one.
func (t *idTable) find(seed maphash.Seed, id state.ID) (i int, hash uint64) {
	hash = maphash.Comparable(seed, id) >> 32 << 32
	for i = t.home(hash); t.index[i] != 0; i = t.next(i) {
		if t.index[i]>>32 == hash>>32 {
			if theirs, _, _ := t.read(t.index[i]); theirs == id {
				break
			}
		}
	}
	return i, hash
}

// get gives an id's charge, and the instant at which it ends, which is long past if there is none.
func (t *idTable) get(seed maphash.Seed, id state.ID) (body []byte, ends time.Duration) {
	if t.count > 0 {
		if i, _ := t.find(seed, id); t.index[i] != 0 {
			_, body, ends = t.read(t.index[i])
			return body, ends
		}
	}
	return nil, math.MinInt64
}

// put replaces an id's charge. The earlier version stays in its generation until that ends.
func (t *idTable) put(seed maphash.Seed, id state.ID, ends time.Duration, body []byte) {
	if 4*(t.count+1) > 3*len(t.index) {
		t.reindex(2 * (t.count + 1))
	}
	n := t.generationFor(ends)
	g := &t.generations[n]
	before := g.bytes
	offset, ok := g.add(id, body)
	if !ok {
		return // only merging can take a partition this far past its bound
	}
	i, hash := t.find(seed, id)
	if t.index[i] == 0 {
		t.count++
	}
	t.index[i], t.bytes = hash|uint64(n)<<offsetBits|uint64(offset/idAlignment+1), t.bytes+g.bytes-before
}

// generationFor numbers a generation that ends no sooner than an instant.
func (t *idTable) generationFor(ends time.Duration) int {
	ends = spec.Plus(ends, generationSpan-1) / generationSpan * generationSpan
	free := -1
	for i := range t.generations {
		if g := &t.generations[i]; g.bytes == 0 {
			free = i
		} else if g.ends == ends {
			return i
		}
	}
	if free < 0 && len(t.generations) == 1<<generationBits {
		last := &t.generations[len(t.generations)-1]
		last.ends = max(last.ends, ends)
		return len(t.generations) - 1
	}
	if free < 0 {
		free, t.generations = len(t.generations), append(t.generations, generation{})
	}
	t.generations[free].ends = ends
	return free
}

// reindex leaves out the ids whose generation has gone.
func (t *idTable) reindex(size int) {
	old := t.index
	t.index, t.count = make([]uint64, size), 0
	for _, place := range old {
		if place != 0 && t.generationOf(place).bytes != 0 {
			i := t.home(place)
			for t.index[i] != 0 {
				i = t.next(i)
			}
			t.index[i] = place
			t.count++
		}
	}
}

// expire drops the generations that end by an instant.
func (t *idTable) expire(by time.Duration) {
	before := t.bytes
	for i := range t.generations {
		if g := &t.generations[i]; g.ends <= by {
			t.bytes, *g = t.bytes-g.bytes, generation{}
		}
	}
	switch {
	case t.bytes == 0:
		*t = idTable{}
	case t.bytes < before:
		t.reindex(t.count*3/2 + 1)
	}
}

// appendTo writes the record of each charge that outlasts an instant.
func (t *idTable) appendTo(buf []byte, at time.Duration) []byte {
	for _, place := range t.index {
		if place != 0 {
			if id, body, ends := t.read(place); ends > at {
				buf = state.AppendCharge(buf, id, min(ends-at, spec.MaxPeriod), body)
			}
		}
	}
	return buf
}
