package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/admin"
)

func operatorRoutes(b books, n *node.Node) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /customers/{name}", func(w http.ResponseWriter, r *http.Request) {
		since, sinceErr := time.Parse(time.RFC3339, r.FormValue("since"))
		seconds, secondsErr := strconv.Atoi(cmp.Or(r.FormValue("seconds"), "0"))
		if sinceErr != nil || secondsErr != nil {
			http.Error(w, "since must be a time, such as 2026-01-31T00:00:00Z, and seconds a whole number", http.StatusBadRequest)
			return
		}
		confirm(w, "Signed up.", b.signUp(r.Context(), r.PathValue("name"), r.FormValue("plan"), since, seconds))
	})
	routes.HandleFunc("POST /customers/{name}/packs", func(w http.ResponseWriter, r *http.Request) {
		tokens, err := strconv.ParseInt(r.FormValue("tokens"), 10, 64)
		if err != nil {
			http.Error(w, "tokens must be a whole number", http.StatusBadRequest)
			return
		}
		confirm(w, "Paid.", b.sellPack(r.Context(), r.PathValue("name"), r.FormValue("payment"), tokens))
	})
	routes.HandleFunc("POST /customers/{name}/refunds", func(w http.ResponseWriter, r *http.Request) {
		confirm(w, "Refunded.", b.tokens.VoidCredit(r.Context(), r.PathValue("name"), r.FormValue("payment")))
	})
	routes.Handle("GET /balances", listing(b.balances))
	routes.Handle("GET /invoices", listing(b.invoices))
	routes.HandleFunc("GET /stats", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(n.Stats()) })
	routes.Handle("/", admin.Handler(admin.Config{Node: n, Limiters: []*limiter.Limiter{b.tokens}, TrustLoopback: true}))
	return http.NewCrossOriginProtection().Handler(onlyAsLocalhost(routes))
}

// onlyAsLocalhost refuses a site whose name was pointed at this machine, which a browser counts as the same origin.
func onlyAsLocalhost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
			http.Error(w, "Host must be localhost or a loopback address", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func confirm(w http.ResponseWriter, done string, err error) {
	if err != nil {
		fail(w, err)
		return
	}
	fmt.Fprintln(w, done)
}

// listing prints all of a list, as lines of JSON, or none of it.
func listing[T any](list func(context.Context) ([]T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		lines, err := list(r.Context())
		if err != nil {
			fail(w, err)
			return
		}
		out := json.NewEncoder(w)
		for _, l := range lines {
			_ = out.Encode(l) // it fails only if the reader has gone
		}
	}
}
