package limiter_test

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/ringfence/ringfence/limiter"
)

func perSecond(t testing.TB, n int64) map[string]limiter.Limit {
	return map[string]limiter.Limit{
		"fixed":    limiter.FixedWindow(n, time.Second),
		"calendar": limiter.Calendar(n, limiter.Second, zone(t, "Europe/Paris")),
		"sliding":  limiter.SlidingWindow(n, time.Second),
		"token":    limiter.TokenBucket(n, time.Second, n),
		"leaky":    limiter.LeakyBucket(n, time.Second),
	}
}

func TestDecisionAllocatesNothing(t *testing.T) {
	all := perSecond(t, 5)
	all["concurrent"] = limiter.Concurrent(5, time.Second)
	for name, limit := range all {
		synctest.Test(t, func(t *testing.T) {
			// The daily limit keeps the key stored: a key's first decision does allocate.
			l := newLocal(t, limiter.Policy{
				Limits:  limits(limit, limiter.Calendar(1e9, limiter.Day, zone(t, "America/Santiago"))),
				Penalty: limiter.Penalty{Lock: time.Second, Grace: 20},
			})
			var seen [limiter.Unreachable + 1]int
			// One run of many calls, because AllocsPerRun rounds its average down.
			allocs := testing.AllocsPerRun(1, func() {
				for i := range 1000 {
					d, _ := l.AllowN(t.Context(), "k", 1+5*int64(i%50/49))
					seen[d.Reason]++
					time.Sleep(30 * time.Millisecond)
				}
			})
			if allocs != 0 || min(seen[limiter.OK], seen[limiter.Limited], seen[limiter.Locked], seen[limiter.TooCostly]) == 0 {
				t.Errorf("%s: %v allocations, over decisions by reason of %v", name, allocs, seen)
			}
		})
	}
}

func TestOneCheckAllocatesNothing(t *testing.T) {
	l, ctx := newLocal(t, limiter.Policy{Limits: limits(limiter.FixedWindow(1e9, time.Hour))}), t.Context()
	if n := testing.AllocsPerRun(100, func() { _, _ = limiter.AllowAll(ctx, l.Check("k", 1)) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

// BenchmarkAllow times a local decision. Its x-time-rate metric is that time over
// the peer's, taken just afterwards.
func BenchmarkAllow(b *testing.B) {
	run := func(name string, limit limiter.Limit, keyCount int) {
		b.Run(name, func(b *testing.B) {
			l, ctx := newLocal(b, limiter.Policy{Limits: limits(limit)}), context.Background()
			keys := make([]string, keyCount)
			for i := range keys {
				keys[i] = "key-" + strconv.Itoa(i)
				_, _ = l.Allow(ctx, keys[i])
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if _, err := l.Allow(ctx, keys[i&(keyCount-1)]); err != nil {
					b.Fatal(err)
				}
			}
			peer, start := rate.NewLimiter(1e8, 1e8), time.Now()
			for range b.N {
				peer.Allow()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(time.Since(start)), "x-time-rate")
		})
	}
	all := perSecond(b, 1e8)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		run(name, all[name], 1)
	}
	run("fixed-131072-keys", limiter.FixedWindow(1e9, time.Hour), 1<<17)
}

// standingLine keeps callers waiting for one slot. Its function times n admissions: each
// is a Release that admits the next waiter, while the one before queues again.
func standingLine(b *testing.B, waiters int) func(n int) time.Duration {
	l := newLocal(b, limiter.Policy{Limits: limits(limiter.Concurrent(1, time.Hour)), Weights: map[string]int{"high": 2}})
	ctx := b.Context()
	slot, _ := l.Allow(ctx, "k")
	admitted := make(chan limiter.Decision, 1)
	var callers sync.WaitGroup
	b.Cleanup(callers.Wait)
	for i := range waiters {
		callers.Go(func() {
			for {
				d, err := l.Wait(ctx, "k", 1, []string{"high", ""}[i%2])
				if err != nil {
					return
				}
				admitted <- d
			}
		})
	}
	for st := (limiter.Status{}); st.Waiting < waiters; time.Sleep(time.Millisecond) {
		st, _ = l.Status(ctx, "k")
	}
	return func(n int) time.Duration {
		start := time.Now()
		for range n {
			if err := slot.Release(ctx); err != nil {
				b.Fatal(err)
			}
			slot = <-admitted
		}
		return time.Since(start)
	}
}

// BenchmarkWaitAdmission gives the cost of one admission from lines of 1,000 and 10,000,
// and their ratio. The lines take turns, so that noise falls on both.
func BenchmarkWaitAdmission(b *testing.B) {
	const turn = 10_000
	short, long := standingLine(b, 1000), standingLine(b, 10_000)
	var inShort, inLong time.Duration
	for b.Loop() {
		inShort += short(turn)
		inLong += long(turn)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(inShort)/float64(b.N*turn), "ns/admission-1k")
	b.ReportMetric(float64(inLong)/float64(b.N*turn), "ns/admission-10k")
	b.ReportMetric(float64(inLong)/float64(inShort), "10k/1k")
}

// BenchmarkWaitRate reports the share of a LeakyBucket's rate that Wait delivers.
func BenchmarkWaitRate(b *testing.B) {
	for _, c := range []struct{ rate, callers int }{{500, 1}, {20_000, 1}, {20_000, 100}} {
		b.Run(fmt.Sprintf("rate=%d/callers=%d", c.rate, c.callers), func(b *testing.B) {
			l := newLocal(b, limiter.Policy{Limits: limits(limiter.LeakyBucket(int64(c.rate), time.Second))})
			var begun atomic.Int64
			var callers sync.WaitGroup
			for range c.callers {
				callers.Go(func() {
					for begun.Add(1) <= int64(b.N) {
						if _, err := l.Wait(b.Context(), "k", 1, ""); err != nil {
							b.Error(err)
						}
					}
				})
			}
			callers.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds()/float64(c.rate), "of-rate")
		})
	}
}

// BenchmarkMemory reports the heap that a million keys of 16 bytes take, with one limit.
func BenchmarkMemory(b *testing.B) {
	const keys = 1_000_000
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	for b.Loop() {
		before, l := heap(), newLocal(b, limiter.Policy{Limits: limits(limiter.FixedWindow(5, time.Hour))})
		for i := range int64(keys) {
			_, _ = l.Allow(b.Context(), strconv.FormatInt(1e15+i, 10))
		}
		b.ReportMetric((heap()-before)/keys, "B/key")
		runtime.KeepAlive(l)
	}
}
