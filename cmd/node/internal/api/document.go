package api

import (
	"net/http"
	"slices"
	"sync"

	"github.com/ringfence/ringfence/cmd/node/internal/openapi"
	"github.com/ringfence/ringfence/internal/rest"
)

// documentRoute serves the OpenAPI document of both listeners, made when it is first asked for.
func (h *Handlers) documentRoute() rest.Route {
	document := sync.OnceValues(func() ([]byte, error) {
		return openapi.Document(
			openapi.Listener{Name: "http", Description: "For services and proxies.", Routes: slices.Concat(h.Decisions.Routes, probes())},
			openapi.Listener{Name: "admin", Description: "For operators.", Routes: slices.Concat(h.Admin.Routes, probes())},
		).MarshalJSON()
	})
	return rest.Route{
		Method: http.MethodGet, Path: "/openapi.json", Need: rest.Public, Summary: "Give this document.", Gives: "application/json",
		Serve: func(w http.ResponseWriter, _ *http.Request) error {
			data, err := document()
			if err == nil {
				w.Header().Set("Content-Type", "application/json")
				_, _ = w.Write(data) // It fails only if the client has gone.
			}
			return err
		},
	}
}
