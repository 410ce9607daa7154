package store

import (
	"time"

	"github.com/ringfence/ringfence/internal/state"
)

// inboxBytes is how much of its primaries' deltas a shard gathers before it merges them.
const inboxBytes = 32 << 10

// inbox is the deltas that a shard has taken as a backup, and has yet to merge. One delta is mostly one
// key of a partition whose table is not in the processor's cache. Merged together, many share each miss.
// Nothing reads a partition before its deltas have been merged.
type inbox struct {
	records []byte
	deltas  []inboxDelta
}

type inboxDelta struct {
	part *part
	end  int // of its records
	at   time.Duration
}

// append takes records whose instants count from at.
func (sh *shard) append(pt *part, records []byte, at time.Duration) {
	in := &sh.inbox
	if disk := sh.store.disk.Load(); disk != nil && len(in.deltas) == 0 {
		disk.rouse(false)
	}
	in.records, pt.unmerged = append(in.records, records...), true
	if in.deltas = append(in.deltas, inboxDelta{pt, len(in.records), at}); len(in.records) >= inboxBytes || len(in.deltas) >= inboxBytes/16 {
		sh.mergeInbox()
	}
}

// mergeInbox merges each delta as of its arrival.
func (sh *shard) mergeInbox() {
	in := &sh.inbox
	if len(in.deltas) == 0 {
		return
	}
	now, start := sh.store.Now(false), 0
	for _, d := range in.deltas {
		d.part.unmerged = false
		sh.mergeCopy(d.part, in.records[start:d.end], d.at, now.Before(max(now.Mono-d.at, 0)))
		start = d.end
	}
	in.records, in.deltas = in.records[:0], in.deltas[:0]
}

// mergeInboxes is for the disk, which must not lag behind what has arrived.
func (s *Store) mergeInboxes() {
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		sh.mergeInbox()
		sh.mu.Unlock()
	}
}

// mergeCopy merges a primary's records. A store much smaller than its peers may have to turn some away.
func (sh *shard) mergeCopy(pt *part, records []byte, at time.Duration, now state.Now) {
	if !sh.merge(pt, records, at, int64(sh.store.cfg.MaxKeys), now) {
		sh.store.evictions.Add(1)
	}
}
