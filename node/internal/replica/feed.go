package replica

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/leadership"
)

const (
	// Batches are small and frequent, so that none holds up the calls behind it. A member that has
	// many backups spaces them further, since each costs a frame.
	gapPerFeed = 6 * time.Millisecond
	longestGap = 20 * time.Millisecond
	batchBytes = 48 << 10
	window     = 4 // batches in flight
	// retryAfter spaces the offers of a partition to a member that holds it too.
	retryAfter = 100 * time.Millisecond
)

// Carrier is the stream that a Feed is sent on.
type Carrier interface {
	// Wake has Due asked again soon. It must not block.
	Wake()
}

// Feed is the changes on their way to one member. It is safe for concurrent use.
type Feed struct {
	replica *Replica
	reader  *store.Reader
	carrier atomic.Pointer[Carrier]
	waiting atomic.Bool // a batch is unanswered

	mu       sync.Mutex
	last     uint64 // the number of the latest batch
	cutAt    time.Duration
	inFlight []batch
	parked   []int // partitions that the member holds too
	parkedAt time.Duration
	spare    []store.Cut
}

type batch struct {
	number uint64
	since  time.Duration // of its oldest change
	cuts   []store.Cut
}

func (f *Feed) wake() {
	if c := f.carrier.Load(); c != nil {
		(*c).Wake()
	}
}

// Attach moves the feed to a stream. What was in flight on another may never arrive, or may be
// overtaken, so those partitions go again whole.
func (f *Feed) Attach(c Carrier) {
	if on := f.carrier.Load(); on != nil && *on == c {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.carrier.Store(&c)
	f.abandon()
}

func (f *Feed) abandon() {
	for _, b := range f.inFlight {
		for _, cut := range b.cuts {
			f.reader.Refused(cut, 0, false)
		}
	}
	f.inFlight = nil
	f.waiting.Store(false)
	f.wake() // the window has room again
}

// Due says how long c should wait before it calls Next: spec.Forever means until it is woken.
func (f *Feed) Due(c Carrier, now time.Duration) time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.due(c, now)
}

func (f *Feed) due(c Carrier, now time.Duration) time.Duration {
	if on := f.carrier.Load(); on == nil || *on != c || len(f.inFlight) >= window {
		return spec.Forever
	}
	due := spec.Forever
	if len(f.parked) > 0 {
		due = max(f.parkedAt+retryAfter-now, 0)
	}
	switch pending, urgent := f.reader.Pending(); {
	case urgent:
		return 0
	case pending:
		gap := min(gapPerFeed*time.Duration(f.replica.feedCount.Load()), longestGap)
		return min(due, max(f.cutAt+gap-now, 0))
	}
	return due
}

// Next shows write the deltas of a batch, if one is due, and gives its number; 0 means that there
// was none. A delta is good until write returns.
func (f *Feed) Next(c Carrier, now time.Duration, write func(*store.Delta)) (number uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.due(c, now) > 0 {
		return 0
	}
	if len(f.parked) > 0 && now >= f.parkedAt+retryAfter {
		for _, p := range f.parked {
			f.reader.Retry(p)
		}
		f.parked = nil
	}
	b := batch{f.last + 1, spec.Forever, f.spare[:0]}
	f.reader.Take(batchBytes, now, func(delta *store.Delta, cut store.Cut) {
		write(delta)
		b.since, b.cuts = min(b.since, cut.Since), append(b.cuts, cut)
	})
	if f.cutAt = now; len(b.cuts) == 0 {
		return 0
	}
	f.last, f.inFlight, f.spare = b.number, append(f.inFlight, b), nil
	f.waiting.Store(true)
	return b.number
}

// Answered takes the member's answer to a batch. Answers come in order.
func (f *Feed) Answered(number uint64, rejected []store.Rejection, now time.Duration) {
	f.mu.Lock()
	if len(f.inFlight) == 0 || f.inFlight[0].number != number {
		f.mu.Unlock()
		return // it was abandoned
	}
	cuts, wasFull := f.inFlight[0].cuts, len(f.inFlight) >= window
	f.inFlight = slices.Delete(f.inFlight, 0, 1)
	f.waiting.Store(len(f.inFlight) > 0)
	if len(rejected) > 0 {
		f.reject(cuts, rejected, now)
	}
	f.mu.Unlock()

	// Confirming answers callers, and so is done with no lock held. A cut that was rejected
	// belongs to an epoch that has ended, and confirms nothing.
	for _, cut := range cuts {
		f.reader.Confirm(cut)
	}
	f.mu.Lock()
	f.spare = cuts
	f.mu.Unlock()
	if wasFull || len(rejected) > 0 {
		f.wake()
	}
}

func (f *Feed) reject(cuts []store.Cut, rejected []store.Rejection, now time.Duration) {
	byPartition := make(map[int]store.Rejection, len(rejected))
	for _, r := range rejected {
		byPartition[r.Partition] = r
	}
	for _, cut := range cuts {
		r, ok := byPartition[cut.Partition]
		if !ok {
			continue
		}
		if f.reader.Refused(cut, r.Version, r.Leading); r.Leading {
			if len(f.parked) == 0 {
				f.parkedAt = now
			}
			f.parked = append(f.parked, cut.Partition)
		}
	}
}

func (f *Feed) oldest() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	oldest := spec.Forever
	for _, b := range f.inFlight {
		oldest = min(oldest, b.since)
	}
	return oldest
}

// Pack gives the contents of hand-offs, with their instants counted from now. It leaves out a
// partition that has come back since, and so is no longer to be handed off.
func (f *Feed) Pack(handOffs []leadership.HandOff, now time.Duration) (deltas []store.Delta) {
	for _, h := range handOffs {
		if d, ok := f.reader.Pack(h.Partition, h.Version, now); ok {
			deltas = append(deltas, d)
		}
	}
	return deltas
}
