package admin

import (
	"net/http"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
)

// overview answers GET /v1/overview. Its counts are this member's. The page no longer asks
// for it, but a released route stays.
type overview struct {
	body.Members
	Policies  []string `json:"policies"`
	Allowed   int64    `json:"allowed"`
	Denied    int64    `json:"denied"`
	Keys      int      `json:"keys"`
	Silent    int      `json:"silent"`
	Fallbacks int64    `json:"fallbacks"`
}

func (h *handler) overview(r *http.Request, none rest.None) (o overview, err error) {
	stats := h.Node.Stats()
	o = overview{Policies: []string{}, Keys: stats.Keys, Silent: stats.Silent, Fallbacks: stats.Fallbacks}
	for _, p := range h.policies() {
		o.Policies = append(o.Policies, p.name())
	}
	for _, d := range stats.Decisions {
		if d.Reason == limiter.OK {
			o.Allowed += d.Count
		} else {
			o.Denied += d.Count
		}
	}
	o.Members, err = h.members(r, none)
	return o, err
}
