package demo

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

const (
	clusterSize  = 3
	quota        = 6
	premiumQuota = 10
	spentEarly   = 4 // before the deploy, by the keys that are used again after it
	loginQuota   = 3
	lockMinutes  = 10
)

func api(quota int64) limiter.Policy {
	return limiter.Policy{Name: "api", Limits: []limiter.Limit{limiter.FixedWindow(quota, time.Hour)}}
}

// login has room again within the lock, but not within the demo.
func login() limiter.Policy {
	return limiter.Policy{
		Name:    "login",
		Limits:  []limiter.Limit{limiter.FixedWindow(loginQuota, 5*time.Minute)},
		Penalty: limiter.Penalty{Lock: lockMinutes * time.Minute},
	}
}

func (s *show) boot(ctx context.Context) error {
	for range clusterSize {
		if err := s.add(ctx); err != nil {
			return err
		}
	}
	s.say("Three nodes, A, B and C, run on this machine. Calls go to each in turn.")
	s.say("A+ is a call that A allowed, and A- one that it refused.\n")
	return s.settle(ctx)
}

func (s *show) quota(ctx context.Context) error {
	s.say("1. They share one quota: %d calls an hour, or %d for a premium key.", quota, premiumQuota)
	if err := s.spend(ctx, "alice", api(quota), "alice", quota, 2); err != nil {
		return err
	}
	return s.spend(ctx, "bob, premium", api(premiumQuota), "bob", premiumQuota, 2)
}

func (s *show) lock(ctx context.Context) error {
	s.say("2. More than %d logins lock a key for %d minutes, on every node.", loginQuota, lockMinutes)
	if err := s.spend(ctx, "mallory", login(), "mallory", loginQuota, 1); err != nil {
		return err
	}
	return s.stillLocked(ctx)
}

func (s *show) deploy(ctx context.Context) error {
	s.say("3. carol and dave each use %d of their %d. Then D, E and F replace A, B and C.", spentEarly, quota)
	for _, key := range []string{"carol", "dave"} {
		_, reasons, err := s.call(ctx, api(quota), key, spentEarly)
		if err = cmp.Or(err, expect(key+"'s calls allowed", reasons[limiter.OK], spentEarly)); err != nil {
			return err
		}
	}
	for range clusterSize {
		if err := s.add(ctx); err != nil {
			return err
		}
		if err := s.remove(0).Shutdown(ctx); err != nil {
			return err
		}
	}
	if err := s.spend(ctx, "carol", api(quota), "carol", quota-spentEarly, 2); err != nil {
		return err
	}
	return s.stillLocked(ctx)
}

func (s *show) crash(ctx context.Context) error {
	if err := s.settle(ctx); err != nil {
		return err
	}
	victim := s.remove(s.primary(api(quota).Name, "dave"))
	victim.kill()
	s.say("4. %s, which holds dave's count, crashes. Its backup takes over.", victim.letter)
	if err := s.spend(ctx, "dave", api(quota), "dave", quota-spentEarly, 2); err != nil {
		return err
	}
	return s.stillLocked(ctx)
}

// spend shows calls for a key, and checks how many of them were allowed and refused.
func (s *show) spend(ctx context.Context, who string, p limiter.Policy, key string, allowed, refused int) error {
	trace, reasons, err := s.call(ctx, p, key, allowed+refused)
	if err != nil {
		return err
	}
	s.result(who, fmt.Sprintf("%-37s%d allowed", trace, reasons[limiter.OK]))
	return expect(key+"'s calls allowed", reasons[limiter.OK], allowed)
}

func (s *show) stillLocked(ctx context.Context) error {
	trace, reasons, err := s.call(ctx, login(), "mallory", len(s.members))
	if err != nil {
		return err
	}
	s.result("mallory, again", fmt.Sprintf("%-37slocked on %d of %d", trace, reasons[limiter.Locked], len(s.members)))
	return expect("nodes where mallory is locked", reasons[limiter.Locked], len(s.members))
}

// call makes n calls, through each member in turn, and draws and counts the answers.
func (s *show) call(ctx context.Context, p limiter.Policy, key string, n int) (string, map[limiter.Reason]int, error) {
	limiters, err := s.limiters(p)
	if err != nil {
		return "", nil, err
	}
	var trace []string
	reasons := map[limiter.Reason]int{}
	for i := range n {
		through := i % len(limiters)
		d, err := limiters[through].Allow(ctx, key)
		if err = cmp.Or(err, expect("a fallback decided for "+key, d.Degraded, false)); err != nil {
			return "", nil, err
		}
		mark := "-"
		if d.Allowed {
			mark = "+"
		}
		trace = append(trace, s.members[through].letter+mark)
		reasons[d.Reason]++
	}
	return strings.Join(trace, " "), reasons, nil
}
