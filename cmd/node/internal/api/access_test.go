package api

import (
	"cmp"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/node/admin"
)

// kind is what a route gives away. It is stated here, and not read from Route.Need.
type kind int

const (
	public kind = iota
	reads
	spends
	changes
	forwardAuth
)

func routeKinds() map[string]kind {
	kinds := map[string]kind{}
	for k, paths := range map[kind]string{
		public:      "/openapi.json /{$} /static/",
		reads:       "/metrics /v1/members /v1/status /v1/locks /v1/keys /v1/periods /v1/export /v1/away /v1/overrides /v1/cluster /v1/locks/search",
		spends:      "/v1/check /v1/settle /v1/renew /v1/release /v1/charge /v1/pause /v1/backoff",
		changes:     "/v1/lock /v1/unlock /v1/reset /v1/limits /v1/limits/clear /v1/used /v1/grant /v1/credits /v1/credits/void /v1/unpause /v1/override /v1/override/clear /v1/away/give-up /v1/import",
		forwardAuth: "/v1/auth/{policy...}",
	} {
		for path := range strings.FieldsSeq(paths) {
			kinds[path] = k
		}
	}
	return kinds
}

func allTokens() config.Tokens {
	return config.Tokens{Admin: "admin-0123456789", Read: "read-01234567890", Check: "check-0123456789"}
}

// door is a listener or an embedded handler.
type door struct {
	http.Handler
	routes []rest.Route
}

func doors(t *testing.T) map[string]door {
	all, tokens, n := map[string]door{}, allTokens(), startNode(t)
	for name, c := range map[string]Config{
		"tokens": {Tokens: tokens}, "an admin token": {Tokens: config.Tokens{Admin: tokens.Admin}}, "no token": {}, "insecure": {Remote: true},
	} {
		c.Node = n
		d := daemonOn(t, n, c)
		all["http, "+name], all["admin, "+name] = door{d.http, d.http.Routes}, door{d.admin, d.admin.Routes}
	}
	for name, c := range map[string]admin.Config{
		"tokens":   {Token: tokens.Admin, ReadToken: tokens.Read, TrustLoopback: true},
		"no token": {}, "blank tokens": {Token: " \n", ReadToken: " "}, "TrustLoopback": {TrustLoopback: true},
		"Insecure": {Insecure: true}, "Insecure and a token": {Insecure: true, Token: tokens.Admin},
	} {
		c.Node = n
		h := admin.Handler(c)
		all["embedded, "+name] = door{h, h.(rest.AnyPrefix).Routes}
	}
	return all
}

func TestEveryRouteAndCaller(t *testing.T) {
	const in = 0 // The caller is let in, whatever becomes of its empty request.
	tokens, kinds, doors := allTokens(), routeKinds(), doors(t)
	var (
		local     = []string{"Host: localhost:1", "Host: [::1]:1", "Peer: [::ffff:127.0.0.1]"}
		rebound   = []string{"Host: evil.example|Origin: http://evil.example"} // a site whose name now points here
		otherSite = []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: http://evil.example", "Origin: null"}
		strangers = []string{
			"Peer: 192.0.2.1", "Host: evil.example", "Host: localhost.evil.example", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 127.0.0.1",
			"X-Forwarded-Proto: https", "Forwarded: for=192.0.2.1", "X-Real-IP: 192.0.2.1", "Via: 1.1 proxy",
		}
		anybody = slices.Concat(local, strangers)
		wrong   = []string{"", tokens.Admin[1:], tokens.Admin + "x"}
	)
	untried, unserved := maps.Clone(doors), maps.Clone(kinds)
	for _, c := range []struct {
		doors                        string
		tokens, callers              []string
		read, spend, change, proxies int
	}{
		{"http, tokens", append(wrong, tokens.Read), anybody, 401, 401, 401, 401},
		{"http, tokens", []string{tokens.Check}, anybody, 403, in, 403, in},
		{"http, tokens", []string{tokens.Admin}, anybody, in, in, in, in},
		{"http, tokens", []string{tokens.Admin}, otherSite, in, 403, 403, in},
		{"http, an admin token", wrong, local, 401, in, 401, in},
		{"http, an admin token", wrong, slices.Concat(strangers, rebound), 401, 403, 401, in},
		{"http, an admin token", []string{tokens.Admin}, anybody, in, in, in, in},
		{"http, no token", wrong, local, in, in, in, in},
		{"http, no token", wrong, slices.Concat(strangers, rebound, otherSite), 403, 403, 403, in},
		{"http, insecure", wrong, anybody, in, in, in, in},
		{"http, insecure", wrong, slices.Concat(rebound, otherSite), 403, 403, 403, in},

		{"admin, tokens|admin, an admin token|embedded, tokens", append(wrong, tokens.Check), slices.Concat(anybody, rebound), 401, 401, 401, 401},
		{"admin, tokens|embedded, tokens", wrong, otherSite, 401, 403, 403, 401},
		{"admin, tokens|embedded, tokens", []string{tokens.Read}, anybody, in, 403, 403, 403},
		{"admin, tokens|embedded, tokens|embedded, Insecure and a token", []string{tokens.Admin}, anybody, in, in, in, in},
		{"admin, tokens|embedded, tokens", []string{tokens.Admin}, otherSite, in, 403, 403, in},
		{"admin, no token|embedded, TrustLoopback", wrong, append(local, "Origin: http://localhost"), in, in, in, in},
		{"admin, no token|admin, insecure|embedded, TrustLoopback", wrong, slices.Concat(strangers, rebound), 403, 403, 403, 403},
		{"admin, no token|embedded, TrustLoopback", wrong, []string{"Proto: HTTP/1.0"}, 403, in, 403, 403},
		{"admin, no token|embedded, TrustLoopback", wrong, otherSite, in, 403, 403, 403},

		{"embedded, no token|embedded, blank tokens", append(wrong, " "), slices.Concat(anybody, otherSite), 403, 403, 403, 403},
		{"embedded, Insecure", wrong, slices.Concat(anybody, otherSite), in, 403, 403, 403},
		{"embedded, Insecure and a token", wrong, anybody, in, 401, 401, 401},
	} {
		for name := range strings.SplitSeq(c.doors, "|") {
			delete(untried, name)
			for _, route := range doors[name].routes {
				kind, listed := kinds[route.Path]
				if delete(unserved, route.Path); !listed {
					t.Fatalf("routeKinds does not say who may call %s", route.Path)
				}
				want := [...]int{public: in, reads: c.read, spends: c.spend, changes: c.change, forwardAuth: c.proxies}[kind]
				for _, token := range c.tokens {
					for _, caller := range c.callers {
						w := try(doors[name], route, token, caller)
						got := w.Code
						if got == http.StatusOK || got == http.StatusBadRequest || got == http.StatusTooManyRequests {
							got = in
						}
						// Without this header, a browser shows no answer to another site.
						if got != want || w.Header().Get("Access-Control-Allow-Origin") != "" {
							t.Errorf("%s: %s with the token %q and %s gave %d %.200s, want %d", name, route.Path, token, caller, w.Code, w.Body, want)
						}
					}
				}
			}
		}
	}
	if len(untried)+len(unserved) > 0 {
		t.Errorf("never tried: %q %q", slices.Collect(maps.Keys(untried)), slices.Collect(maps.Keys(unserved)))
	}
}

