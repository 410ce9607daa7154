package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
)

func (h *handler) setLimits(r *http.Request, req body.LimitsRequest) (body.Status, error) {
	if req.Limits == nil {
		return body.Status{}, rest.BadRequest(`"limits" is required; for no limits, send []`)
	}
	d, err := cmp.Or(req.Duration, "forever").Parse()
	if err != nil {
		return body.Status{}, err
	}
	limits := make([]limiter.Limit, len(req.Limits))
	for i, text := range req.Limits {
		if limits[i], err = limiter.ParseLimit(text); err != nil {
			return body.Status{}, fmt.Errorf("limits[%d]: %w", i, err)
		}
	}
	return h.change(r, body.TierTarget{Target: req.Target}, func(ctx context.Context, s subject) error {
		return s.SetLimits(ctx, s.key, limits, d)
	})
}

func (h *handler) clearLimits(r *http.Request, t body.Target) (body.Status, error) {
	return h.change(r, body.TierTarget{Target: t}, func(ctx context.Context, s subject) error { return s.ClearLimits(ctx, s.key) })
}

func (h *handler) setUsed(r *http.Request, req body.UsedRequest) (body.Status, error) {
	if req.Used == nil {
		return body.Status{}, body.Required("used")
	}
	return h.changeLimit(r, req.LimitTarget, func(ctx context.Context, s subject, limit limiter.Limit) error {
		return s.SetUsed(ctx, s.key, limit, int64(*req.Used))
	})
}

func (h *handler) grant(r *http.Request, req body.GrantRequest) (body.Status, error) {
	if req.Extra == nil {
		return body.Status{}, body.Required("extra")
	}
	id, err := rest.IDOf(r)
	if err != nil {
		return body.Status{}, err
	}
	return h.changeLimit(r, req.LimitTarget, func(ctx context.Context, s subject, limit limiter.Limit) error {
		return rest.Identify(s.Check(s.key, int64(*req.Extra)), id).Grant(ctx, limit)
	})
}

func (h *handler) charge(r *http.Request, req body.ChargeRequest) (body.Status, error) {
	id, err := rest.IDOf(r)
	switch {
	case err != nil:
		return body.Status{}, err
	case req.Cost == nil:
		return body.Status{}, body.Required("cost")
	case *req.Cost < 0 && !rest.RightOf(r).Has(rest.Write):
		return body.Status{}, rest.Refuse(http.StatusForbidden, `a negative "cost" needs the admin token; to correct a check, settle its ticket`)
	}
	return h.changeKnown(r, req.TierTarget, func(ctx context.Context, s subject) error {
		c, err := req.For(rest.Identify(s.Check(s.key, int64(*req.Cost)), id))
		if err != nil {
			return err
		}
		return c.Charge(ctx)
	})
}

func (h *handler) changeLimit(r *http.Request, t body.LimitTarget, apply func(context.Context, subject, limiter.Limit) error) (body.Status, error) {
	return h.change(r, t.TierTarget, func(ctx context.Context, s subject) error {
		st, err := s.Status(ctx, s.key)
		if err != nil {
			return err
		}
		if !s.inConfig && !st.OwnLimits {
			return h.unknownLimits(s.policy)
		}
		var inForce []limiter.Limit
		for _, u := range st.Usage {
			if !u.Displaced {
				inForce = append(inForce, u.Limit)
			}
		}
		limit, err := chooseLimit(t.Limit, inForce)
		if err != nil {
			return err
		}
		return apply(ctx, s, limit)
	})
}
