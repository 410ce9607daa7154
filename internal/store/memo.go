package store

import (
	"time"

	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
)

const (
	memoLife = 10 * time.Minute
	// Memos may take memoBytesPerKey for each of MaxKeys, and at least minMemoBytes. A
	// partition within an even share of that never loses one, so they may take twice as much.
	memoBytesPerKey = 128
	minMemoBytes    = 8 << 20
	// maxPartitionMemoBytes leaves room for the keys in a piece.
	maxPartitionMemoBytes = MaxPieceBytes / 2
	// memoCut is the part of its memos' span of ages that a partition forgets to make room.
	memoCut = 8
)

// MemoID names a memo: a small record that is kept for a while beside a key, and moves with it.
type MemoID = record.MemoID

// recall gives a memo's body, which is good until the next is remembered.
func (sh *shard) recall(c *Call, id MemoID, now rule.Now) (body []byte, ok bool) {
	memos := sh.store.memos[c.Partition]
	if memos == nil {
		return nil, false
	}
	var r record.Record
	sh.scratch = record.AppendMemoID(sh.scratch[:0], c.Policy.Name, c.Key, id)
	if !memos.Get(sh.scratch, &r) || now.Mono >= r.Expires(0) {
		return nil, false
	}
	return r.Body, true
}

func (sh *shard) remember(c *Call, id MemoID, body []byte, now rule.Now) {
	var r record.Record
	sh.scratch = record.AppendMemo(sh.scratch[:0], c.Policy.Name, c.Key, id, body, memoLife, now)
	_, _ = r.Next(sh.scratch) // it has just been written
	sh.putMemo(c.Partition, &r, 0)
	sh.noteRecord(c.Partition, r.Raw, now)
	if shares := sh.store.shares; shares != nil && c.Policy.Durable {
		shares[c.Partition].lastMemo = shares[c.Partition].seq
	}
}

// putMemo keeps a memo whose writer's clock is behind the store's by shift.
func (sh *shard) putMemo(p int, r *record.Record, shift time.Duration) {
	s := sh.store
	if memos := s.memos[p]; memos != nil && s.memosAreFull(memos) {
		oldest, newest := memos.Soonest(), sh.latest+memoLife
		sh.expireMemos(p, oldest+max(newest-oldest, 0)/memoCut)
		s.memosCut.Store(true)
	}
	if s.memos[p] == nil {
		s.memos[p] = &record.Table{}
	}
	memos := s.memos[p]
	before := memos.Size()
	memos.Put(r, shift)
	s.memoBytes.Add(int64(memos.Size() - before))
}

func (s *Store) memosAreFull(memos *record.Table) bool {
	budget, size := max(int64(s.cfg.MaxKeys)*memoBytesPerKey, minMemoBytes), int64(memos.Size())
	return size >= maxPartitionMemoBytes || size > budget/int64(s.cfg.Partitions) && s.memoBytes.Load() >= budget
}

// expireMemos forgets the memos of a partition that end by an instant.
func (sh *shard) expireMemos(p int, by time.Duration) {
	s := sh.store
	memos := s.memos[p]
	if memos == nil {
		return
	}
	before := memos.Size()
	memos.Expire(by)
	if s.memoBytes.Add(int64(memos.Size() - before)); memos.Len() == 0 {
		s.memos[p] = nil
	}
}
