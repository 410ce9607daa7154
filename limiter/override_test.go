package limiter_test

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

func hourlyTier(t *testing.T, b limiter.Backend, quota int64) *limiter.Limiter {
	return newLimiter(t, b, limiter.Policy{Name: "api", Limits: limits(limiter.FixedWindow(quota, time.Hour))})
}

func setOverride(t *testing.T, l *limiter.Limiter, o limiter.Override) {
	t.Helper()
	if err := l.Override(t.Context(), o); err != nil {
		t.Fatal(err)
	}
}

// passing counts how many of 20 requests are admitted, made in each of the ways in turn.
func passing(t *testing.T, l *limiter.Limiter, key string) (n int) {
	t.Helper()
	for i := range 20 {
		var d limiter.Decision
		var err error
		switch i % 3 {
		case 0:
			d, err = l.Allow(t.Context(), key)
		case 1:
			d, err = l.Check(key, 1).Allow(t.Context())
		default:
			d, err = limiter.AllowAll(t.Context(), l.Check("other"+strconv.Itoa(i)+key, 0), l.Check(key, 1))
		}
		if err != nil {
			t.Fatal(err)
		}
		if d.Allowed {
			n++
		}
	}
	return n
}

func TestAnOverrideScalesEveryTierUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := limiter.NewLocal(limiter.LocalConfig{})
		free, other := hourlyTier(t, b, 2), newLimiter(t, b, limiter.Policy{Name: "other", Limits: limits(limiter.FixedWindow(2, time.Hour))})
		passing(t, free, "a")
		setOverride(t, newLimiter(t, b, limiter.Policy{Name: "api"}), limiter.Override{Scale: 3, For: time.Minute})
		pro := hourlyTier(t, b, 5)
		if got := [...]int{passing(t, free, "a"), passing(t, pro, "b"), passing(t, other, "a")}; got != [...]int{4, 15, 2} {
			t.Errorf("admitted %v", got)
		}
		if st, err := free.Status(t.Context(), "a"); err != nil || st.Usage[0].Quota != 6 || st.Usage[0].Used != 6 {
			t.Errorf("%+v, %v", st, err)
		}
		if got := free.Policy().Limits[0]; got != limiter.FixedWindow(2, time.Hour) {
			t.Errorf("the policy has become %v", got)
		}
		time.Sleep(time.Minute - 1)
		if o, _ := pro.Overridden(); o != (limiter.Override{Scale: 3, For: 1}) {
			t.Errorf("%+v", o)
		}
		time.Sleep(time.Nanosecond)
		if o, ok := pro.Overridden(); ok || passing(t, pro, "c") != 5 {
			t.Errorf("it outlasts its time: %+v", o)
		}
	})
}

func TestModes(t *testing.T) {
	for _, test := range []struct {
		mode           limiter.Mode
		written, dry   bool
		passes, banned int
		used           int64
	}{
		{mode: limiter.ModeAsWritten, passes: 2, used: 2},
		{mode: limiter.ModeAsWritten, written: true, dry: true, passes: 20, banned: 20, used: 2},
		{mode: limiter.ModeEnforce, written: true, passes: 2, used: 2},
		{mode: limiter.ModeDryRun, dry: true, passes: 20, banned: 20, used: 2},
		{mode: limiter.ModeOff, passes: 20, used: 20},
		{mode: limiter.ModeOff, written: true, passes: 20, used: 20},
	} {
		l := newLocal(t, limiter.Policy{Limits: limits(limiter.FixedWindow(2, time.Hour)), DryRun: test.written})
		if err := l.Lock(t.Context(), "banned", time.Hour); err != nil {
			t.Fatal(err)
		}
		setOverride(t, l, limiter.Override{Mode: test.mode, For: limiter.Forever})
		passes, banned := passing(t, l, "k"), passing(t, l, "banned")
		st, _ := l.Status(t.Context(), "k")
		if passes != test.passes || banned != test.banned || st.Usage[0].Used != test.used {
			t.Errorf("%+v: %d passed, %d of a banned key, and %d are used", test, passes, banned, st.Usage[0].Used)
		}
		d, _ := l.Allow(t.Context(), "fresh")
		if l.DryRun() != test.dry {
			t.Errorf("%+v: the limiter's DryRun is wrong", test)
		}
		if err := l.ClearOverride(t.Context()); err != nil {
			t.Fatal(err)
		}
		if _, ok := l.Overridden(); ok || l.DryRun() != test.written || d.DryRun() != test.dry {
			t.Errorf("%+v: once cleared, the limiter's DryRun is %v and the earlier Decision's %v", test, l.DryRun(), d.DryRun())
		}
	}
}

