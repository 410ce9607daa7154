package store

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/ringfence/ringfence/internal/rule"
)

// eachSize runs on a tiny store, one of a single shard, and one of several.
func eachSize(t *testing.T, test func(r *rig, maxKeys int)) {
	for _, maxKeys := range []int{10, 500, 4096} {
		t.Run(strconv.Itoa(maxKeys), func(t *testing.T) {
			r := newRig(t, Config{HoldAll: true, MaxKeys: maxKeys}, "5/h")
			test(r, maxKeys)
			r.checkBooks()
		})
	}
}

func TestFloodOfKeysSeenOnce(t *testing.T) {
	eachSize(t, func(r *rig, maxKeys int) {
		locked, regular := numbered("locked", maxKeys*2/5), numbered("regular", maxKeys*2/5)
		for i := range locked {
			r.lock(locked[i])
			r.allow(regular[i])
			r.allow(regular[i])
		}
		for _, key := range numbered("flood", 10*maxKeys) {
			r.allow(key)
		}
		for i := range locked {
			if r.status(locked[i]).LockedFor != rule.Forever || r.used(regular[i]) != 2 {
				r.t.Fatalf("lost %s or %s", locked[i], regular[i])
			}
		}
		if st := r.Stats(); st.Keys != maxKeys || st.Evictions != int64(9*maxKeys+2*len(locked)) {
			r.t.Errorf("%+v", st)
		}
	})
}

func TestAStoreFullOfLocksRefusesNewKeysUntilOneEnds(t *testing.T) {
	eachSize(t, func(r *rig, maxKeys int) {
		r.policy = newPolicy(r.t, rule.Terms{Penalty: rule.Penalty{Lock: time.Hour}}, "1/min")
		locked := numbered("locked", maxKeys)
		for _, key := range locked {
			r.allow(key)
			r.allow(key)
		}
		for _, op := range []Op{OpAllow, OpWait, OpLock} {
			c := Call{Op: op, Key: "newcomer", Ask: rule.Ask{Cost: 1}, For: time.Hour}
			if err := r.Do(r.t.Context(), r.aim(&c)); !errors.Is(err, ErrFull) {
				r.t.Errorf("operation %d on a new key: %v", op, err)
			}
		}
		r.do(Call{Op: OpReset, Key: "newcomer"})
		for _, key := range locked {
			if r.status(key).LockedFor != time.Hour {
				r.t.Fatalf("lost the lock of %q", key)
			}
		}
		if st := r.Stats(); st != (Stats{Keys: maxKeys, Refusals: 3}) {
			r.t.Errorf("%+v", st)
		}
		r.pass(time.Hour)
		if v := r.allow("newcomer"); v.Reason != rule.OK || r.used("newcomer") != 1 {
			r.t.Errorf("once the locks had ended: %+v", v)
		}
	})
}

func TestAFullStoreTakesFromThePolicyThatHasMost(t *testing.T) {
	r := newRig(t, Config{HoldAll: true, MaxKeys: 10_000}, "1000/month")
	monthly, customers := r.policy, numbered("customer", 100)
	for _, key := range customers {
		r.allow(key)
	}
	r.policy = newPolicy(t, rule.Terms{Name: "address"}, "5/h")
	for _, key := range numbered("10.0.", 32_000) {
		r.allow(key)
		r.allow(key)
	}
	r.policy = monthly
	for _, key := range customers {
		if r.used(key) != 1 {
			t.Fatalf("%s was evicted", key)
		}
	}
	r.checkBooks()
}

func TestFloodOfPolicies(t *testing.T) {
	eachSize(t, func(r *rig, maxKeys int) {
		r.lock("k")
		first := r.policy
		for i, name := range numbered("policy", 3*maxKeys) {
			r.policy = newPolicy(r.t, rule.Terms{Name: name}, fmt.Sprintf("5/%dh", i+1))
			r.allow("k")
		}
		if r.policy = first; r.status("k").LockedFor != rule.Forever {
			r.t.Error("lost the lock")
		}
	})
}

