package store

import (
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringfence/ringfence/internal/rule"
)

const somePartition = 1234

// copyTo exports into a store with the same clock, and lists the keys sent.
func (r *rig) copyTo(to *rig, all bool) (keys []string) {
	var entries []Entry
	r.Export(somePartition, all, func(e Entry, now rule.Now) {
		state := &rule.State{Origin: e.State.Origin}
		for i := range e.State.Len() {
			state.Add(*e.State.At(i)) // these tests use no limit that has marks
		}
		if record, ok := e.State.Record(now); ok {
			state.SetRecord(record)
		}
		e.State = state
		entries, keys = append(entries, e), append(keys, e.Key)
	})
	to.now = r.now
	to.Import(somePartition, func(_ rule.Now, add func(Entry)) {
		for _, e := range entries {
			add(e)
		}
	})
	return keys
}

func holderAndBackup(t *testing.T) (holder, backup *rig) {
	holder, backup = newRig(t, Config{MaxKeys: 1000}, "5/min"), newRig(t, Config{MaxKeys: 1000}, "5/min")
	holder.Hold(somePartition)
	return holder, backup
}

func TestOnlyAHolderDecides(t *testing.T) {
	r, _ := holderAndBackup(t)
	key := r.neighbours(somePartition, 1)[0]
	r.allow(key)
	r.Release(somePartition)
	for op := OpAllow; op <= OpLocks; op++ {
		c := Call{Op: op, Key: key, Ask: rule.Ask{Cost: 1}, For: time.Hour, Partition: somePartition}
		if err := r.Do(t.Context(), r.aim(&c)); !errors.Is(err, ErrNotHeld) {
			t.Errorf("operation %d: error %v", op, err)
		}
	}
	if st := r.Stats(); st != (Stats{Copies: 1}) {
		t.Errorf("%+v", st)
	}
	if r.Hold(somePartition); r.used(key) != 1 {
		t.Error("the usage did not stay")
	}
	if r.Drop(somePartition); r.used(key) != 0 {
		t.Error("the usage was not dropped")
	}
	r.checkBooks()
}

func TestOnlyChangesAreSentAgain(t *testing.T) {
	holder, backup := holderAndBackup(t)
	keys := holder.neighbours(somePartition, 3)
	for range 5 {
		holder.allow(keys[0])
	}
	holder.allow(keys[1])
	holder.allow(keys[2])
	wantChanged := func(want ...int) {
		t.Helper()
		if got := slices.Collect(holder.Changed()); !slices.Equal(got, want) {
			t.Fatalf("Changed() = %v, want %v", got, want)
		}
	}
	wantChanged()
	holder.copyTo(backup, true)

	holder.allow(keys[0]) // denied
	holder.status(keys[1])
	wantChanged()
	holder.do(Call{Op: OpReset, Key: keys[2]})
	holder.pass(time.Second)
	holder.Sweep() // must spare the deletion until it is sent
	for range holder.Changed() {
		break // and so leaves it for next time
	}
	wantChanged(somePartition)
	wantChanged()
	if sent := holder.copyTo(backup, false); !slices.Equal(sent, keys[2:]) || backup.Stats().Copies != 2 {
		t.Errorf("sent %v, leaving %+v", sent, backup.Stats())
	}
}

func TestDeletionReachesTheBackupOfAFullStore(t *testing.T) {
	holder, backup := newRig(t, Config{HoldAll: true, MaxKeys: 10}, "5/min"), newRig(t, Config{}, "5/min")
	key := holder.neighbours(somePartition, 1)[0]
	holder.lock(key)
	holder.copyTo(backup, true)
	holder.do(Call{Op: OpUnlock, Key: key})
	for _, other := range numbered("flood", 15) {
		holder.allow(other)
	}
	if holder.copyTo(backup, false); backup.Stats().Copies != 0 {
		t.Error("the backup still has the lock")
	}
	holder.checkBooks()
}

func TestBackupFollowsItsHolder(t *testing.T) {
	first, _ := holderAndBackup(t)
	keys := first.neighbours(somePartition, 150)
	rapid.Check(t, func(rt *rapid.T) {
		holder, backup := holderAndBackup(t)
		holder.copyTo(backup, true)
		for range 300 {
			key := rapid.SampledFrom(keys).Draw(rt, "key")
			switch op := rapid.SampledFrom([]Op{OpAllow, OpAllow, OpAllow, OpLock, OpUnlock, OpReset, 0}).Draw(rt, "op"); op {
			case 0:
				holder.copyTo(backup, false)
				holder.pass(time.Duration(rapid.IntRange(0, 5).Draw(rt, "seconds")) * time.Second)
			default:
				holder.do(Call{Op: op, Key: key, Ask: rule.Ask{Cost: 1}, For: 30 * time.Second})
			}
		}
		holder.copyTo(backup, false)
		backup.Hold(somePartition)
		for _, key := range keys {
			if a, b := holder.status(key), backup.status(key); a.Usage[0] != b.Usage[0] || a.LockedFor != b.LockedFor {
				rt.Fatalf("%s: the holder has %+v, the backup %+v", key, a, b)
			}
		}
		holder.checkBooks()
		backup.checkBooks()
	})
}

func TestImportOverwritesACopyAndMergesWithAHolder(t *testing.T) {
	for holds, want := range map[bool]int64{false: 1, true: 3} {
		from, to := holderAndBackup(t)
		key := from.neighbours(somePartition, 1)[0]
		receipt := from.allow(key).Receipt
		from.lock(key)
		to.Hold(somePartition)
		to.do(Call{Op: OpAllow, Key: key, Ask: rule.Ask{Cost: 3}})
		if !holds {
			to.Release(somePartition)
		}
		from.copyTo(to, true)
		to.Hold(somePartition)
		if to.used(key) != want || to.status(key).LockedFor != rule.Forever {
			t.Errorf("holding %v: %+v", holds, to.status(key))
		}
		if to.do(Call{Op: OpGiveBack, Key: key, Receipt: receipt}); !holds && to.used(key) != 0 {
			t.Error("a receipt did not follow its state")
		}
	}
}

func TestImportIsBoundedAndSkipsStrays(t *testing.T) {
	r := newRig(t, Config{MaxKeys: 10})
	r.Import(somePartition, func(now rule.Now, add func(Entry)) {
		for _, key := range slices.Concat(r.neighbours(somePartition, 30), r.neighbours(somePartition+1, 5)) {
			state := &rule.State{}
			state.Lock(r.policy, time.Hour, now)
			add(Entry{Policy: r.policy.Name, Key: key, State: state})
		}
	})
	if st := r.Stats(); st != (Stats{Copies: 10, Evictions: 20}) {
		t.Errorf("%+v", st)
	}
	r.checkBooks()
}