func TestAnOverrideReachesThoseInLine(t *testing.T) {
	for o, want := range map[limiter.Override]int64{
		{Scale: 3}: 3, {Mode: limiter.ModeOff}: 5, {Mode: limiter.ModeDryRun}: 5, {Mode: limiter.ModeEnforce}: 1,
	} {
		synctest.Test(t, func(t *testing.T) {
			l, admitted := hourlyTier(t, limiter.NewLocal(limiter.LocalConfig{}), 1), new(atomic.Int64)
			defer standInLine(t, l, 5, admitted)()
			o.For = limiter.Forever
			setOverride(t, l, o)
			if synctest.Wait(); admitted.Load() != want {
				t.Errorf("%+v admitted %d, want %d", o, admitted.Load(), want)
			}
		})
	}
}

func TestThoseInLineSeeAnOverrideEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, admitted := hourlyTier(t, limiter.NewLocal(limiter.LocalConfig{}), 4), new(atomic.Int64)
		setOverride(t, l, limiter.Override{Scale: 0.25, For: time.Minute})
		defer standInLine(t, l, 6, admitted)()
		before := admitted.Load()
		time.Sleep(time.Minute)
		if synctest.Wait(); before != 1 || admitted.Load() != 4 {
			t.Errorf("admitted %d, and then %d", before, admitted.Load())
		}
	})
}

// standInLine starts callers, and gives what waits until all have been admitted.
func standInLine(t *testing.T, l *limiter.Limiter, n int, admitted *atomic.Int64) (wait func()) {
	var callers sync.WaitGroup
	for range n {
		callers.Go(func() {
			if _, err := l.Wait(t.Context(), "k", 1, ""); err != nil {
				t.Error(err)
			}
			admitted.Add(1)
		})
	}
	synctest.Wait()
	return callers.Wait
}

func TestABadOverrideChangesNothing(t *testing.T) {
	b := limiter.NewLocal(limiter.LocalConfig{})
	l := hourlyTier(t, b, 1)
	refused := func(o limiter.Override, cause string) {
		t.Helper()
		err := l.Override(t.Context(), o)
		if _, ok := l.Overridden(); ok || !errors.Is(err, limiter.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%+v: %v", o, err)
		}
	}
	refused(limiter.Override{Scale: 2}, "For")
	refused(limiter.Override{Scale: 2, For: -1}, "For")
	refused(limiter.Override{Mode: 9, For: 1}, "Mode")
	for _, scale := range []float64{-1, math.NaN(), math.Inf(1)} {
		refused(limiter.Override{Scale: scale, For: time.Hour}, "Scale")
	}
	for i := range 257 {
		setOverride(t, newLimiter(t, b, limiter.Policy{Name: strconv.Itoa(i % 256)}), limiter.Override{Scale: 2, For: time.Hour})
	}
	refused(limiter.Override{Scale: 2, For: time.Hour}, "256")
}

func TestModeAsText(t *testing.T) {
	for text, want := range map[string]limiter.Mode{
		"as_written": limiter.ModeAsWritten, "Enforce": limiter.ModeEnforce, " dry-run ": limiter.ModeDryRun, "OFF": limiter.ModeOff,
	} {
		var got, again limiter.Mode
		written, _ := want.MarshalText()
		if err := errors.Join(got.UnmarshalText([]byte(text)), again.UnmarshalText(written)); err != nil || got != want || again != want {
			t.Errorf("%q gave %v, and %s gave %v: %v", text, got, written, again, err)
		}
	}
	if err := new(limiter.Mode).UnmarshalText([]byte("on")); !errors.Is(err, limiter.ErrInvalid) {
		t.Error(err)
	}
}

func TestAnOverrideCostsNoAllocation(t *testing.T) {
	l := hourlyTier(t, limiter.NewLocal(limiter.LocalConfig{}), 1<<40)
	setOverride(t, l, limiter.Override{Scale: 2, For: time.Hour})
	if n := testing.AllocsPerRun(1000, func() { _, _ = l.Allow(t.Context(), "k") }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
