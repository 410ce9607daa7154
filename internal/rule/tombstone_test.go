package rule

import (
	"testing"
	"time"
)

// meetings gives the outcomes of a live state and an older one meeting, in each way that they can.
func meetings(live, old *key) []*key {
	old = old.fork().at(live.now.Mono)
	fromDisk := live.fork()
	fromDisk.state.MergeLedger(live.load(old.store()), live.now)
	old.policy, old.slots = live.policy, live.slots
	return []*key{merged(live, old), merged(old, live), fromDisk}
}

func everyKeeping(t *testing.T) (keys []*key) {
	for _, limit := range []string{"10/h", "10/month", "10/h sliding", "10/1000h burst 10", "10 concurrent ttl 1h"} {
		keys = append(keys, newKey(t, limit).inTerm(1))
	}
	return append(keys, newKey(t, "10/month").durable().inTerm(1))
}

func TestAResetStandsAgainstAnOlderCopy(t *testing.T) {
	for _, pause := range []time.Duration{0, ms, time.Minute} {
		for _, old := range everyKeeping(t) {
			old.pass(9)
			old.state.Lock(old.policy, Forever, old.now)
			old.state.Pause(day, old.now)
			// One writer has seen the key. The other has evicted it, or never held it.
			for _, live := range []*key{old.fork().after(pause), old.stranger(2).after(pause + ms)} {
				if live.reset(); live.state.InUse(live.now) || live.state.Protected(live.now) || !live.state.Matters(live.now) {
					t.Errorf("a tombstone is in use, or does not matter: %s", live.export())
				}
				live.pass(2)
				for _, k := range meetings(live, old) {
					k.pass(1)
					k.wantUsed(3)
				}
			}
		}
	}
}

func TestSetUsedStandsAgainstAnOlderCopy(t *testing.T) {
	for _, used := range []int64{0, 2} {
		for _, old := range everyKeeping(t) {
			if old.limit().Kind == Concurrent {
				continue
			}
			old.setUsed(8)
			old.pass(1)
			live := old.stranger(2).after(sec)
			live.setUsed(used)
			for _, k := range append(meetings(live, old), meetings(old.at(sec), live)...) {
				k.wantUsed(used)
			}
		}
	}
}

func TestAnOldResetSparesLaterUsage(t *testing.T) {
	for _, disk := range everyKeeping(t) {
		if disk.limit().Kind == Token {
			continue // it cannot tell
		}
		disk.reset()
		live := disk.stranger(2).after(time.Minute)
		live.pass(4)
		live.state.Lock(live.policy, time.Hour, live.now)
		live.state.Pause(time.Minute, live.now)
		for _, k := range meetings(live, disk) {
			if k.wantUsed(4); k.state.LockedFor(k.now) != time.Hour || k.state.PausedFor(k.now) != time.Minute {
				t.Errorf("%s", k.export())
			}
		}
	}
}

func TestTheLaterOfLockAndUnlockStands(t *testing.T) {
	locker := newKey(t, "1/h").inTerm(1).penalty(Penalty{Lock: 300 * day})
	locker.pass(1)
	locker.decide(Ask{Cost: 1})
	unlocker := locker.fork().inTerm(2).after(sec)
	unlocker.state.Unlock(unlocker.now)
	for _, k := range meetings(unlocker.fork().after(299*day), locker) {
		k.pass(1)
	}
	locker.at(2*sec).state.Lock(locker.policy, Forever, locker.now)
	for _, k := range meetings(locker, unlocker) {
		k.deny(1, Locked, Forever)
	}
}

func TestTheLaterLimitsStand(t *testing.T) {
	old := newKey(t, "1/h").inTerm(1)
	old.setLimits(Forever, "100/h")
	cleared, brief, lowered := old.fork(), old.fork(), old.stranger(2).after(sec)
	cleared.now.Wall -= int64(time.Minute) // its clock is behind, but it has seen the write
	cleared.state.ClearLimits(cleared.now)
	brief.setLimits(sec, "100/h")
	lowered.setLimits(Forever, "1/h")
	for _, live := range []*key{cleared, brief, lowered} {
		for _, k := range meetings(live.after(700*day), old) {
			k.deny(2, TooCostly, Forever)
		}
	}
}

func TestGrantsOfBothSidesAddUpUntilAReset(t *testing.T) {
	for _, limit := range []string{"10/h", "10/month"} {
		a := newKey(t, limit).inTerm(1)
		a.grant(1)
		b := a.fork().inTerm(2)
		a.after(sec).grant(20)
		b.after(sec).grant(300)
		granted := func(live, old *key, want int64) {
			for _, k := range meetings(live, old) {
				if u := k.usage(); u.Granted != want {
					t.Errorf("%s: %+v, want %d granted", limit, u, want)
				}
			}
		}
		granted(a, b, 321)
		a.after(sec).reset()
		a.grant(4000)
		granted(a, b, 4000)
	}
}

func TestHowLongATombstoneLasts(t *testing.T) {
	for i, c := range []struct {
		limit string
		write func(*key)
		want  time.Duration
	}{
		{"5/min", (*key).reset, day},
		{"5/100h", (*key).reset, 100 * time.Hour},
		{"5/month", (*key).reset, 31*day + 2*time.Hour},
		{"1/h burst 50", (*key).reset, 50 * time.Hour},
		{"5/min", func(k *key) { k.penalty(Penalty{Lock: day, Forgive: day}).reset() }, 2 * day},
		{"5/min", func(k *key) { k.state.Lock(k.policy, Forever, k.now); k.reset() }, maxTombstone},
		{"5/min", func(k *key) { k.setUsed(0) }, day},
		{"5/min", func(k *key) { k.state.Unlock(k.now) }, 31 * day},
		{"5/min", func(k *key) { k.state.ClearLimits(k.now) }, 31 * day},
	} {
		k := newKey(t, c.limit).inTerm(1)
		if c.write(k); k.state.Lasts(k.now) != c.want || k.after(c.want).state.Matters(k.now) {
			t.Errorf("write %d does not last %v", i, c.want)
		}
	}
}

func TestMergeLedgerLeavesOrdinaryUsageAndLocks(t *testing.T) {
	disk := newKey(t, "100/h", "100/month").durable().inTerm(1)
	disk.pass(50)
	disk.state.Lock(disk.policy, Forever, disk.now)
	disk.state.Pause(time.Hour, disk.now)
	live := disk.stranger(2)
	live.pass(1)
	live.state.MergeLedger(&disk.state, live.now)
	live.pass(1)
	live.wantUsed(2)
	live.tier("100/month").wantUsed(52)
}
