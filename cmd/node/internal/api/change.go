package api

import (
	"context"
	"net/http"

	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func (s *decisions) charge(r *http.Request, req body.ChargeRequest) (body.Status, error) {
	if req.Cost == nil {
		return body.Status{}, body.Required("cost")
	}
	return s.change(r, req.TierTarget, func(ctx context.Context, l *limiter.Limiter, key string) error {
		return l.Charge(ctx, key, int64(*req.Cost))
	})
}

func (s *decisions) pause(r *http.Request, req body.PauseRequest) (body.Status, error) {
	d, err := req.Duration.Parse()
	if err != nil {
		return body.Status{}, err
	}
	return s.change(r, req.TierTarget, func(ctx context.Context, l *limiter.Limiter, key string) error {
		return l.Pause(ctx, key, d)
	})
}

// change applies one change to a key, and says how the key then stands.
func (s *decisions) change(r *http.Request, t body.TierTarget, apply func(context.Context, *limiter.Limiter, string) error) (body.Status, error) {
	tier, key, err := resolve(s.live.Current(), t)
	if err != nil {
		return body.Status{}, err
	}
	if err := apply(node.WithCaller(r.Context(), r.RemoteAddr), tier.Limiter, key); err != nil {
		return body.Status{}, err
	}
	st, err := tier.Status(r.Context(), key)
	return body.StatusOf(t.Policy, tier.Name, key, st).AfterChange(err), nil
}
