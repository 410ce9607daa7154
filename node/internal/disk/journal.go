package disk

import (
	"bytes"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/arrears"
)

const (
	// gap is how long changes that nobody waits for gather, so that those to one key are written once.
	gap = 700 * time.Millisecond
	// holdLimit is how long a premature piece waits for a backup, which may be gone.
	holdLimit  = 500 * time.Millisecond
	retryAfter = time.Second
	batchBytes = 4 << 20
)

// Write is one change to a file, to be made wholly or not at all.
type Write struct {
	Head   []byte // replaces the file's
	Number uint64
	Batch  []byte
	First  uint64 // the batches before it are to be deleted
}

// Journal decides what is written to a file, and when. Only Lag is safe for concurrent use.
type Journal struct {
	store   *store.Store
	reader  *store.Reader
	arrears *arrears.Book
	cluster string
	space   space
	oldest  atomic.Int64 // of the changes that have been cut, and are not written

	held    []heldPiece
	write   *Write // under way, or to be tried again
	cuts    []store.Cut
	saved   []func()
	notYet  time.Duration // what nobody waits for is not written before
	batch   []byte
	scratch []byte
}

// heldPiece is premature, or follows one of its partition that is.
type heldPiece struct {
	piece
	cut   store.Cut
	until time.Duration
}

// NewJournal starts following an empty store, and its arrears. The file may take slack bytes besides
// a multiple of the state. wake has Due asked again; it runs under a lock, and must not block.
func NewJournal(s *store.Store, owed *arrears.Book, cluster string, slack int, wake func()) *Journal {
	j := &Journal{store: s, reader: s.NewDisk(wake), arrears: owed, cluster: cluster, space: newSpace(slack)}
	j.oldest.Store(int64(rule.Forever))
	owed.SaveWith(wake)
	return j
}

// EmptyHead is the head of a file that has no batch yet.
func EmptyHead(cluster string) []byte { return head{format, 1, 1, cluster}.encode() }

// Due says how long to wait before calling Next: rule.Forever means until woken.
func (j *Journal) Due(now time.Duration) time.Duration {
	pending, urgent := j.reader.Pending()
	owed, awaited := j.arrears.Pending()
	due := rule.Forever
	switch {
	case j.write != nil:
		return max(j.notYet-now, 0)
	case urgent || awaited:
		return 0
	case pending || owed:
		due = max(j.notYet-now, 0)
	}
	if len(j.held) > 0 {
		due = min(due, max(j.held[0].until-now, 0))
	}
	return due
}

// Next gives what to write, which is good until Written, or nil if there is nothing. If
// closing, it holds nothing back.
func (j *Journal) Next(closing bool) *Write {
	if j.write != nil {
		return j.write
	}
	now := j.store.Now(true)
	if !closing {
		j.space.reclaim(j.rewrite)
	}
	j.batch, j.notYet = beginBatch(j.batch[:0], now), now.Mono+gap
	empty := len(j.batch)
	j.takeChanges(now.Mono)
	j.release(now.Mono, closing)
	j.takeArrears(now)
	if len(j.batch) == empty {
		j.batch, j.scratch = nil, nil
		return nil
	}
	number, first := j.space.endBatch(len(j.batch))
	j.batch = endBatch(j.batch, j.cluster, number)
	j.write = &Write{head{format, first, number + 1, j.cluster}.encode(), number, j.batch, first}
	return j.write
}

func (j *Journal) rewrite(shelf int) {
	if shelf < partition.Count {
		j.reader.Rewrite(shelf)
	} else {
		j.arrears.Rewrite(shelf - partition.Count)
	}
}

func (j *Journal) add(p *piece) {
	before := len(j.batch)
	j.batch = p.appendTo(j.batch)
	j.space.add(p, len(j.batch)-before)
}

func (j *Journal) takeChanges(now time.Duration) {
	var blocked [partition.Count]bool
	for i := range j.held {
		blocked[j.held[i].shelf] = true
	}
	for taken, cut := range j.reader.Take(batchBytes, &j.scratch) {
		j.oldest.Store(min(j.oldest.Load(), int64(cut.Since)))
		p := piece{taken.Partition, taken.Whole, taken.Began, taken.Records}
		if blocked[p.shelf] = blocked[p.shelf] || j.reader.Premature(cut); blocked[p.shelf] {
			p.records = bytes.Clone(p.records)
			j.held = append(j.held, heldPiece{p, cut, now + holdLimit})
		} else {
			j.add(&p)
			j.cuts = append(j.cuts, cut)
		}
	}
}

// release adds the held pieces that need wait no longer, in their order.
func (j *Journal) release(now time.Duration, all bool) {
	var blocked [partition.Count]bool
	j.held = slices.DeleteFunc(j.held, func(h heldPiece) bool {
		if blocked[h.shelf] = blocked[h.shelf] || !all && now < h.until && j.reader.Premature(h.cut); blocked[h.shelf] {
			return false
		}
		j.add(&h.piece)
		j.cuts = append(j.cuts, h.cut)
		return true
	})
}

func (j *Journal) takeArrears(now rule.Now) {
	shift := now.Ahead(j.arrears.Now())
	j.saved = j.arrears.Take(func(p int, records []byte) {
		j.scratch = j.scratch[:0]
		for r := range record.All(records) {
			j.scratch = r.AppendTo(j.scratch, shift)
		}
		j.add(&piece{shelf: partition.Count + p, whole: true, records: j.scratch})
	})
}

// Written takes the outcome of the last Write. One that failed is given again after a while, and
// meanwhile the store gathers its changes in bounded memory.
func (j *Journal) Written(err error) {
	if j.SetFailure(err); err != nil {
		j.notYet = j.store.Now(false).Mono + retryAfter
		return
	}
	oldest := rule.Forever
	for i := range j.held {
		oldest = min(oldest, j.held[i].cut.Since)
	}
	j.oldest.Store(int64(oldest))
	for _, cut := range j.cuts {
		j.reader.Confirm(cut)
	}
	for _, saved := range j.saved {
		saved()
	}
	j.write, j.cuts, j.saved = nil, j.cuts[:0], nil
}

// SetFailure has Durable changes refused with err until a Write succeeds.
func (j *Journal) SetFailure(err error) {
	j.reader.SetFailure(err)
	j.arrears.SetFailure(err)
}

// Lag is the age of the oldest change that has yet to be written.
func (j *Journal) Lag() time.Duration {
	// A change moves from the store to a batch, so looking in this order cannot miss it for long.
	_, oldest := j.store.Behind()
	if oldest = min(oldest, time.Duration(j.oldest.Load())); oldest == rule.Forever {
		return 0
	}
	return max(j.store.Now(false).Mono-oldest, 0)
}
