package rest

import (
	"context"
	"net/http"
	"strings"
)

// Table is routes, and the answers to their errors.
type Table struct {
	Routes []Route
	// Explain gives the answer to an error that holds no Failure.
	Explain func(error) Failure
}

// Router serves a Table.
type Router struct {
	Table
	*http.ServeMux
}

// NewRouter serves each route to the callers that have the right to it.
func NewRouter(access Access, table Table) Router {
	router, guard := Router{table, http.NewServeMux()}, newGuard(access)
	for _, route := range table.Routes {
		router.HandleFunc(route.Method+" "+route.Path, func(w http.ResponseWriter, r *http.Request) {
			right, err := guard.admit(w, r, &route)
			if err == nil {
				if route.Denial == nil { // A decision is spared this copy of its request.
					r = r.WithContext(context.WithValue(r.Context(), rightKey{}, right))
				}
				err = route.Serve(w, r)
			}
			if err != nil {
				FailureOf(err, table.Explain).ServeHTTP(w, r)
			}
		})
	}
	return router
}

// AnyPrefix serves a Router's routes under whatever prefix it is mounted at, stripped or not.
type AnyPrefix struct{ Router }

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
	for _, route := range p.Routes {
		if strings.HasSuffix(path, route.Path) {
			return route.Path
		}
	}
	for _, route := range p.Routes {
		if at := strings.LastIndex(path, route.Path); at >= 0 && strings.HasSuffix(route.Path, "/") {
			return path[at:]
		}
	}
	return path
}
