package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/state"
)

const (
	// settledLife is how long it is known that an admission was settled: a monthly window, and the next.
	settledLife = 64 * 24 * time.Hour
	// A store keeps a block for each of MaxKeys. A partition may have minBlocks whatever the others
	// have, and never more than maxBlocks.
	minBlocks, maxBlocks = 64, 1 << 16
)

// settledBlocks says which of a partition's admissions have been settled, at a bit for each.
type settledBlocks struct {
	blocks []state.Settled // by writer and block
	floor  int64           // admissions up to this wall time may have been settled, and forgotten
}

func (t *settledBlocks) search(writer, block uint64) (int, bool) {
	return slices.BinarySearchFunc(t.blocks, state.Settled{Writer: writer, Block: block}, func(a, b state.Settled) int {
		return cmp.Or(cmp.Compare(a.Writer, b.Writer), cmp.Compare(a.Block, b.Block))
	})
}

// mayHave reports whether an admission has been settled, or if it is old, whether that is no longer known.
func (t *settledBlocks) mayHave(r *state.Receipt, old bool) bool {
	i, found := t.search(r.Writer, r.Number/64)
	return found && t.blocks[i].Bits&(1<<(r.Number%64)) != 0 || old && t.floor > 0 && r.Wall <= t.floor
}

// putSettled merges in a block. One with no bits stands for the floor.
func (sh *shard) putSettled(pt *part, b state.Settled, now state.Now) {
	t, s := &pt.settled, sh.store
	switch i, found := t.search(b.Writer, b.Block); {
	case b.Bits == 0:
		t.floor = max(t.floor, min(b.Wall, now.Wall))
	case !found:
		t.blocks = slices.Insert(t.blocks, i, b)
		if n := len(t.blocks); s.blocks.Add(1) > int64(s.cfg.MaxKeys) && n > minBlocks || n > maxBlocks {
			byAge := slices.SortedFunc(slices.Values(t.blocks), func(a, b state.Settled) int { return cmp.Compare(a.Wall, b.Wall) })
			sh.forgetSettled(pt, byAge[n/4].Wall)
		}
	case t.blocks[i].Bits|b.Bits == t.blocks[i].Bits:
		return
	default:
		t.blocks[i].Bits, t.blocks[i].Wall = t.blocks[i].Bits|b.Bits, max(t.blocks[i].Wall, b.Wall)
	}
	if pt.sharing != nil {
		sh.record = state.AppendSettled(sh.record[:0], b)
		sh.noteRecord(pt, sh.record, now)
	}
}

// forgetSettled drops the blocks of the admissions up to a wall time.
func (sh *shard) forgetSettled(pt *part, through int64) {
	t, before := &pt.settled, len(pt.settled.blocks)
	t.blocks = slices.DeleteFunc(t.blocks, func(b state.Settled) bool {
		if b.Wall <= through {
			t.floor = max(t.floor, b.Wall)
		}
		return b.Wall <= through
	})
	if sh.store.blocks.Add(int64(len(t.blocks) - before)); len(t.blocks) == 0 {
		t.blocks = nil
	}
}

func (t *settledBlocks) appendTo(buf []byte) []byte {
	if t.floor > 0 {
		buf = state.AppendSettled(buf, state.Settled{Wall: t.floor})
	}
	for _, b := range t.blocks {
		buf = state.AppendSettled(buf, b)
	}
	return buf
}
