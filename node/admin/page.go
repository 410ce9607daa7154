package admin

import (
	"net/http"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/node/admin/internal/page"
)

// pageRoutes are the page's files, and the routes that it calls and no command does.
func (h *handler) pageRoutes() []rest.Route {
	// The files hold no data, and a browser cannot send a token for them.
	files := rest.Plain(page.Handler())
	return []rest.Route{
		{Method: http.MethodGet, Path: "/{$}", Need: rest.Public, Serve: files},
		{Method: http.MethodGet, Path: "/static/", Need: rest.Public, Serve: files},
		rest.Get("/v1/cluster", "Show the whole cluster: what is wrong, its members, its policies and the latest events.", h.cluster),
		rest.Get("/v1/locks/search", "Count the locked keys of a policy, and list those that contain a text.", h.searchLocks),
	}
}
