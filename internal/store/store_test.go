package store

import (
	"errors"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
)

func TestEntrySize(t *testing.T) {
	if size := unsafe.Sizeof(entry{}); size > 64 {
		t.Errorf("an entry is %d bytes, want at most one cache line", size)
	}
}

// A caller reads the clock, then waits for the lock while others pass.
func TestTimeNeverRunsBackwards(t *testing.T) {
	for _, limit := range []string{"1/min", "1/min calendar", "1/min sliding", "1/min burst 1", "1/min paced"} {
		r := newRig(t, Config{Alone: true}, limit)
		r.allow("k")
		r.pass(time.Minute)
		r.Sweep()
		r.pass(-time.Second)
		if v := r.allow("k"); v.Reason != rule.OK {
			t.Errorf("%s: the late caller got %+v", limit, v)
		}
		r.pass(time.Second)
		if v := r.allow("k"); v.Reason != rule.Limited || v.RetryAfter != time.Minute {
			t.Errorf("%s: the next caller got %+v", limit, v)
		}
	}
}

func TestLookingCreatesNothing(t *testing.T) {
	r := newRig(t, Config{Alone: true}, "1/min")
	for _, op := range []Op{OpAllow, OpWait, OpStatus, OpSettle, OpRelease, OpGiveBack, OpReset, OpUnlock} {
		r.do(Call{Op: op, Key: "k"})
	}
	r.do(allowN("k", 2))
	if st := r.Stats(); st != (Stats{}) {
		t.Errorf("%+v", st)
	}
}

func TestBadCalls(t *testing.T) {
	r := newRig(t, Config{Alone: true}, "1/min")
	for _, c := range []Call{
		{Op: OpLocks, Partition: -1},
		{Op: OpLocks, Partition: partition.Count},
		{Op: OpWait, Key: "k", Class: "unlisted"},
	} {
		if err := r.Do(t.Context(), r.aim(&c)); !errors.Is(err, spec.ErrInvalid) {
			t.Errorf("%+v: error %v", c, err)
		}
	}
}

func TestOnLock(t *testing.T) {
	var got []Lock
	var r *rig
	r = newRig(t, Config{Alone: true, OnLock: func(l Lock) {
		r.Stats() // would deadlock under a lock
		got = append(got, l)
	}})
	r.policy = newPolicy(t, spec.PolicySpec{Penalty: spec.Penalty{Lock: time.Minute, Grace: 1}}, "1/h")
	for range 5 {
		r.allow("k")
	}
	for _, d := range []time.Duration{time.Second, time.Hour} {
		r.do(Call{Op: OpLock, Key: "k", For: d})
	}
	if want := []Lock{{"test", "k", time.Minute, true}, {"test", "k", time.Hour, false}}; !slices.Equal(got, want) {
		t.Errorf("announced %v, want %v", got, want)
	}
}
