package store

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
)

// How a call can go without an answer. Package limiter exports the first.
var (
	ErrUnavailable = errors.New("ringfence: no member answered")
	// ErrInDoubt is the ErrUnavailable of a call that may have had its effect.
	ErrInDoubt = fmt.Errorf("%w in time, so the call may or may not have been counted", ErrUnavailable)
)

// commit is somebody who waits for a partition's changes, up to a number, to be safe.
type commit struct {
	through  uint64
	deadline time.Duration
	done     func(error)
}

// safeThrough is the number of the last change that every reader has.
func (share *share) safeThrough() uint64 {
	through := share.seq
	if !share.alone {
		through = share.tracks[toBackup].confirmed
	}
	if disk := &share.tracks[toDisk]; disk.reader != nil {
		through = min(through, disk.confirmed)
	}
	return through
}

// Commit waits for all of a partition's changes so far to be with its backup, if it can
// have one, and on the disk, if there is one. It reports false if they are already. Otherwise it
// calls done once, from any goroutine: with nil, or with ErrInDoubt from the first ExpireCommits
// past the CommitTimeout. done must not block or use the store.
func (s *Store) Commit(p int, done func(error)) (waiting bool) {
	sh := s.lock(p)
	defer sh.mu.Unlock()
	return sh.commit(p, done)
}

func (s *Store) awaitCommit(p int) error {
	done := make(chan error, 1)
	if !s.Commit(p, func(err error) { done <- err }) {
		return nil
	}
	return <-done
}

// answerDurably makes no change that is known to have no disk to go to, and reports whether it made one.
func (sh *shard) answerDurably(c *Call, id ID, now rule.Now) (changed bool, err error) {
	s := sh.store
	if err := s.diskFailure(); err != nil && c.Op != OpStatus {
		return false, err
	}
	before := s.changeNumber(c.Partition)
	err = sh.answerBesideLine(c, id, now)
	return err == nil && s.changeNumber(c.Partition) != before, err
}

// reaffirm makes an empty change, for an answer that rests on an earlier one. That may not be
// safe yet, or may have come from a holder that died before its disk had it.
func (sh *shard) reaffirm(p int, now rule.Now) { sh.noteRecord(p, nil, now) }

// changeNumber is that of a partition's latest change. A store that stands alone numbers none.
func (s *Store) changeNumber(p int) uint64 {
	if s.shares == nil {
		return 0
	}
	return s.shares[p].seq
}

func (sh *shard) commit(p int, done func(error)) (waiting bool) {
	s := sh.store
	share := &s.shares[p]
	if share.safeThrough() >= share.seq {
		return false
	}
	if s.closed.Load() {
		done(ErrInDoubt) // nothing is left to expire it
		return true
	}
	share.commits = append(share.commits, commit{share.seq, sh.latest + s.cfg.CommitTimeout, done})
	s.awaited.Add(p)
	// Until now nobody cared for the answers to the partition's pieces, so one more must go.
	if !share.durable {
		share.durable = true
		for i := range share.tracks {
			share.tracks[i].fallBehind(p, sh.latest)
		}
	}
	sh.hurry(p, trackCount)
	return true
}

// hurry has a partition's changes cut at once for the first n tracks.
func (sh *shard) hurry(p, n int) {
	for i := 0; i < n && sh.store.shares != nil; i++ {
		if t := &sh.store.shares[p].tracks[i]; t.reader != nil && (t.behind || t.whole) {
			t.reader.note(p, true)
		}
	}
}

// leaveAndCommit leaves the shard, and tells those whose changes have become safe.
func (sh *shard) leaveAndCommit(p int) {
	share := &sh.store.shares[p]
	safe, n := share.safeThrough(), 0
	for n < len(share.commits) && share.commits[n].through <= safe {
		n++
	}
	if share.diskWaits {
		share.diskWaits = false
		share.tracks[toDisk].reader.rouse(true)
	}
	var few [4]commit
	ready := append(few[:0], share.commits[:n]...)
	share.commits = slices.Delete(share.commits, 0, n)
	sh.store.leave(sh)
	for _, c := range ready {
		c.done(nil)
	}
}

// ExpireCommits ends the commits whose deadline has come. It is for one goroutine at a time.
func (s *Store) ExpireCommits(now time.Duration) {
	var late []commit
	var still []int
	for p := range s.awaited.Take {
		sh := s.lock(p)
		share := &s.shares[p]
		share.commits = slices.DeleteFunc(share.commits, func(c commit) bool {
			if c.deadline <= now {
				late = append(late, c)
			}
			return c.deadline <= now
		})
		if len(share.commits) > 0 {
			still = append(still, p)
		}
		sh.mu.Unlock()
	}
	for _, p := range still {
		s.awaited.Add(p)
	}
	for _, c := range late {
		c.done(ErrInDoubt)
	}
}

// diskFailure is why a Durable change cannot be made now, or nil.
func (s *Store) diskFailure() error {
	if disk := s.disk.Load(); disk != nil {
		if err := disk.failure.Load(); err != nil {
			return *err
		}
	}
	return nil
}
