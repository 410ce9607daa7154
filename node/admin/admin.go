// Package admin gives a service that embeds a node what the daemon has: the status page,
// and the routes that the ringfence command calls to look at keys and change them.
//
// The handler serves no data until its Config says to whom, and no other site's page can
// make a browser change anything.
package admin

import (
	"cmp"
	"log/slog"
	"net/http"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// Config is what [Handler] serves, and to whom. It needs a Node, and a token, TrustLoopback
// or Insecure.
type Config struct {
	Node *node.Node
	// Limiters are the policies whose limits and usage are shown. Of several with one
	// name, the first is the policy, and the others are tiers named by their limits.
	Limiters []*limiter.Limiter
	// Policies takes the place of Limiters where they change while the service runs, or
	// each key has a tier. It is called for every request, and its result is not changed.
	Policies func() []Policy
	// PolicyFile takes the place of Limiters, Policies, Warnings and Refused.
	PolicyFile PolicyFile

	// Token lets a caller read and change, and ReadToken only read. A caller sends one as
	// "Authorization: Bearer TOKEN". If either is set, only the page's files need none.
	Token, ReadToken string
	// TrustLoopback lets programs on this machine read and change, while there is no token.
	// A request from another address, for another Host or through a proxy is refused.
	TrustLoopback bool
	// Insecure lets every caller read, keys included. It is for a service that has its own
	// login in front. A change still needs Token.
	Insecure bool

	// Warnings gives what is doubtful in the service's config, and Refused why its last
	// reload was refused, or nil. The page shows both.
	Warnings func() []string
	Refused  func() error

	// Logger gets a line for each export, import and giving up of state. The default is none. A change of a key
	// goes to the node's OnEvent, with the caller's address.
	Logger *slog.Logger
}

// Handler serves the status page and the admin routes. Mount it under any path prefix
// that ends in a slash, with or without [http.StripPrefix].
func Handler(c Config) http.Handler {
	if c.Node == nil {
		return rest.Refuse(http.StatusInternalServerError, "admin.Config.Node is nil")
	}
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if f := c.PolicyFile; f != nil {
		c.Policies, c.Warnings, c.Refused = policiesIn(f), f.Warnings, f.Refused
	}
	h := &handler{Config: c, fixed: policiesOf(c.Limiters), listings: make(chan struct{}, maxListings), page: newPageState()}
	h.exports, h.imports = make(chan struct{}, maxTransfers), make(chan struct{}, maxTransfers)
	access := rest.AdminAccess(c.Token, c.ReadToken, c.TrustLoopback, "set admin.Config.Token, which is empty")
	if c.Insecure {
		access.Anyone = rest.Read
	}
	return rest.AnyPrefix{Router: rest.NewRouter(access, rest.Table{Routes: h.routes(), Explain: explain})}
}

type handler struct {
	Config
	fixed    []Policy      // of Limiters
	listings chan struct{} // holds one value for each listing under way
	page     pageState

	exports, imports chan struct{} // hold one value for each that is under way
}
