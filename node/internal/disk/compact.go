package disk

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/state"
)

const (
	compactEvery = 24 * time.Hour
	// A compaction goes in steps, so that a Durable change never waits behind more than one.
	stepEvery    = 20 * time.Millisecond
	stepShare    = 8   // a step is this part of the slack
	segmentShare = 256 // a segment counts for at least this part of it, which bounds their number
)

// compactor is the part of a Journal that bounds the directory.
type compactor struct {
	slack      int64
	stateBytes int64         // that the last compaction wrote
	compactAt  time.Duration // at the latest
	compaction *compaction   // under way, or nil
	lost       []Segment     // no longer relied on, and yet to be deleted
}

// compaction writes a snapshot of every partition, after which the older segments are obsolete.
type compaction struct {
	older          int // how many segments came before its first
	asked          int // the partitions below have been asked for
	have           [partition.Count]bool
	missing, bytes int
	nextStep       time.Duration
}

func (c *compaction) done() bool { return c != nil && c.missing == 0 }

func (j *Journal) startCompaction() {
	j.compaction = &compaction{older: len(j.segments), missing: j.store.Partitions(), nextStep: j.last}
	j.addSegment()
}

// compact starts a compaction that is due, and adds its next step to the frames.
func (j *Journal) compact(now state.Now, closing bool) {
	var size int64
	for _, s := range j.segments {
		size += max(s.Size, j.slack/segmentShare)
	}
	switch ending := closing || j.leaving.Load(); {
	case ending && j.compaction != nil && j.compaction.older > 0:
		j.compaction = nil // the older segments will do; one that has none must go on
	case !ending && j.compaction == nil && (size > 2*j.stateBytes+j.slack || now.Mono >= j.compactAt):
		j.startCompaction()
	}
	if c := j.compaction; c != nil && (closing || now.Mono >= c.nextStep) {
		for end := len(j.frames) + int(j.slack/stepShare); len(j.frames) < end && c.asked < j.store.Partitions(); c.asked++ {
			j.reader.Rewrite(c.asked)
			j.take(now)
		}
		c.nextStep = now.Mono + stepEvery
	}
}

// endCompaction is for after a write has succeeded.
func (j *Journal) endCompaction() (obsolete []Segment, ended bool) {
	c := j.compaction
	if !c.done() {
		return nil, false
	}
	// A leaver's snapshots may lack what it has handed off, which its disk must keep.
	if j.compaction = nil; j.leaving.Load() {
		return nil, false
	}
	obsolete = slices.Concat(j.lost, j.segments[:c.older])
	j.segments, j.compactor = j.segments[c.older:], compactor{slack: j.slack, stateBytes: int64(c.bytes), compactAt: j.last + compactEvery}
	return obsolete, true
}
