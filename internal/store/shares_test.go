package store

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/testmode"
)

func TestTenantsAreBoundedAndForgotten(t *testing.T) {
	testmode.Long(t)
	synctest.Test(t, func(t *testing.T) {
		s := New(Config{Alone: true})
		p, err := spec.NewPolicy(spec.PolicySpec{Name: "p", Limits: []spec.Limit{{Kind: spec.Fixed, N: 10, Per: time.Minute}}})
		if err != nil {
			t.Fatal(err)
		}
		for i := range MaxTenants/tableTenants + 1000 {
			c := Call{Op: OpAllow, Ask: rule.Ask{Cost: 1}, More: &More{Tenant: "t", Weight: 1}}
			if c.Address(p, strconv.Itoa(i)); s.Do(t.Context(), &c) != nil || c.Verdict.Reason != rule.OK {
				t.Fatalf("key %d was not admitted", i)
			}
		}
		if n := s.tenants.Load(); n > MaxTenants || n < MaxTenants*9/10 {
			t.Errorf("%d tenants are kept, want nearly %d", n, MaxTenants)
		}
		time.Sleep(3 * time.Minute)
		s.Sweep()
		for i := range s.shards {
			if n := len(s.shards[i].shares); n > 0 || s.tenants.Load() != 0 {
				t.Fatalf("a shard keeps %d idle tables, and the store counts %d tenants", n, s.tenants.Load())
			}
		}
	})
}

func forTenant(op Op) Call {
	return Call{Op: op, Key: "k", Ask: rule.Ask{Cost: 1}, More: &More{Tenant: "t", Weight: 1}}
}

// Dismiss unlocks the shard between emptying a line and closing it.
func TestACallMayMeetALineThatIsEmpty(t *testing.T) {
	r := newRig(t, Config{Alone: true}, "1/h")
	r.allow("k")
	w := r.join("k", "", &answers{})
	sh, _ := r.Store.lock(w.line.id.Partition())
	w.leave(sh)
	sh.mu.Unlock()
	if st := r.do(Call{Op: OpStatus, Key: "k"}).Detail.Status; st.Waiting != 0 {
		t.Errorf("%d wait", st.Waiting)
	}
	r.EndWaits()
}

func TestAKeyThatComesBackHasNoStaleShares(t *testing.T) {
	r := newRig(t, Config{}, "5 concurrent ttl 1h")
	p := r.aim(new(forTenant(OpAllow))).Partition
	r.TakeOver(p, 0, FromCopy)
	r.do(forTenant(OpAllow))
	version, _ := r.BeginHandOff(p, nil)
	r.TakeOver(p, version, FromCopy)
	if st := r.do(Call{Op: OpStatus, Key: "k"}).Detail.Status; st.Shares.Count != 0 || st.Usage[0].Used != 1 {
		t.Errorf("%+v, want the usage and no tenants", st)
	}
}
