package rest

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// Right is a set of things that a caller may do.
type Right uint8

// The rights.
const (
	Public Right = 0
	Read   Right = 1 << 0              // look at keys and members
	Check  Right = 1 << 1              // spend quota, as a service does
	Write        = Read | Check | 1<<2 // everything
)

// Has reports whether r includes all of need.
func (r Right) Has(need Right) bool { return r&need == need }

// Access says who has which Right. The zero value admits nobody.
type Access struct {
	// These have the rights Write, Read and Check. An empty one counts for nothing.
	AdminToken, ReadToken, CheckToken string

	// Without a token, every caller has the right Anyone, and a program on this machine has Local too.
	Anyone, Local Right
	// Advice names the setting that lets in a caller whom no token could.
	Advice string
}

// guard is an Access, ready to judge requests.
type guard struct {
	Access
	tokens  []token
	origins *http.CrossOriginProtection
}

type token struct {
	digest [sha256.Size]byte // Comparing digests hides a token's length too.
	right  Right
}

func newGuard(a Access) *guard {
	g := &guard{Access: a, origins: http.NewCrossOriginProtection()}
	for right, text := range map[Right]string{Write: a.AdminToken, Read: a.ReadToken, Check: a.CheckToken} {
		if text = strings.TrimSpace(text); text != "" {
			g.tokens = append(g.tokens, token{sha256.Sum256([]byte(text)), right})
		}
	}
	return g
}

// admit gives the caller's right, or an error if that is less than the route needs.
func (g *guard) admit(w http.ResponseWriter, r *http.Request, route *Route) (Right, error) {
	if route.Need == Public {
		return Public, nil
	}
	// On a route for proxies the headers are those of the proxy's client, and say nothing of the caller.
	forProxies := route.TokenHeader != ""
	if !forProxies && g.origins.Check(r) != nil {
		return Public, Refuse(http.StatusForbidden, "cross-origin writes are refused")
	}
	byToken, tokenless, cause := g.rightOf(tokenIn(r, route.TokenHeader)), g.Anyone, "no token that allows this is set"
	switch {
	case forProxies:
		tokenless |= g.Local
	case g.Local != Public:
		if cause = whyNotLocal(r, route.Need); cause == "" {
			tokenless |= g.Local
		}
	case tokenless.Has(Check) && r.Header.Get("Origin") != "":
		// A site whose name was pointed at this address counts as the same origin.
		return Public, Refuse(http.StatusForbidden, "this listener is open to services, and not to web pages")
	}
	right := byToken | tokenless
	switch {
	case right.Has(route.Need):
		return right, nil
	case byToken == Read:
		return right, Refuse(http.StatusForbidden, "this token is read-only")
	case byToken != Public:
		return right, Refuse(http.StatusForbidden, "this needs the admin token")
	case len(g.tokens) == 0 || g.Local.Has(route.Need):
		return right, Refuse(http.StatusForbidden, "%s; %s", cause, g.Advice)
	}
	w.Header().Set("WWW-Authenticate", `Bearer realm="ringfence"`)
	return right, Refuse(http.StatusUnauthorized, "the token is missing or wrong")
}

func (g *guard) rightOf(given string) Right {
	if given == "" {
		return Public
	}
	right, digest := Public, sha256.Sum256([]byte(strings.TrimSpace(given)))
	for _, t := range g.tokens {
		if subtle.ConstantTimeCompare(digest[:], t.digest[:]) == 1 {
			right |= t.right
		}
	}
	return right
}

func tokenIn(r *http.Request, header string) string {
	if header != "" {
		return r.Header.Get(header)
	}
	if scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return given
	}
	return ""
}

// whyNotLocal is "" unless something shows that a request began on another machine or site.
func whyNotLocal(r *http.Request, need Right) string {
	// A browser counts a site whose name was pointed at this machine as the same origin.
	host := (&url.URL{Host: r.Host}).Hostname()
	if !strings.EqualFold(host, "localhost") {
		if ip, _ := netip.ParseAddr(host); !ip.IsLoopback() {
			return "without a token, Host must be localhost or a loopback address"
		}
	}
	// The peer of a Unix socket has no address.
	if peer, err := netip.ParseAddrPort(r.RemoteAddr); err == nil && !peer.Addr().IsLoopback() {
		return "without a token, the caller must be on this machine"
	}
	for name := range r.Header {
		if strings.HasPrefix(name, "X-Forwarded-") || name == "Forwarded" || name == "Via" || name == "X-Real-Ip" {
			return "without a token, a request may not come through a proxy, and this one has the header " + name
		}
	}
	// A bare proxy_pass of nginx adds no header and rewrites Host. Load testers use HTTP/1.0 too, but only for checks.
	if need != Check && !r.ProtoAtLeast(1, 1) {
		return "without a token, a request may not come through a proxy, as one in HTTP/1.0 seems to"
	}
	return ""
}

type rightKey struct{}

// RightOf gives the right of a route's caller. It is Public on a public route, and one that has a Denial.
func RightOf(r *http.Request) Right {
	right, _ := r.Context().Value(rightKey{}).(Right)
	return right
}

// AdminAccess is the Access of operators' routes. Loopback is trusted only while there is no token.
func AdminAccess(token, readToken string, trustLoopback bool, advice string) Access {
	a := Access{AdminToken: token, ReadToken: readToken, Advice: advice}
	if trustLoopback && strings.TrimSpace(token+readToken) == "" {
		a.Local = Write
	}
	return a
}
