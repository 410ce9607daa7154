package disk

import (
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
)

const (
	// gap is how long changes that nobody waits for gather, so that those to one key are written once.
	gap = 700 * time.Millisecond
	// checkEvery is how often an idle directory is looked at, and one that fails is tried again.
	checkEvery = time.Second
	writeBytes = 4 << 20

	// A key's cell and its charge must outlive a crash together or not at all, so a delta with
	// changes is split only if it is huge. One without any is split finely, to make damage cheap.
	changedFrameBytes   = 256 << 10
	unchangedFrameBytes = 4 << 10
)

// ErrLost is the outcome of a Write that found one of its Segments missing or too short.
var ErrLost = errors.New("it has been deleted, replaced or cut short")

// Write appends to a segment, syncs it, and then checks the directory. With no Data, it only checks.
type Write struct {
	Name     string
	Create   bool // the file is to be made, in place of any that a failed Write left
	Data     []byte
	Segments []Segment // that the directory must have afterwards; the last is Name
}

// Journal decides what is written and deleted, and when. Read each of a directory's [Segments],
// make the write of Begin, and Follow; from then on, call Next and Written whenever Due says.
// ID, Roster, SetRoster, SetFailure, Leave and Lag are safe for concurrent use.
type Journal struct {
	store   *store.Store
	reader  *store.Reader
	framing framing
	random  func() uint64

	head    atomic.Pointer[head]
	leaving atomic.Bool
	oldest  atomic.Int64 // of the changes that have been cut, and are not synced

	segments []Segment     // oldest first; the last is being written
	number   uint64        // of the last
	recorded *head         // the last that was written
	write    *Write        // under way, or to be tried again
	failures int           // of that write
	last     time.Duration // when Next was last called
	closed   bool          // whether it was closing then

	frames []byte
	cuts   []store.Cut
	compactor
}

// NewJournal is for a directory whose segments may take slack bytes besides twice the state. Its id,
// if it has none, and its salts come from random.
func NewJournal(s *store.Store, cluster string, slack int64, random func() uint64) *Journal {
	j := &Journal{store: s, framing: framingOf(cluster), random: random, compactor: compactor{slack: slack}}
	j.head.Store(&head{Format: format, Cluster: string([]rune(cluster)), ID: max(random(), 1)}) // as JSON will give it back
	j.oldest.Store(int64(spec.Forever))
	return j
}

// Begin gives the write that starts this run's segment. It is not passed to Written.
func (j *Journal) Begin() *Write {
	j.last = j.store.Now(false).Mono - gap
	j.startCompaction()
	w := j.prepare()
	j.segments = w.Segments
	return w
}

// Follow starts taking the store's changes. wake has Due asked again; it runs under a lock, and must not block.
func (j *Journal) Follow(wake func()) { j.reader = j.store.NewDisk(wake) }

// ID names the directory, and is never 0.
func (j *Journal) ID() uint64 { return j.head.Load().ID }

// Roster is what SetRoster was last given, in this run or an earlier one.
func (j *Journal) Roster() []uint64 { return slices.Clone(j.head.Load().Roster) }

// SetRoster makes a write due at once, if ids are new.
func (j *Journal) SetRoster(ids []uint64) {
	if h := *j.head.Load(); !slices.Equal(ids, h.Roster) {
		h.Roster = slices.Clone(ids)
		j.head.Store(&h)
	}
}

// Leave has every segment kept from now on. It must be called before the store drops what it hands off.
func (j *Journal) Leave() { j.leaving.Store(true) }

// Due says how long to wait before calling Next.
func (j *Journal) Due(now time.Duration) time.Duration {
	due := j.last + checkEvery
	switch pending, urgent := j.reader.Pending(); {
	case j.Failing():
	case j.failures > 0 || urgent || j.head.Load() != j.recorded:
		due = now
	case j.compaction != nil:
		due = j.compaction.nextStep
	case pending:
		due = j.last + gap
	}
	return max(due-now, 0)
}

