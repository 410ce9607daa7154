package api

import (
	"net/http"
	"reflect"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
)

// routes is what a service calls.
func (s *decisions) routes() []rest.Route {
	decision := reflect.TypeFor[body.Decision]()
	return []rest.Route{
		{
			Method: http.MethodPost, Path: "/v1/check", Need: rest.Write, Serve: s.check,
			Summary: "Charge one key or several, if every limit has room.",
			Body:    reflect.TypeFor[body.CheckRequest](), Answer: decision, Denial: decision,
		},
	}
}

// authParameters describes what auth reads, which it does by hand to withstand a client's own query.
type authParameters struct {
	Policy string `path:"policy" example:"api"`
	Header string `query:"header" doc:"The header that holds the key. Without it, the key is the client's address."`
	Deny   string `query:"deny" enum:"403,429," doc:"The status of a denial. nginx needs 403."`
}

func (s *decisions) authRoute() rest.Route {
	return rest.Route{
		Path: "/v1/auth/{policy...}", Need: rest.Write, Serve: s.auth, TokenHeader: "Ringfence-Token",
		Summary:    "Tell a proxy whether to pass a request on. It takes any method.",
		Parameters: reflect.TypeFor[authParameters](), Denial: reflect.TypeFor[body.Decision](),
		Bare: map[int]string{http.StatusOK: "Allowed.", http.StatusForbidden: "Denied, with deny=403."},
	}
}
