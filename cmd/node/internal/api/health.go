package api

import (
	"io"
	"net/http"
	"sync/atomic"

	"github.com/ringfence/ringfence/internal/rest"
)

const (
	healthPath = "/healthz"
	readyPath  = "/readyz"
)

// probes describes what a Gate answers itself.
func probes() []rest.Route {
	return []rest.Route{
		{Path: healthPath, Summary: "Say that the process runs.", Gives: "text/plain"},
		{Path: readyPath, Summary: "Say whether the daemon has joined its cluster and is not leaving.", Gives: "text/plain"},
	}
}

// Gate answers /healthz and /readyz through the life of a daemon, and passes other
// requests on once it is open. The zero value is a daemon that is still joining.
type Gate struct {
	next    atomic.Pointer[http.Handler]
	leaving atomic.Bool
	cause   atomic.Pointer[error]
}

// Delay says why the gate is not open yet.
func (g *Gate) Delay(cause error) { g.cause.Store(&cause) }

// Open makes the daemon ready, with next for its other routes.
func (g *Gate) Open(next http.Handler) { g.next.Store(&next) }

// Leave makes /readyz fail. Other routes go on working.
func (g *Gate) Leave() { g.leaving.Store(true) }

func (g *Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	next := g.next.Load()
	switch {
	case r.URL.Path == healthPath:
	case next == nil:
		joining := rest.Refuse(http.StatusServiceUnavailable, "the daemon is still joining its cluster")
		if cause := g.cause.Load(); cause != nil {
			joining.Cause += ": " + (*cause).Error()
		}
		joining.ServeHTTP(w, r)
		return
	case r.URL.Path != readyPath:
		(*next).ServeHTTP(w, r)
		return
	case g.leaving.Load():
		rest.Refuse(http.StatusServiceUnavailable, "the daemon is leaving its cluster").ServeHTTP(w, r)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}
