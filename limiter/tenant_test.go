package limiter_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
)

// sharedLimits admit 600 a minute, or 100 a second.
var sharedLimits = []string{
	"600/min", "600/min burst 600", "600/min calendar", "600/min sliding", "600/min burst 30", "100/s", "100/s burst 20",
}

// traffic is the requests of some tenants for one key, on simulated time.
type traffic struct {
	t       *testing.T
	limiter *limiter.Limiter
	rate    float64 // of the limit, each second
	quotas  int64   // of all its periods
	wait    bool
	ctx     context.Context
	running sync.WaitGroup
	seeds   uint64

	mu      sync.Mutex
	tallies map[string]*tally
}

type tally struct {
	asked, passed, settled int64
	waits                  []time.Duration
}

// flow is a kind of request that arrives at random.
type flow struct {
	name      string
	tenants   int // that it is spread over; 0 names none
	weight    int
	load      float64 // its true cost, in times the limit
	cost      int64
	underrate int64 // its estimates are so many times too low
	after     time.Duration
	class     string // "high" has three times the weight of none
}

func eachSharedLimit(t *testing.T, limits []string, run func(t *testing.T, limit string, wait bool)) {
	for i, limit := range limits {
		for _, wait := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, wait %v", limit, wait), func(t *testing.T) {
				if i > 1 {
					testmode.Long(t)
				}
				t.Parallel()
				synctest.Test(t, func(t *testing.T) { run(t, limit, wait) })
			})
		}
	}
}

func parseLimits(t *testing.T, texts ...string) (all []limiter.Limit) {
	t.Helper()
	for _, text := range texts {
		limit, err := limiter.ParseLimit(text)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, limit)
	}
	return all
}

// newTraffic lasts for so many periods of its first limit.
func newTraffic(t *testing.T, wait bool, periods float64, texts ...string) *traffic {
	p := limiter.Policy{Limits: parseLimits(t, texts...), Weights: map[string]int{"high": 3}}
	period, n := time.Minute, 0.0
	if strings.Contains(texts[0], "/s") {
		period = time.Second
	}
	_, _ = fmt.Sscanf(texts[0], "%g/", &n)
	ctx, cancel := context.WithTimeout(t.Context(), time.Duration(periods*float64(period))-time.Microsecond)
	t.Cleanup(cancel)
	return &traffic{t: t, limiter: newLocal(t, p), rate: n / period.Seconds(), quotas: int64(n * periods), wait: wait, ctx: ctx, tallies: map[string]*tally{}}
}

func (tr *traffic) start(f flow) *tally {
	tr.seeds++
	random, sum := rand.New(rand.NewPCG(1, tr.seeds)), &tally{}
	f.cost, f.weight, f.underrate = max(f.cost, 1), max(f.weight, 1), max(f.underrate, 1)
	tr.tallies[f.name] = sum
	places := make(chan struct{}, 300) // callers that wait at one time
	tr.running.Go(func() {
		for time.Sleep(f.after); ; {
			time.Sleep(time.Duration(random.ExpFloat64() * float64(f.cost) / f.load / tr.rate * float64(time.Second)))
			if tr.ctx.Err() != nil {
				return
			}
			check := tr.limiter.Check("upstream", f.cost/f.underrate)
			if f.tenants > 0 {
				check = check.For(fmt.Sprint(f.name, random.IntN(f.tenants)), f.weight)
			}
			if !tr.wait {
				tr.ask(check, f, sum)
				continue
			}
			select {
			case places <- struct{}{}:
				tr.running.Go(func() { tr.ask(check, f, sum); <-places })
			default:
			}
		}
	})
	return sum
}

func (tr *traffic) ask(check limiter.Check, f flow, sum *tally) {
	var d limiter.Decision
	var err error
	began := time.Now()
	if tr.wait {
		d, err = check.Wait(withoutDeadline{tr.ctx}, f.class)
	} else {
		d, err = check.Allow(tr.ctx)
	}
	if err != nil && tr.ctx.Err() == nil {
		tr.t.Error(err)
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	sum.asked, sum.waits = sum.asked+1, append(sum.waits, time.Since(began))
	if !d.Allowed {
		return
	}
	if sum.passed, sum.settled = sum.passed+1, sum.settled+f.cost; f.underrate > 1 {
		tr.running.Go(func() {
			time.Sleep(200 * time.Millisecond)
			if err := d.Settle(context.Background(), f.cost); err != nil {
				tr.t.Error(err)
			}
		})
	}
}

// withoutDeadline keeps a waiter in line to the end, where a deadline would have it refused ahead of that.
type withoutDeadline struct{ context.Context }

func (withoutDeadline) Deadline() (time.Time, bool) { return time.Time{}, false }

func (tr *traffic) end() (settled int64) {
	tr.running.Wait()
	for _, sum := range tr.tallies {
		settled += sum.settled
	}
	return settled
}

func (s *tally) p99() time.Duration {
	slices.Sort(s.waits)
	return s.waits[len(s.waits)*99/100]
}

// anyway is what a limit admits of the same flows when none names a tenant.
func anyway(t *testing.T, limit string, wait bool, periods float64, flows ...flow) int64 {
	time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))
	tr := newTraffic(t, wait, periods, limit)
	for _, f := range flows {
		f.tenants = 0
		tr.start(f)
	}
	return tr.end()
}

