package conformance

import (
	"slices"
	"sync"

	"github.com/ringfence/ringfence/limiter"
)

func (f *fixture) quota(name string, n int64, penalty limiter.Penalty) *spread {
	return f.policy(limiter.Policy{Name: name, Limits: []limiter.Limit{limiter.FixedWindow(n, long)}, Penalty: penalty})
}

// inParallel has 64 callers make 10 requests each.
func (f *fixture) inParallel(checks func() []limiter.Check) {
	var callers sync.WaitGroup
	for range 64 {
		callers.Go(func() {
			for range 10 {
				if _, err := limiter.AllowAll(f.Context(), checks()...); err != nil {
					f.Error(err)
				}
			}
		})
	}
	callers.Wait()
}

func checks(f *fixture) {
	a, b, c := f.quota("a", 10, limiter.Penalty{}), f.quota("b", 3, limiter.Penalty{}), f.quota("c", 20, limiter.Penalty{})
	request := func(want limiter.Reason, remaining ...int64) []limiter.Decision {
		f.Helper()
		each := f.all(want, a.next().Check("k", 1), b.next().Check("k", 2), c.next().Check("k", 3)).Checks()
		if len(each) != len(remaining) {
			f.Fatalf("Checks = %+v, want %d", each, len(remaining))
		}
		for i, s := range []*spread{a, b, c}[:len(each)] {
			if d := each[i]; d.Policy != s.name || d.Remaining != remaining[i] || !slices.Equal(d.Limits(), s.next().Policy().Limits) {
				f.Fatalf("check %d = %+v, want %d remaining", i, d, remaining[i])
			}
		}
		return each
	}
	f.ok(request(limiter.OK, 9, 1, 17)[2].Settle(f.Context(), 5))
	denied := request(limiter.Limited, 9, 1)
	if !denied[0].Allowed || denied[1].Allowed {
		f.Fatalf("Checks = %+v", denied)
	}
	f.ok(denied[0].Settle(f.Context(), 7))
	a.wantUsed("k", 1)
	c.wantUsed("k", 5)
	if d := a.expect("k", 1, limiter.OK); !slices.Equal(d.Checks(), []limiter.Decision{d}) {
		f.Fatalf("Checks of one = %+v", d.Checks())
	}
}

func allowAllOffends(f *fixture) {
	address, account := f.quota("address", 1, limiter.Penalty{Lock: long}), f.quota("account", 1, limiter.Penalty{})
	request := func(want limiter.Reason) limiter.Decision {
		return f.all(want, address.next().Check("k", 1), account.next().Check("k", 1))
	}
	request(limiter.OK)
	if d := request(limiter.Limited); d.Policy != address.name {
		f.Fatalf("denied by %s, want the first check", d.Policy)
	}
	request(limiter.Locked)
}

func givenBackIsNoOffence(f *fixture) {
	for name, left := range map[string]int64{"exhausted": 0, "nearly": 3} {
		address, account := f.quota(name+"address", 20, limiter.Penalty{Lock: long}), f.quota(name+"account", 5, limiter.Penalty{})
		account.expect("k", 5-left, limiter.OK)
		f.inParallel(func() []limiter.Check {
			return []limiter.Check{address.next().Check("k", 1), account.next().Check("k", 1)}
		})
		if st := address.status("k"); st.LockedFor > 0 || st.Offences > 0 || st.Usage[0].Used != left {
			f.Fatalf("with %d left in the account, the address has %+v", left, st)
		}
	}
}

func exhaustedKeySparesItsSiblings(f *fixture) {
	tenant, key := f.quota("tenant", 1, limiter.Penalty{}), f.quota("key", 5, limiter.Penalty{})
	key.expect("exhausted", 5, limiter.OK)
	key.expect("short", 3, limiter.OK)
	f.ok(key.next().Lock(f.Context(), "locked", long))
	for _, bad := range []string{"exhausted", "short", "locked"} {
		var retrying sync.WaitGroup
		retrying.Go(func() {
			f.inParallel(func() []limiter.Check { return []limiter.Check{tenant.next().Check("t", 1), key.next().Check(bad, 3)} })
		})
		denied := 0
		for range 200 {
			if d, err := tenant.next().AllowN(f.Context(), "t", 0); err != nil || !d.Allowed {
				denied++
			}
		}
		if retrying.Wait(); denied > 0 {
			f.Fatalf("a sibling of the %s key was denied %d times of 200", bad, denied)
		}
	}
}
