// Package admin gives a service that embeds a node what the daemon has: the status page,
// and the routes that the ringfence command calls to look at keys and change them.
//
// The handler changes nothing unless it has a Token, and no other site's page can make a
// browser change anything. With no token at all, whoever reaches it can read, and that
// includes the keys, so serve it where only operators can.
package admin

import (
	"cmp"
	"log/slog"
	"net/http"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// Config is what [Handler] serves, and to whom. Only Node is required.
type Config struct {
	Node *node.Node
	// Limiters are the policies whose limits and usage are shown. Of several with one
	// name, the first is the policy, and the others are tiers named by their limits.
	Limiters []*limiter.Limiter
	// Policies takes the place of Limiters where they change while the service runs, or
	// each key has a tier. It is called for every request, and its result is not changed.
	Policies func() []Policy

	// Token lets a caller read and change, and ReadToken only read. A caller sends one as
	// "Authorization: Bearer TOKEN". If either is set, only the page's files need none.
	Token, ReadToken string
	// TrustLoopback is for a handler with no token that is served on a loopback address
	// and behind no proxy. It lets callers change keys, and refuses any Host but this machine.
	TrustLoopback bool

	// Warnings gives what is doubtful in the service's config, and Refused why its last
	// reload was refused, or nil. The page shows both.
	Warnings func() []string
	Refused  func() error

	// Logger gets a line for each export and import. The default is none. A change of a key
	// goes to the node's OnEvent, with the caller's address.
	Logger *slog.Logger
}

// Handler serves the status page and the admin routes. Mount it under any path prefix
// that ends in a slash, with or without [http.StripPrefix].
func Handler(c Config) http.Handler {
	if c.Node == nil {
		return rest.Handler(func(http.ResponseWriter, *http.Request) error {
			return rest.Refuse(http.StatusInternalServerError, "admin.Config.Node is nil")
		})
	}
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	h := &handler{Config: c, fixed: policiesOf(c.Limiters), listings: make(chan struct{}, maxListings), page: newPageState()}
	h.exports, h.imports = make(chan struct{}, maxTransfers), make(chan struct{}, maxTransfers)
	access := rest.AdminAccess(c.Token, c.ReadToken, c.TrustLoopback)
	return rest.AnyPrefix{Router: rest.NewRouter(access, "checks are on a daemon's listeners", h.routes()...)}
}

type handler struct {
	Config
	fixed    []Policy      // of Limiters
	listings chan struct{} // holds one value for each listing under way
	page     pageState

	exports, imports chan struct{} // hold one value for each that is under way
}