// checkUse allows for a sliding window, which can admit more of an even flow than of a burst.
func (tr *traffic) checkUse(used, anyway int64) {
	t := tr.t
	t.Helper()
	if t.Logf("used %d of %d", used, anyway); float64(used) < 0.95*float64(anyway) || used > max(anyway, tr.quotas) {
		t.Errorf("%d were admitted, want from 95%% to all of the %d that are with no tenants", used, anyway)
	}
}

func TestQuietTenantsPassBesideANoisyOne(t *testing.T) {
	eachSharedLimit(t, sharedLimits, func(t *testing.T, limit string, wait bool) {
		const periods = 11
		tr := newTraffic(t, wait, periods, limit)
		flows := []flow{
			{name: "noisy", tenants: 1, load: 10},
			{name: "quiet", tenants: 200, load: 0.2, after: time.Duration(200 / tr.rate * float64(time.Second))},
		}
		tr.start(flows[0])
		quiet := tr.start(flows[1])
		used := tr.end()
		t.Logf("%d of %d quiet requests passed, with a p99 wait of %v", quiet.passed, quiet.asked, quiet.p99())
		if quiet.asked < 100 || float64(quiet.passed) < 0.99*float64(quiet.asked) || quiet.p99() >= time.Second {
			t.Error("want 99% of them, and under a second")
		}
		tr.checkUse(used, anyway(t, limit, wait, periods, flows...))
	})
}

func TestATenantAloneUsesTheLimit(t *testing.T) {
	testmode.Long(t)
	eachSharedLimit(t, append(sharedLimits, "5/min", "5/min burst 5", "100/s paced"), func(t *testing.T, limit string, wait bool) {
		const periods = 11
		tr, alone := newTraffic(t, wait, periods, limit), flow{name: "alone", tenants: 1, load: 10}
		tr.start(alone)
		tr.checkUse(tr.end(), anyway(t, limit, wait, periods, alone))
	})
}

func TestTenantsShareSettledCostByWeight(t *testing.T) {
	limits := []string{"6000/min", "6000/min burst 6000", "6000/min sliding", "6000/min burst 600"}
	eachSharedLimit(t, limits, func(t *testing.T, limit string, wait bool) {
		tr := newTraffic(t, wait, 11, limit)
		flows := []flow{
			{name: "small", weight: 1, load: 2, cost: 5},
			{name: "large", weight: 1, load: 3, cost: 80},
			{name: "heavy", weight: 4, load: 0.8, cost: 20},
			{name: "underrated", weight: 2, load: 10, cost: 50, underrate: 10},
		}
		for _, f := range flows {
			f.tenants = 1
			tr.start(f)
		}
		all := tr.end()
		for _, f := range flows {
			ratio := float64(tr.tallies[f.name].settled) / (float64(all) * float64(f.weight) / 8)
			if t.Logf("%s had %.3f of its share of %d", f.name, ratio, all); math.Abs(ratio-1) > 0.1 {
				t.Errorf("%s is not within 10%% of its share", f.name)
			}
		}
	})
}

