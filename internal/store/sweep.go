package store

import (
	"time"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/state"
)

const (
	// SweepInterval is how often each shard is swept.
	SweepInterval = time.Second
	sweepBatch    = 32
	sweepRounds   = 32
	// tidyRounds is how many sweeps it takes to look at the ids of every partition.
	tidyRounds = 32
)

// Sweep drops some state that no longer matters. Decisions do the same as they go, so this is
// for stores that may lie idle.
func (s *Store) Sweep() {
	if err := s.damage.Swap(nil); err != nil {
		s.warn(damaged, "ringfence: some keys could not be read, and start from zero", "error", *err)
	}
	s.warnOf(nil)
	read := s.readWall()
	if s.cfg.Alone && s.keys.Load()+s.idBytes.Load()+s.blocks.Load() == 0 {
		return
	}
	for i := range s.shards {
		sh, _, now := s.enter(s.shards[i].first, read)
		if now.Mono >= sh.nextSweep {
			sh.sweepOnSchedule(now)
		}
		sh.mu.Unlock()
	}
}

// readWall reads both clocks, and notes how far apart they are.
func (s *Store) readWall() state.Now {
	now := s.Now(true)
	s.wallOffset.Store(now.Wall - int64(now.Mono))
	return now
}

// sweepOnSchedule goes on for as long as it finds much to drop.
func (sh *shard) sweepOnSchedule(now state.Now) {
	s := sh.store
	sh.nextSweep = now.Mono + SweepInterval
	s.readWall()
	if len(sh.inbox.deltas) == 0 {
		sh.inbox = inbox{} // an idle backup keeps no buffer
	}
	sh.mergeInbox()
	sh.sweepShares(now)
	for range sweepRounds {
		if sh.sweep(now, sweepBatch) < sweepBatch/4 {
			break
		}
	}
	sh.trim(now)
	for range max((sh.end-sh.first)/tidyRounds, 1) {
		if pt := s.parts[sh.tidyPart]; pt != nil {
			sh.countIDs(pt, func() { pt.ids.expire(now.Mono) })
			sh.forgetSettled(pt, now.Wall-int64(settledLife))
		}
		sh.tidyPart = sh.after(sh.tidyPart)
	}
}

// sweep looks at the next n keys.
func (sh *shard) sweep(now state.Now, n int) (dropped int) {
	s := sh.store
	for n = min(n, sh.size); n > 0; n-- {
		pt := s.parts[sh.sweepPart]
		for pt == nil || sh.sweepAt >= len(pt.entries) {
			sh.sweepPart, sh.sweepAt = sh.after(sh.sweepPart), 0
			pt = s.parts[sh.sweepPart]
		}
		// A key's line may yet date a charge from when the key still mattered.
		if e := &pt.entries[sh.sweepAt]; sh.isOpen(e, now) || sh.lineOf(pt, e) != nil || rule.Prune(sh.load(e, &sh.seen), now) {
			sh.sweepAt++
		} else {
			sh.remove(pt, e)
			dropped++
		}
	}
	return dropped
}

// lineOf gives a key's line, or nil.
func (sh *shard) lineOf(pt *part, e *entry) *waitLine {
	if len(sh.lines) == 0 {
		return nil
	}
	return sh.lines[KeyID{partition.Hash(sh.groupOf(e).nameHash, pt.key(e)), e.secret}]
}
