package limiter_test

import (
	"errors"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

func sellingLimiter(t testing.TB, b limiter.Backend, limits ...limiter.Limit) *limiter.Limiter {
	t.Helper()
	l, err := limiter.New(b, limiter.Policy{Name: "api", Limits: limits, Durable: len(limits) > 0})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestPeriodsAreListedByThePolicysNameAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		paris, local, ctx := zone(t, "Europe/Paris"), limiter.NewLocal(limiter.LocalConfig{}), t.Context()
		plan := limiter.Calendar(100, limiter.Month, paris).Overage(limiter.Unlimited)
		l, named := sellingLimiter(t, local, limiter.Calendar(10, limiter.Month, paris)), sellingLimiter(t, local)
		month := func(m time.Month) time.Time { return time.Date(2000, m, 1, 0, 0, 0, 0, paris) }
		err := errors.Join(named.SetLimits(ctx, "acme", []limiter.Limit{plan}, limiter.Forever), named.AddCredit(ctx, "acme", limiter.Credit{ID: "pay", Amount: 30}))
		for m := time.January; m <= time.March; m++ {
			err = errors.Join(err, l.Charge(ctx, "acme", 120), l.Charge(ctx, "free", 1))
			time.Sleep(time.Until(month(m + 1)))
		}
		if err = errors.Join(err, named.ClearLimits(ctx, "acme"), l.Charge(ctx, "acme", 1)); err != nil {
			t.Fatal(err)
		}
		list := func(after string) (periods []limiter.Period) {
			for p, err := range named.PeriodsAfter(ctx, month(time.February), after) {
				if err != nil {
					t.Fatal(err)
				}
				periods = append(periods, p)
			}
			return periods
		}
		want := []limiter.Period{
			{Key: "acme", Limit: plan, Start: month(2), End: month(3), Used: 120, Included: 100, FromCredit: 10, Overage: 10},
			{Key: "acme", Limit: plan, Start: month(3), End: month(4), Used: 120, Included: 100, Overage: 20},
		}
		all := list("")
		i := slices.IndexFunc(all, func(p limiter.Period) bool { return p.Key == "acme" })
		if len(all) != 4 || !slices.EqualFunc(all[i:i+2], want, func(got, want limiter.Period) bool {
			same := got.Start.String() == want.Start.String() && got.End.Equal(want.End)
			got.Start, got.End = want.Start, want.End
			return same && got == want
		}) {
			t.Errorf("got %+v", all)
		}
		if rest := list(all[0].Key); !slices.Equal(rest, all[2:]) {
			t.Errorf("after %q: %+v", all[0].Key, rest)
		}
	})
}

func TestBadCreditsChangeNothing(t *testing.T) {
	local, ctx := limiter.NewLocal(limiter.LocalConfig{}), t.Context()
	l := sellingLimiter(t, local, limiter.Calendar(0, limiter.Month, time.UTC))
	plain := newLocal(t, limiter.Policy{Limits: limits(limiter.Calendar(0, limiter.Month, time.UTC))})
	good := limiter.Credit{ID: "pay", Amount: 1}
	for cause, err := range map[string]error{
		"Credit.ID: it is empty": l.VoidCredit(ctx, "k", ""),
		"over the limit of 128":  l.AddCredit(ctx, "k", limiter.Credit{ID: strings.Repeat("x", 129), Amount: 1}),
		"not UTF-8":              l.AddCredit(ctx, "k", limiter.Credit{ID: "\xff", Amount: 1}),
		"Credit.Amount":          l.AddCredit(ctx, "k", limiter.Credit{ID: "pay"}),
		"in the past":            l.AddCredit(ctx, "k", limiter.Credit{ID: "pay", Amount: 1, Expires: time.Unix(-5, 0)}),
		"key: it is empty":       l.AddCredit(ctx, "", good),
		"not Durable":            plain.AddCredit(ctx, "k", good),
		"need a durable policy":  plain.SetLimits(ctx, "k", limits(limiter.Calendar(1, limiter.Month, time.UTC).Overage(1)), time.Hour),
		"a calendar limit":       sellingLimiter(t, local, limiter.FixedWindow(1, time.Hour)).AddCredit(ctx, "k", good),
	} {
		if !errors.Is(err, limiter.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want ErrInvalid with %q", err, cause)
		}
	}
	for k := range l.Keys(ctx) {
		t.Errorf("%+v is kept", k)
	}
}

func TestACreditServesWhoeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := sellingLimiter(t, limiter.NewLocal(limiter.LocalConfig{}), limiter.Calendar(1, limiter.Month, time.UTC))
		err, began := l.Charge(t.Context(), "k", 1), time.Now()
		time.AfterFunc(time.Minute, func() { _ = l.AddCredit(t.Context(), "k", limiter.Credit{ID: "pay", Amount: 5}) })
		if d, waitErr := l.Wait(t.Context(), "k", 1, ""); err != nil || waitErr != nil || d.Remaining != 4 || time.Since(began) != time.Minute {
			t.Errorf("after %v: %+v, %v, %v", time.Since(began), d, err, waitErr)
		}
	})
}

func TestASoldDecisionAllocatesNothing(t *testing.T) {
	month := limiter.Calendar(10, limiter.Month, time.UTC)
	l := sellingLimiter(t, limiter.NewLocal(limiter.LocalConfig{}), month.Overage(limiter.Unlimited))
	if err := l.AddCredit(t.Context(), "prepaid", limiter.Credit{ID: "pay", Amount: 1e9}); err != nil {
		t.Fatal(err)
	}
	for _, key := range []string{"plain", "prepaid"} {
		if n := testing.AllocsPerRun(100, func() { _, _ = l.AllowN(t.Context(), key, 20) }); n > 0 {
			t.Errorf("%s: %v allocations", key, n)
		}
	}
}

// BenchmarkPeriods lists one ended window of each of a million keys, a tenth of which have credit.
func BenchmarkPeriods(b *testing.B) {
	const keys = 1_000_000
	window := limiter.Calendar(10, limiter.Second, time.UTC).Every(5).From(time.Now())
	l, ctx := sellingLimiter(b, limiter.NewLocal(limiter.LocalConfig{MaxKeys: 2 * keys}), window), b.Context()
	for i := range keys {
		key := strconv.Itoa(i)
		if i%10 == 0 {
			_ = l.AddCredit(ctx, key, limiter.Credit{ID: "pay", Amount: 5})
		}
		if d, err := l.AllowN(ctx, key, 10); err != nil || !d.Allowed {
			b.Fatal(d, err)
		}
	}
	time.Sleep(window.Period())
	var before, during runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	for b.Loop() {
		listed := 0
		for _, err := range l.Periods(ctx, time.Time{}) {
			if listed++; err != nil {
				b.Fatal(err)
			} else if listed == keys/2 {
				b.StopTimer()
				runtime.GC()
				runtime.ReadMemStats(&during)
				b.StartTimer()
			}
		}
		if listed != keys {
			b.Fatalf("%d periods", listed)
		}
	}
	b.ReportMetric(float64(int64(during.HeapAlloc)-int64(before.HeapAlloc)), "held-B")
}
