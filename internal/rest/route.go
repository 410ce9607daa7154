// Package rest serves JSON over HTTP from a table of routes. A [Route] holds its handler
// together with the Go types that the handler reads and writes, so that the OpenAPI
// document, which the daemon derives from the same table, cannot differ from what is served.
package rest

import (
	"context"
	"net/http"
	"reflect"
	"time"
)

// Timeout bounds a route made by Get or Post.
const Timeout = 10 * time.Second

// Handler is a handler that leaves its errors to be answered.
type Handler func(http.ResponseWriter, *http.Request) error

// Route is one method on one path.
type Route struct {
	Method  string // "" for any
	Path    string // a pattern of http.ServeMux
	Summary string // "" keeps the route out of the API's document
	Need    Right
	Serve   Handler

	// Parameters is a struct whose fields are tagged "query", "header" or "path".
	// It, Body and Answer are nil where the route has none, or they are not JSON.
	Parameters, Body, Answer reflect.Type
	// Takes and Gives are the media types of a body and an answer that are not JSON.
	Takes, Gives string
	// Denial is the body of a 429, if the route decides.
	Denial reflect.Type
	// Bare gives the meaning of each status that comes with no body.
	Bare map[int]string
	// TokenHeader carries the bare token, where Authorization is somebody else's.
	TokenHeader string
}

// None is the parameters of a route that has none, or an empty answer.
type None struct{}

// Get makes a route that reads. The fields of Q are strings or ints, tagged "query", and perhaps
// "default", "minimum" and "maximum".
func Get[Q, A any](path, summary string, answer func(*http.Request, Q) (A, error)) Route {
	return Route{
		Method: http.MethodGet, Path: path, Summary: summary, Need: Read,
		Parameters: reflect.TypeFor[Q](), Answer: reflect.TypeFor[A](),
		Serve: serve(decodeQuery[Q], answer),
	}
}

// Post makes a route that changes something.
func Post[B, A any](path, summary string, answer func(*http.Request, B) (A, error)) Route {
	return Route{
		Method: http.MethodPost, Path: path, Summary: summary, Need: Write,
		Body: reflect.TypeFor[B](), Answer: reflect.TypeFor[A](),
		Serve: serve(Decode[B], answer),
	}
}

// Needs gives the route for callers with another right.
func (route Route) Needs(right Right) Route {
	route.Need = right
	return route
}

// Idempotent says in the API's document that the route's handler calls [IDOf].
func (route Route) Idempotent() Route {
	route.Parameters = reflect.TypeFor[idHeaders]()
	return route
}

func serve[In, Out any](
	read func(http.ResponseWriter, *http.Request, *In) error, answer func(*http.Request, In) (Out, error),
) Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var in In
		if err := read(w, r, &in); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(r.Context(), Timeout)
		defer cancel()
		out, err := answer(r.WithContext(ctx), in)
		if err == nil {
			Reply(w, http.StatusOK, out)
		}
		return err
	}
}

// Plain makes a Handler of one that answers its own errors.
func Plain(h http.Handler) Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		h.ServeHTTP(w, r)
		return nil
	}
}
