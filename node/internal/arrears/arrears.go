// Package arrears keeps Durable usage that the keys' holders may lack, until they have it: what
// was counted under FallbackLocal, and the ledgers of a copy that gave way to another term's.
// Ledgers add up by term, so neither counts twice, however often it is sent.
//
// It does no I/O and starts no goroutine.
package arrears

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

// termGap is how long a term may lie unused. A ledger folds its oldest terms, which then no
// longer add up, so a term must not be taken up again long after it began.
const termGap = time.Minute

// Book is safe for concurrent use.
type Book struct {
	store *store.Store
	rand  func() uint64

	mu       sync.Mutex
	term     uint64
	termEnds time.Duration
	changes  uint64
	pages    map[int]*page // by partition
	scratch  []byte
	decoder  rule.Decoder

	// With a disk:
	wake    func()
	unsaved map[int]bool // partitions
	waiting []func()
	failure error
}

// page is what is owed in one partition.
type page struct {
	keys       record.Table
	lastChange uint64
}

// New makes the book of a fallback store.
func New(fallback *store.Store, rand func() uint64) *Book {
	return &Book{store: fallback, rand: rand, pages: map[int]*page{}, unsaved: map[int]bool{}}
}

// Try makes a Durable policy's call in the fallback store. If it reports true, the answer is not
// to be given until saved is called, from any goroutine, which a failing disk may never do.
func (b *Book) Try(c *store.Call, saved func()) (waiting bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failure != nil {
		return false, b.failure
	}
	now := b.store.Now(true)
	if b.term == 0 || now.Mono >= b.termEnds {
		b.term = rule.NewTerm(now.Wall, b.rand())
	}
	now.Term, b.termEnds = b.term, now.Mono+termGap
	if _, err := b.store.Try(c, now); err != nil || !c.Verdict.Changed {
		return false, err
	}
	b.scratch = b.store.AppendLedger(b.scratch[:0], c)
	if !b.enter(c.Partition, b.scratch, 0, now) || b.wake == nil {
		return false, nil
	}
	b.waiting = append(b.waiting, saved)
	b.wake()
	return true, nil
}

// Add takes the keys of a partition that another store is about to forget. A disk has them no
// later than the write that forgets them.
func (b *Book) Add(p int, displaced *store.Bundle) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.store.Now(true)
	b.enter(p, displaced.Records, now.Ahead(displaced.At), now)
}

// enter merges into a partition's page the keys that may have ledgers, and reports whether there were any.
func (b *Book) enter(p int, records []byte, shift time.Duration, now rule.Now) (entered bool) {
	var known, merged record.Record
	var buf []byte
	// A record that cannot be read is of no use to a holder either.
	_ = record.States(record.All(records), &b.decoder, shift, func(r *record.Record, state *rule.State) {
		if !state.NeedsWall() {
			return
		}
		if b.pages[p] == nil {
			b.pages[p] = &page{}
		}
		keys := &b.pages[p].keys
		if before := new(rule.State); keys.Get(r.ID, &known) && known.ReadState(&b.decoder, 0, before) == nil {
			state.MergeLedger(before, now)
		}
		policy, key := r.Names()
		buf = record.AppendKey(buf[:0], policy, key, state, 0, now)
		_, _ = merged.Next(buf) // it has just been written
		keys.Put(&merged, 0)
		entered = true
	})
	if entered {
		b.changes++
		if b.pages[p].lastChange = b.changes; b.wake != nil {
			b.unsaved[p] = true
		}
	}
	return entered
}

// Owed lists the partitions that have arrears, in order.
func (b *Book) Owed() []int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.pages))
}

// Bundles gives a partition's arrears, and what to call once its holder has them safe.
func (b *Book) Bundles(p int) (bundles []store.Bundle, delivered func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	owed := b.pages[p]
	if owed == nil {
		return nil, func() {}
	}
	sent := owed.lastChange
	return store.Bundle{At: b.store.Now(true), LedgerOnly: true}.Fill(&owed.keys), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.pages[p] == owed && owed.lastChange == sent {
			delete(b.pages, p)
			if b.wake != nil {
				b.unsaved[p] = true
			}
		}
	}
}

// SaveWith has each change wait for a disk, which wake rouses. It is called before any change,
// and wake must not block.
func (b *Book) SaveWith(wake func()) { b.wake = wake }

// SetFailure has calls refused with err, or with nil lets them run again.
func (b *Book) SetFailure(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failure = err
}

// Pending reports whether the disk lacks something, and whether somebody waits for it.
func (b *Book) Pending() (pending, urgent bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.unsaved) > 0, len(b.waiting) > 0
}

// Rewrite has a partition's arrears taken again.
func (b *Book) Rewrite(p int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unsaved[p] = true
}

// Take shows write all the arrears of each partition that has changed, on the fallback store's
// clock. It gives what to call once they are on the disk.
func (b *Book) Take(write func(p int, records []byte)) (saved []func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range slices.Sorted(maps.Keys(b.unsaved)) {
		if b.scratch = b.scratch[:0]; b.pages[p] != nil {
			b.scratch = b.pages[p].keys.AppendTo(b.scratch)
		}
		write(p, b.scratch)
	}
	clear(b.unsaved)
	saved, b.waiting = b.waiting, nil
	return saved
}

// Now reads the clock that the records are on.
func (b *Book) Now() rule.Now { return b.store.Now(true) }
