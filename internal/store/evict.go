package store

import (
	"errors"
	"time"

	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
)

const (
	// newcomerShare is the part of a group that keys seen once may keep. Without it a new
	// key would be evicted before its second use.
	newcomerShare = 16
	// evictionSample is how many of the oldest keys are compared, to evict the one idle longest.
	evictionSample = 4
	// liveShare is the part of MaxKeys that copies cannot take from the keys decided here.
	liveShare = 8
)

func (s *Store) excess() int64 { return s.live.Load() + s.frozen.Load() - int64(s.cfg.MaxKeys) }

func (s *Store) liveFloor() int64 { return int64(max(s.cfg.MaxKeys/liveShare, 1)) }

// hasRoom reports whether a new key can be kept, if need be in place of another.
func (sh *shard) hasRoom(now rule.Now) bool {
	s := sh.store
	full := func() bool {
		live := s.live.Load()
		return s.excess() >= 0 && live >= s.liveFloor() && live <= s.protected.Load()
	}
	if !full() {
		return true
	}
	sh.sweep(now, sweepBatch) // a lock may have ended
	return !full()
}

// hasRoomForCopy leaves most choices to the holder, whose evictions reach its backup. So
// only a store much smaller than its peers turns a copy away.
func (s *Store) hasRoomForCopy(r *record.Record) bool {
	most := int64(s.cfg.MaxKeys)
	if r.Flags&record.Protected == 0 {
		most -= s.liveFloor()
	}
	return s.frozen.Load() < most
}

// trim evicts from the fullest shard until the store is within its bound, or has nothing to evict.
func (s *Store) trim() {
	over := func() bool { return s.excess() > 0 && s.live.Load() > s.liveFloor() }
	for over() {
		fullest := 0
		for i := range s.shards {
			if s.shards[i].evictable.Load() > s.shards[fullest].evictable.Load() {
				fullest = i
			}
		}
		if s.shards[fullest].evictable.Load() == 0 {
			return
		}
		sh, now := s.enter(fullest, true)
		lost := over() && sh.evictable.Load() > 0 && sh.evict(now)
		sh.mu.Unlock()
		if lost {
			s.countEvictions(1)
		}
	}
}

// evict removes a key of the policy that has most, and reports whether it was still needed.
// Keys seen once go first. They are at least a newcomerShare of the group when they do, which
// bounds how many others are passed over for each.
func (sh *shard) evict(now rule.Now) (lost bool) {
	g := sh.groups.heap[0]
	newcomersOnly := g.newcomers >= max(g.size/newcomerShare, 2)
	var victim *entry
	for compared := 0; compared < evictionSample; {
		e, _, _ := g.order.GetOldest()
		if !sh.needed(e, now) {
			sh.remove(e, now)
			return false
		}
		if e.rank == protected {
			sh.groups.unlist(e)
			continue
		}
		if newcomersOnly && e.rank == seenOnce {
			victim = e
			break
		}
		if !newcomersOnly {
			if compared++; victim == nil || sh.uses-e.usedAt > sh.uses-victim.usedAt {
				victim = e
			}
		}
		g.order.Get(e) // to the front
	}
	lost = victim.state.InUse(now) // and not only the mark of a reset
	sh.remove(victim, now)
	return lost
}

// needed reports whether a key matters, or has a line, which may yet date a charge from when it did.
func (sh *shard) needed(e *entry, now rule.Now) bool {
	return e.state.Matters(now) || len(sh.lines) > 0 && sh.lines[sh.store.idOf(e)] != nil
}

// alarm is a kind of loss, which is logged at most once in each alarmInterval.
type alarm uint8

const (
	evicting alarm = iota
	refusing
	damaged
	forgettingMemos
	alarmCount

	alarmInterval = time.Minute
)

// warn must be called with no lock held.
func (s *Store) warn(a alarm, message string, attrs ...any) {
	now, due := s.Now(false).Mono, s.alarms[a].Load()
	if s.cfg.Logger != nil && int64(now) >= due && s.alarms[a].CompareAndSwap(due, int64(now+alarmInterval)) {
		s.cfg.Logger.Warn(message, attrs...)
	}
}

func (s *Store) countEvictions(n int64) {
	s.warn(evicting, "ringfence: the store is full, so keys still in use are being forgotten; raise MaxKeys",
		"max_keys", s.cfg.MaxKeys, "evictions", s.evictions.Add(n))
}

// warnOf logs a call's error, if it is one for the operator to mend.
func (s *Store) warnOf(err error) {
	if errors.Is(err, ErrFull) {
		s.warn(refusing, "ringfence: the store is full of keys that it may not forget, so new ones are refused; raise MaxKeys",
			"max_keys", s.cfg.MaxKeys, "refused", s.refusals.Load())
	}
}
