package rest

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// Right is what a caller may do. Each includes those before it.
type Right uint8

// The rights.
const (
	Public Right = iota
	Read
	Write
)

// Access says who has which Right.
type Access struct {
	Name          string   // of the token, for messages
	Write, Read   []string // tokens, of which an empty one counts for nothing
	Tokenless     Right    // of every caller, if there are no tokens
	LoopbackHosts bool     // If there are no tokens, Host must name this machine.
	SameOrigin    bool     // A browser may write only from this site's own pages.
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

func newGuard(a Access) guard {
	g := guard{Access: a, origins: http.NewCrossOriginProtection()}
	for right, tokens := range map[Right][]string{Read: a.Read, Write: a.Write} {
		for _, text := range tokens {
			if text = strings.TrimSpace(text); text != "" {
				g.tokens = append(g.tokens, token{sha256.Sum256([]byte(text)), right})
			}
		}
	}
	return g
}

// admit gives the caller's right, or an error if that is less than the route needs.
func (g *guard) admit(w http.ResponseWriter, r *http.Request, route *Route) (Right, error) {
	open := len(g.tokens) == 0
	// A browser counts a site whose name was pointed at this machine as the same origin.
	if open && g.LoopbackHosts && !isLoopback(r.Host) {
		return Public, Refuse(http.StatusForbidden, "without an admin token, Host must be localhost or a loopback address")
	}
	if g.SameOrigin && g.origins.Check(r) != nil {
		return Public, Refuse(http.StatusForbidden, "cross-origin writes are refused")
	}
	right := g.Tokenless
	if !open {
		right = g.rightOf(tokenIn(r, route.TokenHeader))
	}
	switch {
	case right >= route.Need:
		return right, nil
	case open:
		return right, Refuse(http.StatusForbidden, "no %s is configured, so nothing can be changed from here", g.Name)
	case right == Read:
		return right, Refuse(http.StatusForbidden, "this token is read-only")
	}
	w.Header().Set("WWW-Authenticate", `Bearer realm="ringfence"`)
	return right, Refuse(http.StatusUnauthorized, "the %s is missing or wrong", g.Name)
}

func (g *guard) rightOf(given string) Right {
	right, digest := Public, sha256.Sum256([]byte(strings.TrimSpace(given)))
	for _, t := range g.tokens {
		if subtle.ConstantTimeCompare(digest[:], t.digest[:]) == 1 {
			right = max(right, t.right)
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

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

type rightKey struct{}

// RightOf gives the right of the caller of a route that needs Read.
func RightOf(r *http.Request) Right {
	right, _ := r.Context().Value(rightKey{}).(Right)
	return right
}

// AdminAccess is the Access of operators' routes. With no token they only read, unless
// they are served on loopback.
func AdminAccess(token, readToken string, onLoopback bool) Access {
	a := Access{Name: "admin token", Write: []string{token}, Read: []string{readToken}, Tokenless: Read, SameOrigin: true}
	if onLoopback {
		a.Tokenless, a.LoopbackHosts = Write, true
	}
	return a
}
