// Package api is the daemon's HTTP routes: decisions for services and proxies, and
// package admin's routes for operators.
package api

import (
	"log/slog"
	"net/http"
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

	// Without a Check token, the http listener needs no token. Without either of the others
	// the admin listener needs none, and must be on loopback.
	Tokens config.Tokens
}

// Handlers is the routes of the http listener and of the admin listener.
type Handlers struct{ Decisions, Admin rest.Table }

// New makes both listeners' routes.
func New(c Config) Handlers {
	d := &decisions{live: c.Live, observe: c.Observe, maxWaiters: int64(c.MaxWaiters)}
	// The admin listener decides too, so that the command line needs one address.
	atAdmin := &decisions{live: c.Live, observe: c.Observe, maxWaiters: int64(c.MaxAdminWaiters)}
	h := &Handlers{}

	checkers := rest.Access{Name: "check token", Tokenless: rest.Write}
	if c.Tokens.Check != "" {
		checkers.Write = []string{c.Tokens.Check, c.Tokens.Admin}
	}
	h.Decisions = rest.NewRouter(checkers, "the status page, metrics and operators' routes are on the admin listener",
		append([]rest.Route{d.authRoute(), h.documentRoute()}, d.routes()...)...)

	metrics := rest.Route{
		Method: http.MethodGet, Path: "/metrics", Need: rest.Read, Serve: rest.Plain(c.Metrics),
		Summary: "Give this member's metrics, for Prometheus.", Gives: "text/plain",
	}
	forOperators := rest.NewRouter(rest.AdminAccess(c.Tokens.Admin, c.Tokens.Read, true), "forward auth is on the http listener",
		append([]rest.Route{metrics, h.documentRoute()}, atAdmin.routes()...)...)
	forOperators.Mount(admin.Handler(admin.Config{
		Node:          c.Node,
		Policies:      func() []admin.Policy { return policiesOf(c.Live.Current()) },
		Token:         c.Tokens.Admin,
		ReadToken:     c.Tokens.Read,
		TrustLoopback: true,
		Warnings:      func() []string { return warningsOf(c.Live.Current()) },
		Refused:       func() error { return refusalOf(c.Live) },
		Logger:        c.Log,
	}).(rest.Table))
	h.Admin = forOperators
	return *h
}
