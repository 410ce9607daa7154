package store

import (
	"errors"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
)

var errPending = errors.New("not answered yet")

func durablePair(t *testing.T) (p pair, key string) {
	p = newPair(t, Config{CommitTimeout: time.Second})
	p.policy = newPolicy(t, rule.Terms{Durable: true}, "2/month")
	p.backup.policy = p.policy
	p.send()
	return p, p.neighbours(somePartition, 1)[0]
}

// try makes a call, and gives where its outcome will be.
func (r *rig) try(c Call) *error {
	mustCommit, outcome := r.Try(r.aim(&c), r.now)
	if mustCommit && r.Commit(c.Partition, func(err error) { outcome = err }) {
		outcome = errPending
	}
	return &outcome
}

func (r *rig) want(outcome *error, want error) {
	r.t.Helper()
	if !errors.Is(*outcome, want) {
		r.t.Fatalf("got %v, want %v", *outcome, want)
	}
}

func TestADurableChangeIsAnsweredOnceTheBackupHasIt(t *testing.T) {
	p, key := durablePair(t)
	outcome := p.try(Call{Op: OpAllow, Key: key, Ask: rule.Ask{Cost: 2}})
	p.want(outcome, errPending)
	p.want(p.try(Call{Op: OpAllow, Key: key, Ask: rule.Ask{Cost: 1}}), nil) // a denial changes nothing
	p.send()
	p.want(outcome, nil)
	if p.backup.hold(); p.backup.used(key) != 2 {
		t.Errorf("the backup has %d used", p.backup.used(key))
	}
}

func TestADurableGrantWaitsForTheBackupToo(t *testing.T) {
	p, key := durablePair(t)
	outcome := errPending
	p.Join(p.aim(&Call{Op: OpWait, Key: key, Ask: rule.Ask{Cost: 1}}), func(_ Result, err error) { outcome = err })
	p.want(&outcome, errPending)
	p.send()
	p.want(&outcome, nil)
}

func TestARepeatOfADurableCallWaitsAsTheFirstDoes(t *testing.T) {
	p, key := durablePair(t)
	allow := p.aim(&Call{Op: OpAllow, Key: key, Ask: rule.Ask{Cost: 1}})
	allow.More = &More{Once: allow.OnceID("id"), Admission: 1}
	settle := func(cost int64) Call {
		return Call{Op: OpSettle, Key: key, Ask: rule.Ask{Cost: cost}, Receipt: rule.Receipt{Cost: 1}, More: &More{Admission: 1}}
	}
	for _, c := range []Call{*allow, settle(2), settle(1)} {
		p.want(p.try(c), errPending)
		repeat := p.try(c)
		p.want(repeat, errPending)
		p.send()
		p.want(repeat, nil)
	}
}

func TestARepeatAfterATakeoverWaitsForTheNewHoldersDisk(t *testing.T) {
	p := newPair(t, Config{})
	p.policy = newPolicy(t, rule.Terms{Durable: true}, "2/month")
	p.backup.policy = p.policy
	disk := p.backup.NewDisk(func() {})
	allow := p.aim(&Call{Op: OpAllow, Key: p.neighbours(somePartition, 1)[0], Ask: rule.Ask{Cost: 1}})
	allow.More = &More{Once: allow.OnceID("id"), Admission: 1}
	p.try(*allow)
	p.send()

	p.backup.hold()
	p.backup.Follow(somePartition, nil)
	repeat := p.backup.try(*allow)
	p.want(repeat, errPending)
	for _, cut := range disk.Take(1<<20, new([]byte)) {
		disk.Confirm(cut)
	}
	p.want(repeat, nil)
}

func TestADurableChangeThatNoBackupConfirmsIsInDoubt(t *testing.T) {
	p, key := durablePair(t)
	outcome := p.try(Call{Op: OpAllow, Key: key, Ask: rule.Ask{Cost: 1}})
	p.ExpireCommits(time.Second - 1)
	p.want(outcome, errPending)
	p.ExpireCommits(time.Second)
	p.want(outcome, ErrInDoubt)

	outcome = p.try(Call{Op: OpAllow, Key: key, Ask: rule.Ask{Cost: 1}})
	p.Close()
	p.want(outcome, ErrInDoubt)
}

func TestAnAnswerFromABackupThatWasReplacedConfirmsNothing(t *testing.T) {
	p, key := durablePair(t)
	outcome := p.try(Call{Op: OpAllow, Key: key, Ask: rule.Ask{Cost: 1}})
	for _, cut := range p.reader.Take(1<<20, new([]byte)) {
		p.Follow(somePartition, p.NewBackup(func() {}))
		p.reader.Confirm(cut)
	}
	p.want(outcome, errPending)
	p.Follow(somePartition, nil)
	p.want(outcome, nil)
}

func TestIdsMoveWithTheirKeyAndHaveABoundOfTheirOwn(t *testing.T) {
	p := newPair(t, Config{MaxKeys: 10}, "1000000000/h")
	key := p.neighbours(somePartition, 1)[0]
	once := func(r *rig, id string) {
		c := r.aim(&Call{Op: OpAllow, Key: key, Ask: rule.Ask{Cost: 1}})
		c.More = &More{Once: c.OnceID(id), Admission: r.cfg.Rand() | 1}
		r.do(*c)
	}
	ids := numbered("id", 120_000)
	for _, id := range ids {
		once(p.rig, id)
		p.pass(time.Millisecond)
	}
	if size := p.memoBytes.Load(); size > minMemoBytes+1000 {
		t.Errorf("they take %d bytes", size)
	}
	p.send()
	p.backup.hold()
	if once(p.backup, ids[len(ids)-1]); p.backup.used(key) != int64(len(ids)) {
		t.Errorf("after a repeat of the latest, %d are used", p.backup.used(key))
	}
	p.pass(memoLife)
	for range tidyRounds {
		p.pass(SweepInterval)
		p.Sweep()
	}
	if size := p.memoBytes.Load(); size != 0 {
		t.Errorf("%d bytes outlive them", size)
	}
	p.checkBooks()
}
