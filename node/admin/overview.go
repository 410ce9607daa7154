package admin

import (
	"net/http"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node/admin/internal/page"
)

// pageRoutes have no summary, since they may change between releases.
func (h *handler) pageRoutes() []rest.Route {
	// The page's files hold no data, and a browser cannot send a token for them.
	files := rest.Plain(page.Handler())
	return []rest.Route{
		{Method: http.MethodGet, Path: "/{$}", Need: rest.Public, Serve: files},
		{Method: http.MethodGet, Path: "/static/", Need: rest.Public, Serve: files},
		rest.Get("/v1/overview", "", h.overview),
	}
}

// overview answers GET /v1/overview. Its counts are this member's.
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
