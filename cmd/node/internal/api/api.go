// Package api is the daemon's HTTP routes: decisions for services and proxies, and
// package admin's routes for operators.
package api

import (
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/admin"
)

// Config is what both HTTP listeners are made of.
type Config struct {
	Node *node.Node
	Live *policies.Live
	// Observe is told how long each call of "check" and "auth" took, but for checks that asked to wait.
	Observe func(route string, took time.Duration)
	Metrics http.Handler
	Log     *slog.Logger
	// These bound the checks that stand in line at each listener. Each of those holds a connection.
	MaxWaiters, MaxAdminWaiters int

	Tokens config.Tokens
	// Remote says that the http listener's callers may be on other machines even without a check
	// token, since it has client certificates or is insecure.
	Remote bool
	// HasSecrets says that the cluster has secrets, with which it signs its tickets.
	HasSecrets bool
}

// Handlers is the routes of the http listener and of the admin listener.
type Handlers struct{ Decisions, Admin rest.Router }

// New makes both listeners' routes.
func New(c Config) Handlers {
	h := &Handlers{}
	shared := admin.Handler(admin.Config{
		Node:     c.Node,
		Policies: adminPolicies(c.Live),
		Warnings: func() []string { return warningsOf(c.Live.Current()) },
		Refused:  func() error { return refusalOf(c.Live) },
		Logger:   c.Log,
	}).(rest.AnyPrefix).Table
	document := h.documentRoute()
	metrics := rest.Route{
		Method: http.MethodGet, Path: "/metrics", Need: rest.Read, Serve: rest.Plain(c.Metrics),
		Summary: "Give this member's metrics, for Prometheus.", Gives: "text/plain",
	}

	// The admin listener decides too, so that the command line needs one address.
	atAdmin := &decisions{live: c.Live, observe: c.Observe, seal: c.ticketSeal(), maxWaiters: int64(c.MaxAdminWaiters)}
	h.Admin = rest.NewRouter(
		rest.AdminAccess(c.Tokens.Admin, c.Tokens.Read, true, "set RINGFENCE_ADMIN_TOKEN, and send it"),
		rest.Table{Routes: slices.Concat(shared.Routes, atAdmin.routes(), []rest.Route{metrics, document}), Explain: shared.Explain},
	)

	atHTTP := &decisions{live: c.Live, observe: c.Observe, seal: c.ticketSeal(), maxWaiters: int64(c.MaxWaiters)}
	routes := append(atHTTP.routes(), atHTTP.authRoute(), document)
	for _, route := range shared.Routes {
		if route.Need == rest.Check || route.Path == "/v1/unpause" {
			routes = append(routes, route)
		}
	}
	h.Decisions = rest.NewRouter(c.httpAccess(), rest.Table{Routes: routes, Explain: shared.Explain})
	pointElsewhere(h.Decisions, h.Admin, "admin")
	pointElsewhere(h.Admin, h.Decisions, "http")
	return *h
}

func (c Config) httpAccess() rest.Access {
	a := rest.Access{
		AdminToken: c.Tokens.Admin, CheckToken: c.Tokens.Check,
		Advice: "set RINGFENCE_CHECK_TOKEN and send it, or serve with --insecure on a network that you trust",
	}
	tokenless := rest.Write
	if c.Tokens.Admin != "" {
		tokenless = rest.Check
	}
	switch {
	case c.Tokens.Check != "":
	case c.Remote:
		a.Anyone = tokenless
	default:
		a.Local = tokenless
	}
	return a
}

// pointElsewhere makes here name the listener of each route that only there has.
func pointElsewhere(here, there rest.Router, name string) {
	for _, route := range there.Routes {
		if !slices.ContainsFunc(here.Routes, func(r rest.Route) bool { return r.Path == route.Path }) {
			here.Handle(route.Method+" "+route.Path, rest.Refuse(http.StatusNotFound, "this route is on the %s listener", name))
		}
	}
}
