package limiter_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

// account is the key "k" of a limiter.
type account struct {
	*limiter.Limiter
	t       *testing.T
	backend limiter.Backend
}

func monthly(n int64) []limiter.Limit { return limits(limiter.Calendar(n, limiter.Month, time.UTC)) }

// withAccount runs a test in a bubble, whose clock starts with a month.
func withAccount(t *testing.T, p limiter.Policy, test func(account)) {
	synctest.Test(t, func(t *testing.T) {
		b := limiter.NewLocal(limiter.LocalConfig{})
		test(account{newLimiter(t, b, p), t, b})
	})
}

func (a account) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

func (a account) admit(c limiter.Check) limiter.Decision {
	a.t.Helper()
	d, err := c.Allow(a.t.Context())
	if err != nil || !d.Allowed {
		a.t.Fatalf("%+v, %v", d, err)
	}
	return d
}

func (a account) usage() []limiter.Usage {
	a.t.Helper()
	st, err := a.Status(a.t.Context(), "k")
	a.must(err)
	return st.Usage
}

func (a account) wantUsed(want int64) {
	a.t.Helper()
	if u := a.usage()[0]; u.Used != want {
		a.t.Fatalf("%+v, want %d used", u, want)
	}
}

func TestATicketSettledThreeTimesCountsOnce(t *testing.T) {
	for _, withID := range []bool{false, true} {
		for _, late := range []time.Duration{0, 15 * time.Minute, 20 * 24 * time.Hour} {
			withAccount(t, limiter.Policy{Limits: monthly(100_000)}, func(a account) {
				a.admit(a.Check("k", 5000))
				check := a.Check("k", 1000)
				if withID {
					check = check.Once("id")
				}
				ticket := a.admit(check).Ticket()
				time.Sleep(late)
				for i := range 3 {
					d, err := limiter.Resume(a.backend, ticket)
					a.must(err)
					if err := d.Settle(a.t.Context(), 3000); i == 0 || !errors.Is(err, limiter.ErrExpired) {
						a.must(err)
					}
					a.wantUsed(8000)
					time.Sleep(15 * time.Minute)
				}
			})
		}
	}
}

func TestADeliveryThatFailsDoesNotUndoAnotherOfItsID(t *testing.T) {
	for _, costs := range [][2]int64{{80, 0}, {0, 80}} {
		withAccount(t, limiter.Policy{Limits: monthly(1000)}, func(a account) {
			check := a.Check("k", 100).Once("id")
			for i, d := range []limiter.Decision{a.admit(check), a.admit(check)} {
				a.must(d.Settle(a.t.Context(), costs[i]))
			}
			a.wantUsed(80)
		})
	}
}

func TestRetriesOfFailedRequestsAreDecidedAfresh(t *testing.T) {
	withAccount(t, limiter.Policy{Limits: monthly(1000)}, func(a account) {
		for _, id := range "abcde" {
			a.must(a.admit(a.Check("k", 1000).Once(string(id))).Settle(a.t.Context(), 0))
		}
		for i, id := range "abcde" {
			if d, err := a.Check("k", 1000).Once(string(id)).Allow(a.t.Context()); err != nil || d.Allowed != (i == 0) {
				a.t.Errorf("retry %d: %+v, %v", i, d, err)
			}
		}
		a.wantUsed(1000)
	})
}

func TestASmallCostDoesNotMakeItsIDFree(t *testing.T) {
	for cost, want := range []error{nil, limiter.ErrInvalid} {
		withAccount(t, limiter.Policy{Limits: monthly(10)}, func(a account) {
			a.admit(a.Check("k", int64(cost)).Once("id"))
			if d, err := a.Check("k", 5000).Once("id").Allow(a.t.Context()); d.Allowed || !errors.Is(err, want) {
				a.t.Errorf("after a cost of %d: %+v, %v", cost, d, err)
			}
			a.wantUsed(int64(cost))
		})
	}
}

func TestTimedLimitsLieOverPermanentOnes(t *testing.T) {
	withAccount(t, limiter.Policy{Limits: monthly(0)}, func(a account) {
		a.must(a.SetLimits(a.t.Context(), "k", monthly(500), limiter.Forever))
		a.must(a.SetLimits(a.t.Context(), "k", monthly(550), 3*time.Hour))
		a.admit(a.Check("k", 520))
		time.Sleep(3 * time.Hour)
		if u := a.usage()[0]; u.Quota != 500 || u.Used != 520 {
			a.t.Errorf("%+v", u)
		}
	})
}

func TestADisplacedBilledLimitGoesOnCounting(t *testing.T) {
	for _, own := range [][]limiter.Limit{limits(limiter.Calendar(1000, limiter.Day, time.UTC)), {}} {
		withAccount(t, limiter.Policy{Limits: monthly(100), Durable: true}, func(a account) {
			a.admit(a.Check("k", 100))
			a.must(a.SetLimits(a.t.Context(), "k", own, 24*time.Hour))
			a.must(a.admit(a.Check("k", 450)).Settle(a.t.Context(), 400))
			if u := a.usage(); len(u) != len(own)+1 || !u[len(own)].Displaced || u[len(own)].Used != 500 {
				a.t.Errorf("%+v", u)
			}
			time.Sleep(24 * time.Hour)
			a.wantUsed(500)
		})
	}
}

func TestLocksEarnedInADryRunNeverDeny(t *testing.T) {
	p := limiter.Policy{Limits: limits(limiter.FixedWindow(1, time.Minute)), Penalty: limiter.Penalty{Lock: time.Minute, Factor: 2}, DryRun: true}
	withAccount(t, p, func(a account) {
		for range 6 * 60 * 3 {
			a.admit(a.Check("k", 1))
			time.Sleep(20 * time.Second)
		}
		time.Sleep(time.Minute)
		if st, err := a.Status(a.t.Context(), "k"); err != nil || st.LockedFor < time.Hour {
			a.t.Fatalf("the dry run has %+v, %v", st, err)
		}
		p.DryRun = false
		a.Limiter = newLimiter(a.t, a.backend, p)
		a.admit(a.Check("k", 1))
		if d, err := a.Allow(a.t.Context(), "k"); err != nil || d.Allowed || d.RetryAfter != time.Minute {
			a.t.Errorf("its first offence: %+v, %v", d, err)
		}
	})
}
