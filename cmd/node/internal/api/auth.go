package api

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

// statusHeader tells nginx which status a 403 stands for.
const statusHeader = "Ringfence-Status"

// auth answers a proxy that asks whether to pass a client's request on.
func (s *decisions) auth(w http.ResponseWriter, r *http.Request) error {
	header, err := keyHeader(r)
	if err != nil {
		return err
	}
	deny := firstParameter(r.URL.RawQuery, "deny")
	if deny != "" && deny != "403" && deny != "429" {
		return rest.BadRequest("deny must be 403 or 429")
	}
	// Traefik names the client's host only here. nginx, which asks for 403, passes this header on unchecked.
	if host := r.Header.Get("X-Forwarded-Host"); host != "" && deny != "403" {
		r.Host = host
	}
	set := s.live.Current()
	proxies := httplimit.Proxies{Trusted: set.TrustedProxies, Header: set.ProxyHeader}
	tier, err := pick(set, r.PathValue("policy"), "", tierKey(r, header, proxies))
	if err != nil {
		return err
	}
	start := time.Now()
	d, err := limiter.AllowAll(r.Context(), proxies.ByHeader(tier.Limiter, header)(r)...)
	s.observe("auth", time.Since(start))
	if err != nil && tier.DryRun {
		d = limiter.Decision{Allowed: true}
	} else if errors.Is(err, limiter.ErrFull) {
		// A proxy hands this answer to the client, for whom an operator's advice is not meant.
		return rest.Refuse(http.StatusServiceUnavailable, "the limiter is full")
	} else if err != nil {
		return err
	}
	set.Headers.Write(w.Header(), d)
	w.Header().Set("Cache-Control", "no-store")
	status := httplimit.StatusCode(d)
	switch {
	case d.Allowed:
		// nginx reads no body here, and can reuse the connection only if there is none.
		w.WriteHeader(status)
	case deny == "403":
		w.Header().Set(statusHeader, strconv.Itoa(status))
		w.WriteHeader(http.StatusForbidden)
	default:
		rest.Reply(w, status, decisionOf(d))
	}
	return nil
}

// keyHeader gives the name of the header that holds the key, or "". Some proxies pass
// the client's query on, after their own or in its place. So the first value counts,
// and one that may be the client's is refused: to ignore it would let the client
// cancel the proxy's by repeating it.
func keyHeader(r *http.Request) (string, error) {
	name := firstParameter(r.URL.RawQuery, "header")
	if name == "" {
		return "", nil
	}
	if !httpguts.ValidHeaderFieldName(name) {
		return "", rest.BadRequest("header=%.64q is not the name of a header", name)
	}
	_, clientQuery, _ := strings.Cut(r.Header.Get("X-Forwarded-Uri"), "?")
	if firstParameter(clientQuery, "header") == name {
		return "", rest.BadRequest("the client's own query has header=%.64s, which only the proxy may choose", name)
	}
	return name, nil
}

// firstParameter reads a query as far as the first value of name. Unlike
// url.ParseQuery, it cannot be made to fail by what a client adds after that.
func firstParameter(query, name string) string {
	for parameter := range strings.SplitSeq(query, "&") {
		if value, ok := strings.CutPrefix(parameter, name+"="); ok {
			return value
		}
	}
	return ""
}

// tierKey is what to look up in a policy's keys: the header's value or, without one,
// the client's address. A value that poses as an address gets no address's tier.
func tierKey(r *http.Request, header string, proxies httplimit.Proxies) string {
	values := r.Header.Values(header)
	if strings.EqualFold(header, "Host") {
		values = []string{httplimit.Host(r)}
	}
	for _, value := range values {
		if value = strings.TrimSpace(value); value == "" {
			continue
		}
		if policies.IsAddress(value) {
			return ""
		}
		return value
	}
	return proxies.ClientAddr(r).String()
}
