package store

import (
	"time"

	"github.com/ringfence/ringfence/internal/rule"
)

const (
	// SweepInterval is how often each shard is swept.
	SweepInterval = time.Second
	sweepBatch    = 32
	sweepRounds   = 32
	// tidyRounds is how many sweeps it takes to look at the records of every partition.
	tidyRounds = 32
)

// Sweep drops some state that no longer matters. Decisions do the same as they go,
// so this is for stores that may lie idle.
func (s *Store) Sweep() {
	if err := s.damage.Swap(nil); err != nil {
		s.warn(damaged, "ringfence: some keys could not be read, and start from zero", "error", *err)
	}
	if s.memosCut.Swap(false) {
		s.warn(forgettingMemos, "ringfence: there are too many ids and settled costs to remember each for 10 minutes; raise MaxKeys")
	}
	if s.live.Load()+s.frozen.Load()+s.memoBytes.Load() == 0 {
		return
	}
	read := s.Now(true)
	for i := range s.shards {
		sh, now := s.enterAt(i, read)
		if now.Mono >= sh.nextSweep {
			sh.sweepOnSchedule(now)
		}
		s.leave(sh)
	}
}

// sweepOnSchedule goes on for as long as it finds much to drop.
func (sh *shard) sweepOnSchedule(now rule.Now) {
	s := sh.store
	sh.nextSweep = now.Mono + SweepInterval
	if now.Wall == 0 {
		now.Wall = s.Now(true).Wall
	}
	for range sweepRounds {
		if sh.sweep(now, sweepBatch) < sweepBatch/4 {
			break
		}
	}
	for range max(s.cfg.Partitions/len(s.shards)/tidyRounds, 1) {
		sh.tidy(sh.tidyPart, now)
		sh.tidyPart = (sh.tidyPart + len(s.shards)) % s.cfg.Partitions
	}
}

// tidy drops a partition's records that have expired.
func (sh *shard) tidy(p int, now rule.Now) {
	s := sh.store
	sh.expireMemos(p, now.Mono)
	if p >= len(s.shares) {
		return
	}
	frozen := &s.shares[p].frozen
	before := frozen.Keys()
	if frozen.Expire(now.Mono); frozen.Keys() < before {
		s.frozen.Add(int64(frozen.Keys() - before))
	}
	if s.roles[p] == heldFrozen && s.excess() >= 0 {
		sh.thaw(p, now) // only live keys can be evicted
	}
}

// sweep looks at the next n live keys.
func (sh *shard) sweep(now rule.Now, n int) (dropped int) {
	for n = min(n, sh.size); n > 0; n-- {
		e := sh.nextToSweep()
		if sh.needed(e, now) {
			sh.rerank(e, now)
			sh.sweepAt++
			continue
		}
		sh.remove(e, now)
		dropped++
	}
	return dropped
}

// nextToSweep moves the sweep on to a key, of which the shard has at least one.
func (sh *shard) nextToSweep() *entry {
	for s := sh.store; ; sh.sweepPart, sh.sweepAt = (sh.sweepPart+len(s.shards))%s.cfg.Partitions, 0 {
		for slots := s.tables[sh.sweepPart].slots; sh.sweepAt < len(slots); sh.sweepAt++ {
			if e := slots[sh.sweepAt].entry; e != nil {
				return e
			}
		}
	}
}