func TestKeyKeepsNeitherItsPolicyNorItsZoneAlive(t *testing.T) {
	r := newRig(t, Config{HoldAll: true}, "5/day calendar Europe/Paris", "5/h")
	r.allow("k")
	policy, zoned := weak.Make(r.policy), weak.Make(r.policy.Meters[0])
	r.policy = newPolicy(t, rule.Terms{}, "5/day calendar Europe/Paris")
	runtime.GC()
	if policy.Value() != nil || zoned.Value() != nil || r.used("k") != 1 {
		t.Errorf("policy %p, meter %p, %d used", policy.Value(), zoned.Value(), r.used("k"))
	}
}

func TestKeysInUseOutlastOnesLeftIdle(t *testing.T) {
	eachSize(t, func(r *rig, maxKeys int) {
		r.policy = newPolicy(r.t, rule.Terms{}, "1000000/h")
		flood := numbered("flood", 5*maxKeys)
		for _, key := range flood {
			r.allow("busy")
			r.allow(key)
			r.allow(key)
		}
		if got := r.used("busy"); got != int64(len(flood)) {
			r.t.Errorf("the busy key has used %d, want %d", got, len(flood))
		}
	})
}

func TestBoundHoldsUnderContention(t *testing.T) {
	eachSize(t, func(r *rig, maxKeys int) {
		var callers sync.WaitGroup
		for _, prefix := range numbered("caller", 8) {
			callers.Go(func() {
				for _, key := range numbered(prefix+"-", maxKeys/2) {
					r.allow(key)
				}
			})
		}
		callers.Wait()
	})
}

func TestLockOutlastsAYearOfTraffic(t *testing.T) {
	r := newRig(t, Config{HoldAll: true, MaxKeys: 10}, "5/h")
	r.lock("k")
	for _, key := range numbered("passer-by", 366) {
		r.pass(24 * time.Hour)
		r.allow(key)
	}
	if v, st := r.allow("k"), r.Stats(); v.Reason != rule.Locked || st.Keys != 2 || st.Evictions != 0 {
		t.Errorf("%+v, %+v", v, st)
	}
}

func TestDeadStateIsDropped(t *testing.T) {
	for _, limit := range []string{"1/min", "1/min calendar", "1/min sliding", "1/min burst 1", "1/min paced", "1 concurrent ttl 1m"} {
		r := newRig(t, Config{HoldAll: true}, limit)
		for _, key := range numbered("k", 2000) {
			r.allow(key)
		}
		r.pass(time.Minute - 1)
		if r.Sweep(); r.Stats().Keys != 2000 {
			t.Errorf("%s: live state was dropped: %+v", limit, r.Stats())
		}
		r.pass(time.Second)
		if r.Sweep(); r.Stats() != (Stats{}) {
			t.Errorf("%s: dead state was kept: %+v", limit, r.Stats())
		}
		r.checkBooks()
	}
}

func TestSteadyTrafficNeedsNoSweeper(t *testing.T) {
	r := newRig(t, Config{HoldAll: true}, "1/s")
	for _, key := range numbered("k", 30_000) {
		r.pass(time.Millisecond)
		r.allow(key)
	}
	if st := r.Stats(); st.Keys < 1000 || st.Keys > 2000 {
		t.Errorf("%+v, with 1000 keys live", st)
	}
}

func TestEvictionsAreLoggedOnceAMinute(t *testing.T) {
	var log bytes.Buffer
	r := newRig(t, Config{HoldAll: true, MaxKeys: 10, Logger: slog.New(slog.NewTextHandler(&log, nil))}, "5/h")
	for _, key := range numbered("k", 100) {
		r.pass(time.Second)
		r.allow(key)
	}
	if n := strings.Count(log.String(), "raise MaxKeys"); n != 2 {
		t.Errorf("%d warnings in 90 s of evictions:\n%s", n, &log)
	}
}
