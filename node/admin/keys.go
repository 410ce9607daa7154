package admin

import (
	"context"
	"fmt"
	"net/http"

	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func (s subject) describe(st limiter.Status) body.Status {
	answer := body.StatusOf(s.policy, s.tier, s.key, st)
	answer.InConfig = s.inConfig
	return answer
}

func (s subject) status(ctx context.Context) (body.Status, error) {
	st, err := s.Status(ctx, s.key)
	return s.describe(st), err
}

func (h *handler) look(r *http.Request, t body.TierTarget) (body.Status, error) {
	s, err := h.subject(t)
	if err != nil {
		return body.Status{}, err
	}
	answer, err := s.status(r.Context())
	answer.Warning = h.spellingWarning(r.Context(), t.Policy)
	return answer, err
}

// change applies one change to a key in the caller's name, and says how the key then stands.
func (h *handler) change(r *http.Request, t body.TierTarget, apply func(context.Context, subject) error) (body.Status, error) {
	s, err := h.subject(t)
	if err != nil {
		return body.Status{}, err
	}
	ctx := node.WithCaller(r.Context(), r.RemoteAddr)
	if err := apply(ctx, s); err != nil {
		return body.Status{}, err
	}
	answer, err := s.status(ctx)
	answer.Warning = h.spellingWarning(ctx, t.Policy)
	return answer.AfterChange(err), nil
}

func (h *handler) lock(r *http.Request, req body.LockRequest) (body.Status, error) {
	d, err := req.Duration.Parse()
	if err != nil {
		return body.Status{}, err
	}
	return h.change(r, body.TierTarget{Target: req.Target}, func(ctx context.Context, s subject) error { return s.Lock(ctx, s.key, d) })
}

func (h *handler) unlock(r *http.Request, t body.Target) (body.Status, error) {
	outcome := "refused"
	answer, err := h.change(r, body.TierTarget{Target: t}, func(ctx context.Context, s subject) error {
		if s.Policy().Penalty.Lock > 0 {
			outcome = "refused, and can lock it again"
		}
		return s.Unlock(ctx, s.key)
	})
	for _, u := range answer.Usage {
		if u.Remaining == 0 && u.Used > 0 {
			answer.Warning = fmt.Sprintf(`the key has nothing left of %s, so its next call will be %s; "reset" also forgets its usage`, u.Limit, outcome)
			break
		}
	}
	return answer, err
}

func (h *handler) reset(r *http.Request, t body.Target) (body.Status, error) {
	return h.change(r, body.TierTarget{Target: t}, func(ctx context.Context, s subject) error { return s.Reset(ctx, s.key) })
}
