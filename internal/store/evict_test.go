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
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/testmode"
)

// eachSize runs on a tiny store, one of a single shard, and one of several.
func eachSize(t *testing.T, test func(r *rig, maxKeys int)) {
	for _, maxKeys := range []int{10, 500, 2048} {
		t.Run(strconv.Itoa(maxKeys), func(t *testing.T) {
			r := newRig(t, Config{Alone: true, MaxKeys: maxKeys}, "5/h")
			test(r, maxKeys)
			if r.checkBooks(); r.Stats().Keys > maxKeys+maxKeys/reserveShare {
				t.Errorf("%+v", r.Stats())
			}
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
		for _, key := range numbered("flood", 5*maxKeys) {
			r.allow(key)
		}
		for i := range locked {
			if r.status(locked[i]).LockedFor != spec.Forever || r.used(regular[i]) != 2 {
				r.t.Fatalf("lost %s or %s", locked[i], regular[i])
			}
		}
		if st := r.Stats(); st.Keys != maxKeys || st.Evictions != int64(4*maxKeys+2*len(locked)) {
			r.t.Errorf("%+v", st)
		}
	})
}

func TestAFullStoreTakesFromThePolicyThatHasMost(t *testing.T) {
	r := newRig(t, Config{Alone: true, MaxKeys: 2048}, "1000/month")
	monthly, customers := r.policy, numbered("customer", 100)
	for _, key := range customers {
		r.allow(key)
	}
	r.policy = newPolicy(t, spec.PolicySpec{Name: "address"}, "5/h")
	for _, key := range numbered("10.0.", 8000) {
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
		for i, name := range numbered("policy", maxKeys+100) {
			r.policy = newPolicy(r.t, spec.PolicySpec{Name: name}, fmt.Sprintf("5/%dh", i+1))
			r.allow("k")
		}
		if r.policy = first; r.status("k").LockedFor != spec.Forever {
			r.t.Error("lost the lock")
		}
	})
}

func TestKeysInUseOutlastOnesLeftIdle(t *testing.T) {
	eachSize(t, func(r *rig, maxKeys int) {
		r.policy = newPolicy(r.t, spec.PolicySpec{}, "1000000/h")
		flood := numbered("flood", 3*maxKeys)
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
	r := newRig(t, Config{Alone: true, MaxKeys: 10}, "5/h")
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
		r := newRig(t, Config{Alone: true}, limit)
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
	r := newRig(t, Config{Alone: true}, "1/s")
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
	r := newRig(t, Config{Alone: true, MaxKeys: 10, Logger: slog.New(slog.NewTextHandler(&log, nil))}, "5/h")
	for _, key := range numbered("k", 100) {
		r.pass(time.Second)
		r.allow(key)
	}
	if n := strings.Count(log.String(), "raise MaxKeys"); n != 2 {
		t.Errorf("%d warnings in 90 s of evictions:\n%s", n, &log)
	}
}

func TestAPolicyFullOfLocksByHandIsAloneRefusedUntilOneEnds(t *testing.T) {
	eachSize(t, func(r *rig, maxKeys int) {
		locked, full := numbered("locked", maxKeys), r.policy
		for _, key := range locked {
			r.do(Call{Op: OpLock, Key: key, For: time.Hour})
		}
		for _, op := range []Op{OpAllow, OpWait, OpLock} {
			if _, err := r.run(Call{Op: op, Key: "newcomer", Ask: rule.Ask{Cost: 1}, For: time.Hour}); !errors.Is(err, ErrFull) {
				r.t.Errorf("operation %d on a new key: %v", op, err)
			}
		}
		r.do(Call{Op: OpReset, Key: "newcomer"})
		r.policy = newPolicy(r.t, spec.PolicySpec{Name: "other"}, "5/h")
		r.allow("newcomer")
		r.wantUsed("newcomer", 1)
		r.policy = full
		for _, key := range locked {
			if r.status(key).LockedFor != time.Hour {
				r.t.Fatalf("lost the lock of %q", key)
			}
		}
		if st := r.Stats(); st != (Stats{Keys: maxKeys + 1, Refusals: 3}) {
			r.t.Errorf("%+v", st)
		}
		r.pass(time.Hour)
		r.allow("newcomer")
		r.wantUsed("newcomer", 1)
	})
}

func TestAFloodOfLocksGivesUpThoseThatEndSoonest(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	r := newRig(t, Config{Alone: true, MaxKeys: 10_000}, "1000/month")
	monthly, customers, flood := r.policy, numbered("customer", 200), numbered("invented", 50_000)
	for _, key := range customers[:100] {
		r.allow(key)
	}
	r.policy = newPolicy(t, spec.PolicySpec{Name: "login", Penalty: spec.Penalty{Lock: day}}, "1/h")
	for _, key := range flood {
		r.pass(time.Millisecond)
		r.allow(key)
		r.allow(key)
	}
	for _, key := range flood[len(flood)-8000:] {
		if r.status(key).LockedFor == 0 {
			t.Fatalf("%s, among the latest, is not locked", key)
		}
	}
	r.policy = monthly
	for _, key := range customers[100:] {
		r.allow(key)
	}
	for _, key := range customers {
		r.wantUsed(key, 1)
	}
	if r.checkBooks(); r.Stats().Keys > 10_000 {
		t.Errorf("%+v", r.Stats())
	}
}

func TestLocksOfADryRunCrowdOutNothing(t *testing.T) {
	r := newRig(t, Config{Alone: true, MaxKeys: 1000})
	flood := func(name string) {
		r.policy = newPolicy(t, spec.PolicySpec{Name: name, DryRun: true, Penalty: spec.Penalty{Lock: day}}, "1/s")
		for _, key := range numbered("invented", 1500) {
			r.pass(100 * time.Millisecond)
			r.allow(key)
			r.allow(key)
		}
	}
	live, customers := newPolicy(t, spec.PolicySpec{}, "1000/month"), numbered("customer", 900)
	// The customers come to a store that their own policy's dry run has filled, and then another's.
	for i, name := range []string{live.Name, "another", "another"} {
		flood(name)
		r.policy = live
		for _, key := range customers[300*i:][:300] {
			r.allow(key)
		}
	}
	flood("a third")
	r.policy = live
	for _, key := range customers {
		r.wantUsed(key, 1)
	}
}

func TestAKeyDoesNotKeepItsPolicyAlive(t *testing.T) {
	r := newRig(t, Config{Alone: true}, "5/day calendar Europe/Paris", "5/h")
	r.allow("k")
	policy := weak.Make(r.policy)
	r.policy = newPolicy(t, spec.PolicySpec{}, "5/day calendar Europe/Paris")
	if runtime.GC(); policy.Value() != nil {
		t.Error("it is alive")
	}
	r.wantUsed("k", 1)
}
