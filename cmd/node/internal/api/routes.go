package api

import (
	"net/http"
	"reflect"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
)

// routes is what a service calls.
func (s *decisions) routes() []rest.Route {
	answer := reflect.TypeFor[body.CheckAnswer]()
	return []rest.Route{
		rest.Route{
			Method: http.MethodPost, Path: "/v1/check", Need: rest.Check, Serve: s.check,
			Summary: "Charge one key or several, if every limit has room.",
			Body:    reflect.TypeFor[body.CheckRequest](), Answer: answer, Denial: answer,
		}.Idempotent(),
		rest.Post("/v1/settle", "State the true cost of an admission. The same figures again change nothing.", s.settle).Needs(rest.Check),
		rest.Post("/v1/renew", "Give an admission's concurrent slots their whole ttl again. It is safe to repeat.", s.renew).Needs(rest.Check),
		rest.Post("/v1/release", "Give an admission's concurrent slots back. It is safe to repeat.", s.release).Needs(rest.Check),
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
		Path: "/v1/auth/{policy...}", Need: rest.Check, Serve: s.auth, TokenHeader: "Ringfence-Token",
		Summary:    "Tell a proxy whether to pass a request on. It takes any method.",
		Parameters: reflect.TypeFor[authParameters](), Denial: reflect.TypeFor[body.Decision](),
		Bare: map[int]string{http.StatusOK: "Allowed.", http.StatusForbidden: "Denied, with deny=403."},
	}
}
