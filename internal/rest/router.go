package rest

import (
	"context"
	"net/http"
	"strings"
)

// Router serves routes to the callers that have the right to them. A path has one route.
type Router struct {
	mux    *http.ServeMux
	guard  guard
	routes []Route
}

// NewRouter answers an unknown path with a hint at the routes that are elsewhere.
func NewRouter(access Access, elsewhere string, routes ...Route) *Router {
	router := &Router{mux: http.NewServeMux(), guard: newGuard(access), routes: routes}
	for _, route := range routes {
		router.handle(route)
	}
	router.handle(Route{Path: "/", Need: Read, Serve: func(_ http.ResponseWriter, r *http.Request) error {
		return Refuse(http.StatusNotFound, "this listener has no route %.64q; %s", r.URL.Path, elsewhere)
	}})
	return router
}

func (router *Router) handle(route Route) {
	router.mux.Handle(route.Path, Handler(func(w http.ResponseWriter, r *http.Request) error {
		right, err := router.guard.admit(w, r, &route)
		if err != nil {
			return err
		}
		if !route.takes(r.Method) {
			w.Header().Set("Allow", route.Method)
			return Refuse(http.StatusMethodNotAllowed, "this route takes %s", route.Method)
		}
		if route.Need == Read {
			r = r.WithContext(context.WithValue(r.Context(), rightKey{}, right))
		}
		return route.Serve(w, r)
	}))
}

func (route *Route) takes(method string) bool {
	return route.Method == "" || method == route.Method || method == http.MethodHead && route.Method == http.MethodGet
}

func (router *Router) ServeHTTP(w http.ResponseWriter, r *http.Request) { router.mux.ServeHTTP(w, r) }

// Routes lists what the router serves.
func (router *Router) Routes() []Route { return router.routes }

// Table is a handler that can list its routes.
type Table interface {
	http.Handler
	Routes() []Route
}

// Mount passes the paths of another table on to it. It guards them itself.
func (router *Router) Mount(other Table) {
	for _, route := range other.Routes() {
		router.mux.Handle(route.Path, other)
		router.routes = append(router.routes, route)
	}
}

// AnyPrefix serves a Router's routes under whatever prefix it is mounted at, stripped or not.
type AnyPrefix struct{ *Router }

func (p AnyPrefix) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	sent, _, _ := strings.Cut(r.RequestURI, "?")
	if r.URL.Path == "" && sent != "" && !strings.HasSuffix(sent, "/") {
		// A page's relative links need the slash. The target is relative too, as a proxy may hide more of the prefix.
		w.Header().Set("Location", "./"+sent[strings.LastIndex(sent, "/")+1:]+"/")
		w.WriteHeader(http.StatusTemporaryRedirect)
		return
	}
	inner, target := *r, *r.URL
	target.Path, target.RawPath = p.withoutPrefix("/"+strings.TrimPrefix(r.URL.Path, "/")), ""
	inner.URL = &target
	p.Router.ServeHTTP(w, &inner)
}

func (p AnyPrefix) withoutPrefix(path string) string {
	if strings.HasSuffix(path, "/") {
		return "/"
	}
	for _, route := range p.routes {
		if strings.HasSuffix(path, route.Path) {
			return route.Path
		}
	}
	for _, route := range p.routes {
		if at := strings.LastIndex(path, route.Path); at >= 0 && strings.HasSuffix(route.Path, "/") {
			return path[at:]
		}
	}
	return path
}
