package rule

import (
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

func everyKeeping(t *testing.T) (keys []*key) {
	for _, limit := range []string{"10/h", "10/month", "10/h sliding", "10/1000h burst 10", "10 concurrent ttl 1h"} {
		keys = append(keys, newKey(t, limit).writer(1))
	}
	return append(keys, newKey(t, "10/month").durable().writer(1))
}

func TestAResetStandsAgainstAnOlderCopy(t *testing.T) {
	for _, pause := range []time.Duration{0, ms, time.Minute} {
		for _, old := range everyKeeping(t) {
			old.pass(9)
			old.lock(forever)
			old.pause(day)
			// One writer has seen the key. The other has evicted it, or never held it.
			for _, live := range []*key{old.fork().after(pause), old.stranger(2).after(pause + ms)} {
				if live.reset(); live.worth() != Trace {
					t.Errorf("a tombstone is in use, or does not matter: %+v", live.state)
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
			if old.meter().Kind == spec.Concurrent {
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
		if disk.meter().Kind == spec.Token {
			continue // it cannot tell
		}
		disk.reset()
		live := disk.stranger(2).after(time.Minute)
		live.pass(4)
		live.lock(time.Hour)
		live.pause(time.Minute)
		for _, k := range meetings(live, disk) {
			if k.wantUsed(4); k.holds().LockedFor != time.Hour || k.holds().PausedFor != time.Minute {
				t.Errorf("%+v", k.state)
			}
		}
	}
}

func TestTheLaterOfLockAndUnlockStands(t *testing.T) {
	locker := newKey(t, "1/h").writer(1).penalty(spec.Penalty{Lock: 300 * day})
	locker.pass(1)
	locker.decide(Ask{Cost: 1})
	unlocker := locker.fork().writer(2).after(sec)
	unlocker.unlock()
	for _, k := range meetings(unlocker.fork().after(299*day), locker) {
		k.pass(1)
	}
	locker.at(2 * sec).lock(forever)
	for _, k := range meetings(locker, unlocker) {
		k.deny(1, Locked, forever)
	}
}

func TestTheLaterLimitsStand(t *testing.T) {
	old := newKey(t, "1/h").writer(1)
	old.setLimits(forever, "100/h")
	cleared, lowered := old.fork(), old.stranger(2).after(sec)
	cleared.now.Wall -= int64(time.Minute) // its clock is behind, but it has seen the write
	cleared.clearLimits()
	lowered.setLimits(forever, "1/h")
	for _, live := range []*key{cleared, lowered} {
		for _, k := range meetings(live.after(700*day), old) {
			k.deny(2, TooCostly, forever)
		}
	}
}

func TestGrantsOfBothSidesAddUpUntilAReset(t *testing.T) {
	for _, limit := range []string{"10/h", "10/month"} {
		a := newKey(t, limit).writer(1)
		a.grant(1)
		b := a.fork().writer(2)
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
		{"5/month", (*key).reset, 2 * (31*day + 2*time.Hour)},
		{"1/h burst 50", (*key).reset, 50 * time.Hour},
		{"5/min", func(k *key) { k.penalty(spec.Penalty{Lock: day, Forgive: day}).reset() }, 2 * day},
		{"5/min", func(k *key) { k.lock(forever); k.reset() }, maxTombstone},
		{"5/min", func(k *key) { k.setUsed(0) }, day},
		{"5/min", func(k *key) { k.unlock() }, 31 * day},
		{"5/min", func(k *key) { k.clearLimits() }, 31 * day},
	} {
		k := newKey(t, c.limit).writer(1)
		if c.write(k); !k.after(c.want-1).matters() || k.after(1).matters() {
			t.Errorf("write %d does not last %v", i, c.want)
		}
	}
}

func TestAResetThatWasHeldUpOverrulesACopyOfWhatItFound(t *testing.T) {
	live := newKey(t, "1/h burst 100").writer(1)
	issued := live.now.Wall
	a := live.after(sec).pass(5)
	old := live.fork()
	live.after(sec).settle(a, 0)
	_ = live.after(sec).change(func(s *state.State, p *spec.Policy, now state.Now) error {
		Reset(s, p, issued, now)
		return nil
	})
	for _, k := range meetings(live, old) {
		k.wantUsed(0)
	}
}