func TestALargeRequestIsServedAndSmallOnesGoOn(t *testing.T) {
	eachSharedLimit(t, sharedLimits[:4], func(t *testing.T, limit string, wait bool) {
		tr := newTraffic(t, wait, 5, limit)
		noisy, quiet := tr.start(flow{name: "noisy", tenants: 1, load: 3}), tr.start(flow{name: "quiet", tenants: 50, load: 0.1})
		passed := func() int64 {
			tr.mu.Lock()
			defer tr.mu.Unlock()
			return noisy.passed
		}
		time.Sleep(80 * time.Second)
		large, served := tr.limiter.Check("upstream", 150).For("large", 1), make(chan struct{})
		go func() {
			defer close(served)
			if wait {
				_, _ = large.Wait(tr.ctx, "")
				return
			}
			for d, err := large.Allow(tr.ctx); err == nil && !d.Allowed; d, err = large.Allow(tr.ctx) {
				time.Sleep(min(d.RetryAfter, time.Second))
			}
		}()
		began, before := time.Now(), passed()
		<-served
		took, meanwhile := time.Since(began), passed()-before
		tr.end()
		t.Logf("it took %v, while %d of the noisy tenant's passed; %d of %d quiet ones did in all", took, meanwhile, quiet.passed, quiet.asked)
		if took > 65*time.Second || float64(meanwhile) < 0.05*tr.rate*took.Seconds() || float64(quiet.passed) < 0.99*float64(quiet.asked) {
			t.Error("want it served in about a period, while some of the noisy tenant's requests pass, and the quiet ones' do")
		}
	})
}

func TestQuietTenantsPassWhenCallsAreWhatIsShort(t *testing.T) {
	testmode.Long(t)
	eachSharedLimit(t, []string{"600/min per call", "600/min burst 600 per call"}, func(t *testing.T, limit string, wait bool) {
		tr := newTraffic(t, wait, 5, limit, "1000000/min")
		tr.start(flow{name: "noisy", tenants: 1, load: 1000, cost: 100})
		quiet := tr.start(flow{name: "quiet", tenants: 200, load: 20, cost: 100, after: 20 * time.Second})
		if all := tr.end(); float64(quiet.passed) < 0.99*float64(quiet.asked) || quiet.p99() >= time.Second || all < 0.95*5*600*100 {
			t.Errorf("%d of %d quiet requests passed, with a p99 wait of %v, and %d in all", quiet.passed, quiet.asked, quiet.p99(), all/100)
		}
	})
}

func TestACapDoesNotMakeAKeyForgetWhoHasHadMost(t *testing.T) {
	withSharedKey(t, []string{"60000/min burst 6000", "8 concurrent ttl 30s per call"}, func(k sharedKey) {
		var served [2]atomic.Int64
		for tenant, callers := range []int{20, 1} {
			for range callers {
				go func() {
					check := k.as(fmt.Sprint(tenant), 1000)
					for d, err := check.Wait(k.ctx, ""); err == nil; d, err = check.Wait(k.ctx, "") {
						served[tenant].Add(1)
						time.Sleep(100 * time.Millisecond)
						_, _ = d.Settle(k.ctx, 100), d.Release(k.ctx) // these fail only once ctx has ended
					}
				}()
			}
		}
		time.Sleep(2 * time.Minute)
		if many, one := float64(served[0].Load()), float64(served[1].Load()); math.Abs(many-one) > 0.1*(many+one) {
			k.Errorf("a tenant with many callers was served %v times, and one with one caller %v", many, one)
		}
	})
}

func TestAFreedSlotGoesToTheTenantThatHoldsFewest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLocal(t, limiter.Policy{Limits: limits(limiter.Concurrent(6, time.Hour).PerCall())})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		type turn struct {
			tenant string
			limiter.Decision
		}
		turns := make(chan turn, 100)
		ask := func(tenant string, weight, callers int, cost int64) {
			for range callers {
				go func() {
					if d, err := l.Check("k", cost).For(tenant, weight).Wait(ctx, ""); err == nil {
						turns <- turn{tenant, d}
					}
				}()
			}
			synctest.Wait()
		}
		ask("first", 1, 20, 1)
		ask("double", 2, 20, 1000) // its cost does not count here
		var holders []turn
		for range 6 {
			holders = append(holders, <-turns)
		}
		for range 12 {
			if err := holders[0].Release(ctx); err != nil {
				t.Fatal(err)
			}
			holders = append(holders[1:], <-turns)
		}
		st, err := l.Status(ctx, "k")
		if err != nil || len(st.Tenants) != 2 || st.Tenants[0].Name != "double" || st.Tenants[0].Slots != 4 || st.Tenants[1].Slots != 2 {
			t.Errorf("Status = %+v, %v; want 4 slots for double and 2 for first", st.Tenants, err)
		}
	})
}