// try sends a route an empty request, as a page's form would. The caller is headers, split at "|".
func try(h http.Handler, route rest.Route, token, caller string) *httptest.ResponseRecorder {
	headers := append(strings.Split(caller, "|"), "Content-Type: text/plain", "Authorization: Bearer "+token)
	if strings.HasPrefix(route.Path, "/v1/auth/") {
		// Authorization is the client's there, so even the right token in it counts for nothing.
		headers = append(headers[:len(headers)-1], "Authorization: Bearer "+allTokens().Check, "Ringfence-Token: "+token)
	}
	path := strings.NewReplacer("{$}", "", "{policy...}", "api").Replace(route.Path)
	r, w := request(cmp.Or(route.Method, http.MethodPost), path, "", headers...), httptest.NewRecorder()
	if route.Path == "/v1/export" {
		r.Method = http.MethodHead // which spares the test hundreds of exports
	}
	h.ServeHTTP(w, r)
	return w
}

func TestOnlyTheAdminTokenRefundsOrPausesForLong(t *testing.T) {
	tokens := allTokens()
	asAdmin := "Authorization: Bearer " + tokens.Admin
	for _, c := range []struct {
		Config
		service string
	}{
		{Config{Tokens: tokens}, "Authorization: Bearer " + tokens.Check},
		{Config{Tokens: config.Tokens{Check: tokens.Check}}, "Authorization: Bearer " + tokens.Check},
		{Config{Tokens: config.Tokens{Admin: tokens.Admin}}, "Accept: */*"},
		{Config{Tokens: config.Tokens{Admin: tokens.Admin}, Remote: true}, "Accept: */*"},
	} {
		d := newMember(t, c.Config)
		d.send(d.http, "/v1/charge", about(`,"cost":900`), c.service).want(200, `"used":900,`)
		for _, cost := range []string{"-1", "-1e9", "-9223372036854775808"} {
			d.send(d.http, "/v1/charge", about(`,"cost":`+cost), c.service).want(403, "needs the admin token")
		}
		for _, duration := range []string{"1h1s", "forever"} {
			d.send(d.http, "/v1/pause", about(`,"duration":"`+duration+`"`), c.service).want(403, "needs the admin token")
		}
		d.send(d.admin, "/v1/status?policy=tokens&key=t", "", asAdmin).want(200, `"locked_for_ms":0,"offences"`).want(200, `"used":900,`)
		d.send(d.http, "/v1/pause", about(`,"duration":"1h"`), c.service).want(200, `"paused_for"`)

		operators := d.http
		if c.Tokens.Admin == "" {
			operators = d.admin
		}
		d.send(operators, "/v1/pause", about(`,"duration":"forever"`), asAdmin).want(200, `"paused_for":"forever"`)
		d.send(operators, "/v1/charge", about(`,"cost":-400`), asAdmin).want(200, `"used":500,`)
	}
}
