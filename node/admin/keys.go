package admin

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func (s subject) describe(st limiter.Status) body.Status {
	answer := body.Status{
		Target:       body.Target{Policy: s.policy, Key: body.KeyOf(s.key)},
		Tier:         s.tier,
		InConfig:     s.inConfig,
		Lock:         body.LockOf(st.LockedFor),
		LockedByHand: st.LockedByHand,
		PausedFor:    body.TimeLeft(st.PausedFor),
		PausedForMS:  body.Milliseconds(st.PausedFor),
		OwnLimits:    st.OwnLimits,
		OwnLimitsFor: body.TimeLeft(st.OwnLimitsFor),
		Offences:     st.Offences,
		Waiting:      st.Waiting,
		Usage:        []body.Usage{},
		Degraded:     st.Degraded,
	}
	if st.Rate < 1 {
		answer.Rate = st.Rate
	}
	for _, u := range st.Usage {
		answer.Usage = append(answer.Usage, body.Usage{
			Limit: u.Limit.String(), Quota: u.Quota, Used: u.Used, Room: body.RoomOf(u.Remaining, u.Quota, u.Limit.MaxOverage()),
			ResetAfter: notation.TimeLeft(u.ResetAfter), ResetAfterMS: body.Milliseconds(u.ResetAfter),
			Granted: u.Granted, Previous: u.Previous, Displaced: u.Displaced, RolledOver: u.RolledOver,
		})
	}
	s.describeBill(st, &answer)
	return answer
}

func (s subject) status(ctx context.Context) (body.Status, error) {
	st, err := s.Status(ctx, s.key)
	answer := s.describe(st)
	// A page of keys is spared these.
	answer.EndedCredits, answer.Sharing = endedCredits(st), sharing(st)
	if o, ok := s.Overridden(); ok {
		answer.Override = new(overrideOf(s.policy, o))
	}
	return answer, err
}

func sharing(st limiter.Status) *body.Sharing {
	if len(st.Tenants) == 0 {
		return nil
	}
	s := &body.Sharing{Contended: st.Contended, Count: st.TenantCount}
	for _, t := range st.Tenants {
		s.Tenants = append(s.Tenants, body.Tenant{
			TenantName: body.TenantName(body.KeyOf(t.Name)), Weight: t.Weight, Share: t.Share, Waiting: t.Waiting, Slots: t.Slots,
		})
	}
	return s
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
	if err != nil {
		// To answer with the error would invite the caller to make the change again.
		answer.Warning = "the change was made, but these figures are blank, as the key could not be read afterwards: " + err.Error()
	} else if !s.inConfig {
		answer.Warning = h.spellingWarning(ctx, t.Policy)
	}
	return answer, nil
}

// changeKnown is change for the routes of services, which may name only a policy of the config.
func (h *handler) changeKnown(r *http.Request, t body.TierTarget, apply func(context.Context, subject) error) (body.Status, error) {
	if _, known := h.configured(t.Policy); !known && t.Policy != "" {
		return body.Status{}, h.unknownLimits(t.Policy)
	}
	return h.change(r, t, apply)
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
		if u.Remaining == 0 && u.Used > 0 && !u.Displaced {
			answer.Warning = fmt.Sprintf(`the key has nothing left of %s, so its next call will be %s; "reset" also forgets its usage`, u.Limit, outcome)
			break
		}
	}
	return answer, err
}

func (h *handler) reset(r *http.Request, t body.Target) (body.Status, error) {
	return h.change(r, body.TierTarget{Target: t}, func(ctx context.Context, s subject) error { return s.Reset(ctx, s.key) })
}

// longestServicePause is what a service may ask for, which is enough for an upstream's Retry-After.
const longestServicePause = time.Hour

func (h *handler) pause(r *http.Request, req body.PauseRequest) (body.Status, error) {
	d, err := req.Duration.Parse()
	if err != nil {
		return body.Status{}, err
	}
	if d > longestServicePause && !rest.RightOf(r).Has(rest.Write) {
		return body.Status{}, rest.Refuse(http.StatusForbidden, `a "duration" of over an hour needs the admin token`)
	}
	return h.changeKnown(r, req.TierTarget, func(ctx context.Context, s subject) error {
		return s.Pause(ctx, s.key, d)
	})
}

func (h *handler) unpause(r *http.Request, t body.Target) (body.Status, error) {
	return h.change(r, body.TierTarget{Target: t}, func(ctx context.Context, s subject) error { return s.Unpause(ctx, s.key) })
}

func (h *handler) backoff(r *http.Request, t body.TierTarget) (body.Status, error) {
	return h.changeKnown(r, t, func(ctx context.Context, s subject) error { return s.Backoff(ctx, s.key) })
}
