package store

import (
	"errors"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
)

var errPending = errors.New("not answered yet")

func durablePair(t *testing.T) (p pair, key string) {
	p = newPair(t, Config{CommitTimeout: time.Second})
	p.policy = newPolicy(t, spec.PolicySpec{Durable: true}, "2/month")
	p.backup.policy = p.policy
	p.send()
	return p, "k"
}

// try makes a call, and gives where its outcome will be.
func (r *rig) try(c Call) *error {
	pending, outcome := r.Try(r.aim(&c), *r.now)
	if pending.Waits() {
		outcome = errPending
		r.Commit(&c, pending, func(err error) { outcome = err })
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
	outcome := p.try(allowN(key, 2))
	p.want(outcome, errPending)
	p.want(p.try(allowN(key, 1)), nil) // a denial changes nothing
	p.send()
	p.want(outcome, nil)
	if p.backup.lead(); p.backup.used(key) != 2 {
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

func TestARepeatAfterATakeoverWaitsForTheNewPrimarysDisk(t *testing.T) {
	p := newPair(t, Config{})
	p.policy = newPolicy(t, spec.PolicySpec{Durable: true}, "2/month")
	p.backup.policy = p.policy
	disk := p.backup.NewDisk(func() {})
	allow := p.once("k", "id", 1)
	p.try(allow)
	p.send()

	p.backup.lead()
	p.backup.Follow(somePartition, nil)
	repeat := p.backup.try(allow)
	p.want(repeat, errPending)
	disk.Take(1<<20, p.now.Mono, func(_ *Delta, cut Cut) {
		disk.Confirm(cut)
	})
	p.want(repeat, nil)
}

func TestADurableChangeThatNoBackupConfirmsIsWithdrawn(t *testing.T) {
	p, key := durablePair(t)
	outcome := p.try(allowN(key, 1))
	p.ExpireCommits(time.Second - 1)
	p.want(outcome, errPending)
	p.ExpireCommits(time.Second)
	p.want(outcome, ErrInDoubt)
	p.wantUsed(key, 0)

	outcome = p.try(allowN(key, 1))
	p.Close()
	p.want(outcome, ErrInDoubt)
}

func TestAnAnswerFromABackupThatWasReplacedConfirmsNothing(t *testing.T) {
	p, key := durablePair(t)
	outcome := p.try(allowN(key, 1))
	p.reader.Take(1<<20, p.now.Mono, func(_ *Delta, cut Cut) {
		p.Follow(somePartition, p.NewBackup(func() {}))
		p.reader.Confirm(cut)
	})
	p.want(outcome, errPending)
	p.Follow(somePartition, nil)
	p.want(outcome, nil)
}

func TestARepeatOfADurableCallWaitsAsTheFirstDoes(t *testing.T) {
	p, key := durablePair(t)
	a := p.allow(key).Admission
	for _, c := range []Call{p.once(key, "id", 1), correct(OpSettle, key, a, 2), correct(OpSettle, key, a, 1)} {
		p.want(p.try(c), errPending)
		repeat := p.try(c)
		p.want(repeat, errPending)
		p.send()
		p.want(repeat, nil)
	}
}

func TestWhatAPlainPolicysCallsWaitFor(t *testing.T) {
	for _, c := range []struct {
		op           Op
		amount       int64
		backup, disk bool
	}{
		{OpAllow, 0, false, false}, {OpStatus, 0, false, false}, {OpCharge, 1, false, false},
		{OpSettle, 0, true, false}, {OpRelease, 0, true, false}, {OpGiveBack, 0, true, false},
		{OpCharge, -1, true, true}, {OpGrant, 1, true, true}, {OpSetUsed, 1, true, true}, {OpReset, 0, true, true}, {OpLock, 0, true, true},
		{OpUnlock, 0, true, true}, {OpPause, 0, true, true}, {OpUnpause, 0, true, true}, {OpSetLimits, 0, true, true}, {OpClearLimits, 0, true, true},
	} {
		p := newPair(t, Config{}, "5/h", "5 concurrent ttl 1h")
		disk, a := p.NewDisk(func() {}), p.allow("k").Admission
		outcome := p.try(Call{Op: c.op, Key: "k", Ask: rule.Ask{Cost: 1}, For: day, More: &More{Admission: a, Amount: c.amount, Limits: p.policy}})
		backup := errors.Is(*outcome, errPending)
		if p.send(); backup != c.backup || errors.Is(*outcome, errPending) != c.disk {
			t.Errorf("%+v: it waited for the backup %v, and then: %v", c, backup, *outcome)
		}
		disk.Take(1<<20, p.now.Mono, func(_ *Delta, cut Cut) {
			disk.Confirm(cut)
		})
		p.want(outcome, nil)
	}
}

func TestAnAdmissionThatMeetsAnotherPrimaryIsWithdrawn(t *testing.T) {
	p, key := durablePair(t)
	other := p.backup.lead()
	outcome := other.try(other.once(key, "id", 2))
	p.allow(key)
	p.handOff(other, p.NewBackup(func() {}))
	p.want(outcome, ErrConflict)
	if v := other.do(other.once(key, "id", 2)).Verdict; v.Reason != rule.Limited || v.Usage.Used != 1 {
		t.Errorf("its repeat: %+v", v)
	}
}
