package limiter_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

func TestWaitAll(t *testing.T) {
	type fixture struct {
		*testing.T
		make  func(name, limit string, used int64) *limiter.Limiter
		usage func(*limiter.Limiter) int64
	}
	for name, test := range map[string]func(context.Context, fixture){
		"it takes nothing while it waits for a check with no room": func(ctx context.Context, f fixture) {
			site, user := f.make("site", "5 concurrent ttl 1h", 0), f.make("user", "1/min burst 1", 1)
			go func() {
				if time.Sleep(time.Second); f.usage(site) != 0 {
					f.Error("a slot is held by a request that waits")
				}
			}()
			began := time.Now()
			d, err := limiter.WaitAll(ctx, site.Check("k", 1), user.Check("k", 1))
			if err != nil || time.Since(began) != time.Minute || f.usage(site) != 1 || d.Checks()[0].Policy != "site" {
				f.Fatalf("got %+v, %v after %v", d, err, time.Since(began))
			}
			if err := errors.Join(d.Settle(ctx, 1, 0), d.Release(ctx)); err != nil || f.usage(site)+f.usage(user) != 0 {
				f.Errorf("Settle and Release do not cover every check: %v", err)
			}
		},
		"a refusal gives back what was granted": func(ctx context.Context, f fixture) {
			soon, never := f.make("soon", "1/min burst 1", 1), f.make("never", "1/24h burst 1", 1)
			d, err := limiter.WaitAll(ctx, soon.Check("k", 1), never.Check("k", 1))
			if !errors.Is(err, limiter.ErrDenied) || d.Policy != "never" || f.usage(soon) != 0 {
				f.Errorf("got %+v, %v, with %d used", d, err, f.usage(soon))
			}
		},
		"an override ends the wait": func(ctx context.Context, f fixture) {
			site, user := f.make("site", "5/min burst 5", 0), f.make("user", "1/min burst 1", 1)
			time.AfterFunc(time.Second, func() { _ = user.Override(ctx, limiter.Override{Mode: limiter.ModeOff, For: time.Hour}) })
			began := time.Now()
			if _, err := limiter.WaitAll(ctx, site.Check("k", 1), user.Check("k", 1)); err != nil || time.Since(began) != time.Second {
				f.Errorf("got %v after %v", err, time.Since(began))
			}
		},
		"slots that lapse in a wait that was not foreseen admit nothing": func(ctx context.Context, f fixture) {
			slots, slow := f.make("slots", "1 concurrent ttl 10s", 1), f.make("slow", "1/min burst 1", 0)
			time.AfterFunc(time.Second, func() { _, _ = slow.Allow(ctx, "k") })
			if d, err := limiter.WaitAll(ctx, slots.Check("k", 1), slow.Check("k", 1)); !errors.Is(err, limiter.ErrExpired) {
				f.Errorf("got %+v, %v, with %d slots held", d, err, f.usage(slots))
			}
		},
		"callers do not wait for each other's slots": func(ctx context.Context, f fixture) {
			a, b := f.make("a", "1 concurrent ttl 10m", 0), f.make("b", "1 concurrent ttl 10m", 0)
			var callers sync.WaitGroup
			began := time.Now()
			first, _ := b.Allow(ctx, "k")
			call := func() {
				d, err := limiter.WaitAll(ctx, a.Check("k", 1), b.Check("k", 1))
				if err := errors.Join(err, d.Release(ctx)); err != nil || time.Since(began) > time.Second {
					f.Errorf("got %v after %v", err, time.Since(began))
				}
			}
			callers.Go(call) // begins with b
			synctest.Wait()
			second, _ := a.Allow(ctx, "k")
			callers.Go(call) // begins with a
			synctest.Wait()
			if err := errors.Join(first.Release(ctx), second.Release(ctx)); err != nil {
				f.Error(err)
			}
			callers.Wait()
		},
		"the smaller cap is the one that is held while the other is waited for": func(ctx context.Context, f fixture) {
			site, user := f.make("site", "5 concurrent ttl 1m", 5), f.make("user", "1 concurrent ttl 1h", 0)
			first, _ := user.Allow(ctx, "k")
			time.AfterFunc(time.Second, func() { _ = first.Release(ctx) })
			time.AfterFunc(2*time.Second, func() {
				if f.usage(user) != 1 {
					f.Error("the user's slot was given back")
				}
			})
			if _, err := limiter.WaitAll(ctx, user.Check("k", 1), site.Check("k", 1)); err != nil {
				f.Error(err)
			}
		},
		"slots that lapse meanwhile admit nothing": func(ctx context.Context, f fixture) {
			slots, slow := f.make("slots", "1 concurrent ttl 1s", 1), f.make("slow", "1/min burst 1", 1)
			d, err := limiter.WaitAll(ctx, slots.Check("k", 1), slow.Check("k", 1))
			if !errors.Is(err, limiter.ErrExpired) || d.Allowed || f.usage(slow) != 0 {
				f.Errorf("got %+v, %v, with %d used", d, err, f.usage(slow))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				local := limiter.NewLocal(limiter.LocalConfig{})
				test(ctx, fixture{t, func(name, text string, used int64) *limiter.Limiter {
					limit, parseErr := limiter.ParseLimit(text)
					l, err := limiter.New(local, limiter.Policy{Name: name, Limits: []limiter.Limit{limit}})
					if err := errors.Join(parseErr, err); err != nil {
						t.Fatal(err)
					}
					if _, err := l.AllowN(ctx, "k", used); err != nil {
						t.Fatal(err)
					}
					return l
				}, func(l *limiter.Limiter) int64 {
					s, err := l.Status(ctx, "k")
					if err != nil {
						t.Error(err)
						return -1
					}
					return s.Usage[0].Used
				}})
			})
		})
	}
}
