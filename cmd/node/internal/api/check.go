package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

// MaxWait is the longest that a check may stand in line.
const MaxWait = time.Minute

type decisions struct {
	live    *policies.Live
	observe func(route string, took time.Duration)
	seal    seal

	waiters    atomic.Int64
	maxWaiters int64
}

func (s *decisions) check(w http.ResponseWriter, r *http.Request) error {
	var req body.CheckRequest
	if err := rest.Decode(w, r, &req); err != nil {
		return err
	}
	id, err := rest.IDOf(r)
	if err != nil {
		return err
	}
	set, decide := s.live.Current(), s.checkOne
	if req.Checks != nil {
		decide = s.checkAll
	}
	d, err := decide(r.Context(), set, &req, id)
	if err != nil {
		return err
	}
	answer := body.CheckAnswer{Decision: decisionOf(d)}
	if req.Ticket || d.NeedsRelease() {
		answer.Ticket, answer.TTLMS = s.seal.close(d.Ticket()), body.Milliseconds(d.TTL())
	}
	if req.Checks != nil {
		for _, each := range d.Checks() {
			answer.Checks = append(answer.Checks, body.PolicyDecision{Policy: each.Policy, Decision: decisionOf(each)})
		}
	}
	set.Headers.Write(w.Header(), d)
	rest.Reply(w, httplimit.StatusCode(d), &answer)
	return nil
}

// resolve gives the limiter and the key that a request names.
func resolve(set *policies.Set, t body.TierTarget) (policies.Tier, string, error) {
	key, err := t.Bytes()
	if err != nil {
		return policies.Tier{}, "", err
	}
	tier, err := pick(set, t.Policy, t.Tier, key)
	return tier, key, err
}

func decisionOf(d limiter.Decision) body.Decision {
	answer := body.Decision{
		Allowed:      d.Allowed,
		Reason:       d.Reason.String(),
		Room:         body.RoomOf(d.Remaining, d.Quota, d.Limit.MaxOverage()),
		Quota:        d.Quota,
		RetryAfterMS: body.Milliseconds(d.RetryAfter),
		ResetAfterMS: body.Milliseconds(d.ResetAfter),
		Degraded:     d.Degraded,
	}
	if d.RetryAfter == limiter.Forever {
		answer.RetryAfter = notation.Duration(d.RetryAfter)
	}
	return answer
}

func (s *decisions) checkOne(ctx context.Context, set *policies.Set, req *body.CheckRequest, id rest.ID) (limiter.Decision, error) {
	one := req.One()
	tier, key, err := resolve(set, one.TierTarget)
	if err != nil {
		return limiter.Decision{}, err
	}
	c, err := one.For(rest.Identify(tier.Check(key, one.Cost.Or(1)), id))
	if err != nil {
		return limiter.Decision{}, err
	}
	waitMS := req.WaitMS.Or(0)
	if waitMS < 0 || waitMS > MaxWait.Milliseconds() {
		return limiter.Decision{}, rest.BadRequest(`"wait_ms" must be from 0 to the limit of %d`, MaxWait.Milliseconds())
	}
	if req.Class != "" && tier.Policy().Weights[req.Class] == 0 {
		return limiter.Decision{}, rest.BadRequest("unknown class %.128q: it is not in the weights of policy %q", req.Class, req.Policy)
	}
	if waitMS == 0 {
		return s.allow(ctx, c)
	}
	d, err := s.wait(ctx, c, req.Class, time.Duration(waitMS)*time.Millisecond)
	switch {
	case errors.Is(err, limiter.ErrDenied):
		return d, nil
	case errors.Is(err, context.DeadlineExceeded):
		// A cost of 0 describes the key, and is no offence.
		if d, err = tier.AllowN(ctx, key, 0); d.Reason == limiter.OK {
			d.Allowed, d.Reason = false, limiter.Limited
		}
	}
	return d, err
}

func (s *decisions) checkAll(ctx context.Context, set *policies.Set, req *body.CheckRequest, id rest.ID) (limiter.Decision, error) {
	switch {
	case req.One() != body.Check{}:
		return limiter.Decision{}, rest.BadRequest(`"checks" takes the place of "policy", "key", "cost", "tier", "tenant" and "weight"`)
	case req.WaitMS.Or(0) != 0 || req.Class != "":
		return limiter.Decision{}, rest.BadRequest(`"wait_ms" and "class" are for one key, and cannot go with "checks"`)
	case len(req.Checks) == 0:
		return limiter.Decision{}, rest.BadRequest(`"checks" is empty`)
	}
	var checks []limiter.Check
	earlier := map[[2]string]int{}
	for i, c := range req.Checks {
		tier, key, err := resolve(set, c.TierTarget)
		if err != nil {
			return limiter.Decision{}, fmt.Errorf("checks[%d]: %w", i, err)
		}
		// A key that is listed twice is charged twice, so its second check must not pass for a retry of the first.
		ownID, name := id, [2]string{c.Policy, key}
		if id.Text != "" && earlier[name] > 0 {
			ownID.Text += "\n" + strconv.Itoa(earlier[name])
		}
		earlier[name]++
		check, err := c.For(rest.Identify(tier.Check(key, c.Cost.Or(1)), ownID))
		if err != nil {
			return limiter.Decision{}, fmt.Errorf("checks[%d]: %w", i, err)
		}
		checks = append(checks, check)
	}
	return s.allow(ctx, checks...)
}

func (s *decisions) allow(ctx context.Context, checks ...limiter.Check) (limiter.Decision, error) {
	start := time.Now()
	d, err := limiter.AllowAll(ctx, checks...)
	s.observe("check", time.Since(start))
	return d, err
}

func (s *decisions) wait(ctx context.Context, c limiter.Check, class string, patience time.Duration) (limiter.Decision, error) {
	defer s.waiters.Add(-1)
	if s.waiters.Add(1) > s.maxWaiters {
		return limiter.Decision{}, rest.Refuse(http.StatusServiceUnavailable, "the listener is at its limit of %d waiting checks", s.maxWaiters)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return c.Wait(ctx, class)
}