func TestATenantThatHoldsMostSlotsLeavesOneForAnAllow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, ctx := newLocal(t, limiter.Policy{Limits: limits(limiter.Concurrent(4, time.Minute))}), t.Context()
		allow := func(tenant string) limiter.Decision {
			d, err := l.Check("k", 1).For(tenant, 1).Allow(ctx)
			if err != nil {
				t.Fatal(err)
			}
			return d
		}
		held := []limiter.Decision{allow("a"), allow("a"), allow("a"), allow("a")}
		if !held[3].Allowed || allow("b").Allowed || held[0].Release(ctx) != nil {
			t.Fatal("a tenant alone must get every slot")
		}
		if allow("a").Allowed || !allow("b").Allowed {
			t.Error("the freed slot did not go to the tenant that had none")
		}
		time.Sleep(time.Minute)
		allow("c")
		if st, _ := l.Status(ctx, "k"); slices.ContainsFunc(st.Tenants, func(n limiter.Tenant) bool { return n.Name != "c" && n.Slots > 0 }) {
			t.Errorf("slots that have lapsed are still held: %+v", st.Tenants)
		}
	})
}

func TestClassesDivideBeforeTenants(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLocal(t, limiter.Policy{Limits: limits(limiter.LeakyBucket(10, time.Second)), Weights: map[string]int{"high": 3, "low": 1}})
		ctx, cancel := context.WithCancel(t.Context())
		var mu sync.Mutex
		served := map[string]int{}
		for tenant, class := range map[string]string{"a": "high", "b": "high", "c": "high", "d": "low"} {
			for range 4 {
				go func() {
					for ctx.Err() == nil {
						if _, err := l.Check("k", 1).For(tenant, 1).Wait(ctx, class); err == nil {
							mu.Lock()
							served[tenant]++
							mu.Unlock()
						}
					}
				}()
			}
		}
		time.Sleep(40 * time.Second)
		cancel()
		synctest.Wait()
		for _, tenant := range []string{"a", "b", "c", "d"} {
			if n := served[tenant]; n < 97 || n > 103 {
				t.Errorf("served %v, want 100 each", served)
			}
		}
	})
}

func TestANoisyTenantNeitherFillsNorBlocksTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLocal(t, limiter.Policy{Limits: limits(limiter.TokenBucket(100, time.Minute, 100)), MaxWaiting: 50})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for range 200 {
			go func() { _, _ = l.Check("k", 1).For("noisy", 1).Wait(ctx, "") }()
		}
		synctest.Wait()
		if _, err := l.Check("k", 1).For("noisy", 1).Wait(ctx, ""); !errors.Is(err, limiter.ErrDenied) {
			t.Errorf("past MaxWaiting: %v, want ErrDenied", err)
		}
		began := time.Now()
		if _, err := l.Check("k", 1).For("waits", 1).Wait(ctx, ""); err != nil || time.Since(began) > 0 {
			t.Errorf("another tenant waited %v: %v", time.Since(began), err)
		}
		if d, err := l.Check("k", 1).For("will not wait", 1).Allow(ctx); err != nil || !d.Allowed {
			t.Errorf("another tenant's Allow = %+v, %v", d, err)
		}
		st, err := l.Status(ctx, "k")
		if err != nil || !st.Contended || st.TenantCount != 3 || st.Tenants[0].Waiting != 50 || st.Tenants[0].Share < 0.95 {
			t.Errorf("Status = %+v, %v", st, err)
		}
	})
}

func TestARepeatAndARefundAreNoPartOfAShare(t *testing.T) {
	l, ctx := newLocal(t, limiter.Policy{Limits: limits(limiter.FixedWindow(1000, time.Hour))}), t.Context()
	var d limiter.Decision
	for range 3 {
		d, _ = l.Check("k", 40).For("a", 1).Once("id").Allow(ctx)
	}
	other, _ := l.Check("k", 1).For("b", 1).Allow(ctx)
	if err := errors.Join(d.Settle(ctx, 10), d.Settle(ctx, 10), other.Settle(ctx, 20), l.Check("k", 10).For("b", 1).Charge(ctx)); err != nil {
		t.Fatal(err)
	}
	st, err := l.Status(ctx, "k")
	if want := []limiter.Tenant{{Name: "b", Weight: 1, Share: 0.75}, {Name: "a", Weight: 1, Share: 0.25}}; err != nil || !slices.Equal(st.Tenants, want) {
		t.Errorf("Tenants = %+v, %v; want %+v", st.Tenants, err, want)
	}
}

func TestBadTenantsAreRefused(t *testing.T) {
	l := newLocal(t, limiter.Policy{Limits: limits(limiter.FixedWindow(1, time.Hour))})
	for tenant, weight := range map[string]int{"": 1, strings.Repeat("t", 129): 1, "zero": 0, "negative": -1, "heavy": 1_000_001} {
		if _, err := l.Check("k", 1).For(tenant, weight).Allow(t.Context()); !errors.Is(err, limiter.ErrInvalid) {
			t.Errorf("For(%q, %d): %v, want ErrInvalid", tenant, weight, err)
		}
	}
}
