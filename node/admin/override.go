package admin

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func overrideOf(policy string, o limiter.Override) body.Override {
	return body.Override{Policy: policy, Mode: o.Mode.String(), Scale: o.Scale, For: body.TimeLeft(o.For), ForMS: body.Milliseconds(o.For)}
}

func (h *handler) overridesInForce() []body.Override {
	list, all := []body.Override{}, h.Node.Overrides()
	for _, policy := range slices.Sorted(maps.Keys(all)) {
		list = append(list, overrideOf(policy, all[policy]))
	}
	return list
}

func (h *handler) overrides(*http.Request, rest.None) (body.Overrides, error) {
	return body.Overrides{Overrides: h.overridesInForce()}, nil
}

func (h *handler) override(r *http.Request, req body.OverrideRequest) (body.Overrides, error) {
	o := limiter.Override{Scale: *cmp.Or(req.Scale, new(1.0))}
	err := o.Mode.UnmarshalText([]byte(cmp.Or(req.Mode, limiter.ModeAsWritten.String())))
	switch {
	case err != nil:
		return body.Overrides{}, err
	case o.Scale <= 0: // In Go 0 means 1, which is far from what an operator who types it means.
		return body.Overrides{}, rest.BadRequest(`"scale" must be above 0`)
	case o.Scale == 1 && o.Mode == limiter.ModeAsWritten:
		return body.Overrides{}, rest.BadRequest(`an override needs a "mode", or a "scale" other than 1`)
	}
	if o.For, err = req.Duration.Parse(); err != nil {
		return body.Overrides{}, err
	} else if o.For <= 0 {
		return body.Overrides{}, rest.BadRequest(`"duration" must be positive`)
	}
	return h.changePolicy(r, req.Policy, func(l *limiter.Limiter, ctx context.Context) error { return l.Override(ctx, o) })
}

func (h *handler) clearOverride(r *http.Request, t body.PolicyTarget) (body.Overrides, error) {
	return h.changePolicy(r, t.Policy, (*limiter.Limiter).ClearOverride)
}

// changePolicy applies one change to a policy in the caller's name, and lists the overrides that are then in force.
func (h *handler) changePolicy(r *http.Request, name string, apply func(*limiter.Limiter, context.Context) error) (body.Overrides, error) {
	p, err := h.find(name)
	if err == nil {
		err = apply(p.Limiter, node.WithCaller(r.Context(), r.RemoteAddr))
	}
	if err != nil {
		return body.Overrides{}, err
	}
	return body.Overrides{Overrides: h.overridesInForce(), Warning: h.spellingWarning(r.Context(), name)}, nil
}
