package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// needs is what must have a change before it is answered.
type needs uint8

const (
	needsBackup needs = 1 << toBackup // if the partition can have one
	needsDisk   needs = 1 << toDisk   // if there is one
)

// needsOf gives what a call's change needs. A plain charge is answered at once, and so may be lost
// with its member. A refund or a release must not be undone, and waits for the backup.
func needsOf(c *Call) needs {
	switch {
	case c.Op == OpStatus || c.Op == OpBackoff || c.Op.Admits() && (!c.Policy.Durable || c.Ask.Cost == 0):
		return 0
	case c.Policy.Durable || c.Op.ByHand() && (c.Op != OpCharge || c.More.Amount < 0):
		return needsBackup | needsDisk
	case c.Op == OpCharge:
		return 0
	}
	return needsBackup
}

// Pending is an answer that may have to wait for its change to be safe.
type Pending struct {
	needs     needs
	conflicts uint32
	through   uint64
}

// Waits reports whether the answer must wait for a Commit.
func (p Pending) Waits() bool { return p.needs != 0 }

// pendingOf follows a call. A repeat waits too: what it rests on may not be safe yet.
func (pt *part) pendingOf(c *Call) Pending {
	if pt.sharing == nil || c.Op.Admits() && c.Verdict.Reason != rule.OK && !c.Verdict.Changed {
		return Pending{}
	}
	return Pending{needsOf(c), pt.conflicts, pt.seq}
}

// commit is somebody who waits for a partition's changes to be safe.
type commit struct {
	Pending
	deadline time.Duration
	done     func(error)

	// These withdraw an admission, should it turn out not to be safe. policy is nil if there is none.
	policy    *spec.Policy
	key       []byte // a copy, since the call's may be a view of a network buffer
	admission state.Admission
}

// end tells a commit's caller, with no lock held.
func (s *Store) end(c *commit, err error) {
	done := c.done
	c.done, c.policy = nil, nil
	s.spareCommits.Put(c)
	done(err)
}

// outcome is where Await waits.
type outcome struct {
	err  chan error
	tell func(error)
}

func newOutcome() *outcome {
	errs := make(chan error, 1)
	return &outcome{errs, func(err error) { errs <- err }}
}

func (pt *part) isSafe(p Pending) bool {
	backup, disk := &pt.tracks[toBackup], &pt.tracks[toDisk]
	return (p.needs&needsBackup == 0 || pt.unbacked || backup.confirmed >= p.through) &&
		(p.needs&needsDisk == 0 || disk.reader == nil || disk.confirmed >= min(p.through, disk.noted))
}

// Commit calls done once, from any goroutine: with nil when a call's change is safe, or with
// ErrInDoubt. An admission is then withdrawn, so that a repeat is decided afresh. done must not
// block or use the store. Commit keeps no pointer to c.
func (s *Store) Commit(c *Call, pending Pending, done func(error)) {
	sh, pt, now := s.enter(c.Partition, s.Now(false))
	waiting, err := sh.commit(pt, c, pending, done, now)
	if sh.mu.Unlock(); !waiting {
		done(err)
	}
}

// Await is Commit, and blocks.
func (s *Store) Await(c *Call, pending Pending) error {
	o := s.spareOutcomes.Get().(*outcome)
	defer s.spareOutcomes.Put(o)
	s.Commit(c, pending, o.tell)
	return <-o.err
}

// commit reports false, with the outcome, if there is nothing to wait for.
func (sh *shard) commit(pt *part, c *Call, pending Pending, done func(error), now state.Now) (waiting bool, err error) {
	s := sh.store
	conflict := pending.conflicts != pt.conflicts && pending.needs&needsBackup != 0
	if !conflict && pt.isSafe(pending) {
		return false, nil
	}
	wait := s.spareCommits.Get().(*commit)
	if wait.Pending, wait.deadline, wait.done = pending, now.Mono+s.cfg.CommitTimeout, done; c.holdsSomething() {
		wait.policy, wait.key, wait.admission = c.Policy, append(wait.key[:0], c.Key...), c.Verdict.Admission
	}
	if conflict || s.closed.Load() {
		sh.withdraw(pt, wait, now)
		return false, ErrConflict
	}
	pt.commits = append(pt.commits, wait)
	s.awaited.Add(pt.number)
	// Until now nobody cared for the answers to the partition's deltas, so one more must go.
	if !pt.awaited {
		pt.awaited = true
		pt.fallBehind(&pt.tracks[toBackup], now.Mono)
		pt.fallBehind(&pt.tracks[toDisk], now.Mono)
	}
	pt.hurry(pending.needs)
	return true, nil
}

// hurry has a partition's changes cut at once.
func (pt *part) hurry(n needs) {
	for i := toBackup; i <= toDisk && pt.sharing != nil; i++ {
		if t := &pt.tracks[i]; n&(1<<i) != 0 && t.reader != nil && (t.behind || t.whole) {
			t.reader.note(pt.number, true)
		}
	}
}

// leaveAndCommit leaves the shard, and tells those whose changes have become safe.
func (sh *shard) leaveAndCommit(pt *part) {
	if len(pt.commits) == 0 {
		sh.mu.Unlock()
		return
	}
	var few [4]*commit
	ready := few[:0]
	pt.commits = slices.DeleteFunc(pt.commits, func(c *commit) bool {
		safe := pt.isSafe(c.Pending)
		if safe {
			ready = append(ready, c)
		}
		return safe
	})
	sh.mu.Unlock()
	for _, c := range ready {
		sh.store.end(c, nil)
	}
}

// failCommits ends the commits whose deadline comes by an instant. Their callers have yet to be told.
func (sh *shard) failCommits(pt *part, by time.Duration, now state.Now) (failed []*commit) {
	pt.commits = slices.DeleteFunc(pt.commits, func(c *commit) bool {
		if c.deadline <= by {
			failed = append(failed, c)
		}
		return c.deadline <= by
	})
	for _, c := range failed {
		sh.withdraw(pt, c, now)
	}
	return failed
}

func (sh *shard) withdraw(pt *part, c *commit, now state.Now) {
	if c.policy == nil {
		return
	}
	if !pt.leads {
		pt.fallback = cmp.Or(pt.fallback, sh.store.newWriter())
		now.Writer = pt.fallback
	}
	undo := Call{Op: OpGiveBack, More: &More{Admission: c.admission}}
	undo.Address(c.policy, string(c.key))
	_ = sh.run(pt, &undo, sh.store.KeyID(&undo), now) // if it cannot be, the call stays in doubt
}

// ExpireCommits ends the commits whose deadline has come. It is for one goroutine at a time.
func (s *Store) ExpireCommits(by time.Duration) {
	var late []*commit
	var still []int
	for p := range s.awaited.Take {
		sh, pt, now := s.enter(p, s.Now(false))
		if pt.sharing != nil {
			if late = append(late, sh.failCommits(pt, by, now)...); len(pt.commits) > 0 {
				still = append(still, p)
			}
		}
		sh.mu.Unlock()
	}
	for _, p := range still {
		s.awaited.Add(p)
	}
	for _, c := range late {
		s.end(c, ErrInDoubt)
	}
}