// Next gives what to write, which is good until Written. It gives nil only if closing, once nothing is left.
func (j *Journal) Next(closing bool) *Write {
	now := j.store.Now(true)
	if j.last = now.Mono; j.write == nil {
		j.take(now)
		j.compact(now, closing)
	}
	j.write = j.prepare()
	if closing && j.closed && len(j.write.Data) == 0 && len(j.cuts) == 0 && j.compaction == nil {
		return nil
	}
	j.closed = closing
	return j.write
}

// prepare puts the head, when that is due, on both sides of the frames, so that no one fault takes it.
func (j *Journal) prepare() *Write {
	segments := slices.Clone(j.segments)
	current, data := &segments[len(segments)-1], j.frames
	create := current.Size == 0
	if h := j.head.Load(); create || h != j.recorded || j.compaction.done() {
		body, _ := json.Marshal(h) // none of its fields can fail
		framed := j.framing.append(nil, frame{partition: headPartition, body: body})
		data, j.recorded = slices.Concat(framed, data, framed), h
	}
	setSalt(data, current.salt)
	current.Size += int64(len(data))
	return &Write{current.Name, create, data, segments}
}

// take frames what the store has for the disk.
func (j *Journal) take(now state.Now) {
	j.reader.Take(writeBytes, now.Mono, func(delta *store.Delta, cut store.Cut) {
		j.oldest.Store(min(j.oldest.Load(), int64(cut.Since)))
		j.cuts = append(j.cuts, cut)
		start, most := len(j.frames), changedFrameBytes
		if cut.Since == spec.Forever {
			most = unchangedFrameBytes
		}
		for rest := delta.Records; len(rest) > 0; {
			n := wholeRecords(rest, most)
			j.frames, rest = j.framing.append(j.frames, frame{delta.Partition, now.Wall, rest[:n]}), rest[n:]
		}
		if c := j.compaction; c != nil && delta.Whole && !c.have[delta.Partition] {
			c.have[delta.Partition], c.missing, c.bytes = true, c.missing-1, c.bytes+len(j.frames)-start
		}
	})
}

// wholeRecords gives the length of the first records that come to about most bytes.
func wholeRecords(records []byte, most int) (n int) {
	for r := range state.Records(records) {
		if n += len(r.Raw); n >= most {
			return n
		}
	}
	return len(records)
}

// Written takes the outcome of the last Write. If that ended a compaction, it gives the segments to delete.
//
// A write that failed is given again in a new segment, since a sync that has failed once may then
// succeed with its data lost. If it fails there too, Durable changes are refused with err until it
// succeeds. Meanwhile the store gathers its changes, in bounded memory.
func (j *Journal) Written(err error) (obsolete []Segment, compacted bool) {
	if err != nil {
		if j.failures++; j.Failing() {
			j.SetFailure(err)
		}
		if errors.Is(err, ErrLost) {
			written := slices.DeleteFunc(j.segments, func(s Segment) bool { return s.Size == 0 && !s.Damaged })
			j.lost, j.segments = append(j.lost, written...), nil
			j.startCompaction()
		} else if !j.write.Create {
			j.addSegment()
		}
		return nil, false
	}
	j.SetFailure(nil)
	j.oldest.Store(int64(spec.Forever))
	for _, cut := range j.cuts {
		j.reader.Confirm(cut)
	}
	if len(j.frames) == 0 {
		j.frames = nil // an idle member keeps no buffer
	}
	j.segments, j.write, j.failures, j.frames, j.cuts = j.write.Segments, nil, 0, j.frames[:0], j.cuts[:0]
	return j.endCompaction()
}

// Failing reports whether the last Write has failed in a new segment too.
func (j *Journal) Failing() bool { return j.failures > 1 }

// SetFailure has Durable changes refused with err, which wraps store.ErrDisk, until a Write succeeds.
func (j *Journal) SetFailure(err error) { j.reader.SetFailure(err) }

// Lag is the age of the oldest change that has yet to be synced.
func (j *Journal) Lag() time.Duration {
	// A change moves from the store to a write, so looking in this order cannot miss it for long.
	_, oldest := j.store.Behind()
	now := j.store.Now(false).Mono
	return now - min(now, oldest, time.Duration(j.oldest.Load()))
}
