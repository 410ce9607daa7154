package api

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

const (
	// MaxWait is the longest that a check may stand in line.
	MaxWait = time.Minute
	// MaxWaiters bounds the checks that stand in line at once. Each holds a connection,
	// so this is well under a listener's bound on those.
	MaxWaiters = 3072
)

type decisions struct {
	live    *policies.Live
	observe func(route string, took time.Duration)
	waiters atomic.Int32
}

func (s *decisions) check(w http.ResponseWriter, r *http.Request) error {
	var req body.CheckRequest
	if err := rest.Decode(w, r, &req); err != nil {
		return err
	}
	key, err := req.Bytes()
	if err != nil {
		return err
	}
	if req.WaitMS < 0 || int64(req.WaitMS) > MaxWait.Milliseconds() {
		return rest.BadRequest(`"wait_ms" must be from 0 to the limit of %d`, MaxWait.Milliseconds())
	}
	set := s.live.Current()
	tier, err := pick(set, req.Policy, req.Tier, key)
	if err != nil {
		return err
	}
	if req.Class != "" && tier.Policy().Weights[req.Class] == 0 {
		return rest.BadRequest("unknown class %.128q: it is not in the weights of policy %q", req.Class, req.Policy)
	}
	var d limiter.Decision
	if req.WaitMS > 0 {
		d, err = s.wait(r.Context(), tier.Limiter, key, req)
	} else {
		start := time.Now()
		d, err = tier.AllowN(r.Context(), key, req.Units())
		s.observe("check", time.Since(start))
	}
	if err != nil {
		return err
	}
	set.Headers.Write(w.Header(), d)
	rest.Reply(w, httplimit.StatusCode(d), body.DecisionOf(d))
	return nil
}

// wait is Limiter.Wait, with every way of not getting a turn as a denial.
func (s *decisions) wait(ctx context.Context, l *limiter.Limiter, key string, req body.CheckRequest) (limiter.Decision, error) {
	defer s.waiters.Add(-1)
	if s.waiters.Add(1) > MaxWaiters {
		return limiter.Decision{}, rest.Refuse(http.StatusServiceUnavailable, "the daemon is at its limit of %d waiting checks", MaxWaiters)
	}
	inLine, cancel := context.WithTimeout(ctx, time.Duration(req.WaitMS)*time.Millisecond)
	defer cancel()
	d, err := l.Wait(inLine, key, req.Units(), req.Class)
	switch {
	case errors.Is(err, limiter.ErrDenied):
		return d, nil
	case errors.Is(err, context.DeadlineExceeded):
		// A cost of 0 describes the key, and is no offence.
		if d, err = l.AllowN(ctx, key, 0); d.Reason == limiter.OK {
			d.Allowed, d.Reason = false, limiter.Limited
		}
	}
	return d, err
}
