package api

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/rest"
)

// TestEveryRouteAndCaller states who may do what without reading Route.Need: only the paths
// named here are public, and whatever is not a GET writes.
func TestEveryRouteAndCaller(t *testing.T) {
	const in = 0 // The caller is let in, whatever becomes of its empty request.
	public := []string{"/openapi.json", "/{$}", "/static/"}
	all := config.Tokens{Admin: "admin-0123456789", Read: "read-01234567890", Check: "check-0123456789"}
	guarded, adminOnly, open := newMember(t, Config{Tokens: all}), newMember(t, Config{Tokens: config.Tokens{Admin: all.Admin}}), newMember(t, Config{})
	for name, c := range map[string]struct {
		table               rest.Table
		token, header       string
		public, read, write int
	}{
		"http, no token":            {guarded.http, "", "", in, 401, 401},
		"http, a wrong token":       {guarded.http, all.Check[1:], "", in, 401, 401},
		"http, the read token":      {guarded.http, all.Read, "", in, 401, 401},
		"http, the check token":     {guarded.http, all.Check, "", in, in, in},
		"http, the admin token":     {guarded.http, all.Admin, "", in, in, in},
		"http with no check token":  {adminOnly.http, "", "Host: ringfence.example", in, in, in},
		"admin, no token":           {guarded.admin, "", "", in, 401, 401},
		"admin, a wrong token":      {guarded.admin, all.Admin + "x", "", in, 401, 401},
		"admin, the check token":    {guarded.admin, all.Check, "", in, 401, 401},
		"admin, the read token":     {guarded.admin, all.Read, "", in, in, 403},
		"admin, the admin token":    {guarded.admin, all.Admin, "Host: ringfence.example", in, in, in},
		"admin, another site":       {guarded.admin, all.Admin, "Sec-Fetch-Site: cross-site", in, in, 403},
		"admin with no read token":  {adminOnly.admin, "", "", in, 401, 401},
		"tokenless admin":           {open.admin, "", "", in, in, in},
		"tokenless, another site":   {open.admin, "", "Origin: http://other.example", in, in, 403},
		"tokenless, a foreign Host": {open.admin, "", "Host: other.example", 403, 403, 403},
	} {
		for _, route := range c.table.Routes() {
			method, want := http.MethodPost, c.write
			if route.Method == http.MethodGet {
				method, want = http.MethodGet, c.read
			}
			if slices.Contains(public, route.Path) {
				want = c.public
			}
			r := httptest.NewRequest(method, "http://localhost"+strings.NewReplacer("{$}", "", "{policy...}", "api").Replace(route.Path), nil)
			if strings.HasPrefix(route.Path, "/v1/auth/") {
				// Authorization is the client's there, so even the right token in it counts for nothing.
				r.Header.Set("Authorization", "Bearer "+all.Check)
				r.Header.Set("Ringfence-Token", c.token)
			} else {
				r.Header.Set("Authorization", "Bearer "+c.token)
			}
			if header, value, _ := strings.Cut(c.header, ": "); header == "Host" {
				r.Host = value
			} else if header != "" {
				r.Header.Set(header, value)
			}
			w := httptest.NewRecorder()
			c.table.ServeHTTP(w, r)
			got := w.Code
			if got == http.StatusOK || got == http.StatusBadRequest {
				got = in
			}
			if got != want {
				t.Errorf("%s: %s %s gave %d %.200s, want %d", name, method, route.Path, w.Code, w.Body, want)
			}
		}
	}
}
