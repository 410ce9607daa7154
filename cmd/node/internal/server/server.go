// Package server runs the daemon: a node, its listeners, and the reloading of its config.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/api"
	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/envoy"
	"github.com/ringfence/ringfence/cmd/node/internal/metrics"
	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/node"
)

// These are how long requests may still take once the daemon stops.
const (
	decisionDrain = 5 * time.Second
	adminDrain    = 250 * time.Millisecond
)

// Options is what Run takes from the command line and the process.
type Options struct {
	File     string                // "": config.Default
	Override func(*config.Process) // applies flags and the environment, over the file
	Reload   <-chan os.Signal
	Log      *slog.Logger
}

// Run serves until ctx ends, and then drains its requests and hands its keys over.
func Run(ctx context.Context, o Options) (err error) {
	file := &reloader{Options: o}
	cfg, err := file.load()
	if err != nil {
		return err
	}
	tokens, err := cfg.Tokens()
	if err != nil {
		return err
	}
	nodeConfig, err := nodeConfigOf(cfg.Cluster, o.Log)
	if err != nil {
		return err
	}

	adminEnd, httpEnd, grpcEnd := endpointsOf(cfg.Process)
	// A bad certificate must stop the daemon before it joins and takes keys over.
	if err := checkCertificates(adminEnd, httpEnd, grpcEnd); err != nil {
		return err
	}

	// Admin opens first and closes last, so that probes see the joining and the leaving.
	failed := make(chan error, 3)
	var adminGate, httpGate api.Gate
	adminListener, err := adminEnd.listen(o.Log)
	if err != nil {
		return err
	}
	if tokens.Admin == "" && adminListener.beyondLoopback() {
		adminListener.close()
		return fmt.Errorf("admin on %s reaches beyond loopback, so it needs a token: set RINGFENCE_ADMIN_TOKEN or admin_token_file", cfg.Admin)
	}
	defer adminListener.serveHTTP(&adminGate, failed)(adminDrain)

	n, err := node.Start(ctx, nodeConfig)
	if errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return inDaemonTerms(err)
	}
	defer func() { err = errors.Join(err, n.Close()) }()

	live, err := policies.New(n, cfg.Rules)
	if err != nil {
		return err
	}
	// These open only now, so that a proxy passes over a daemon that is still joining.
	httpListener, err := httpEnd.listen(o.Log)
	if err != nil {
		return err
	}
	grpcListener, err := grpcEnd.listen(o.Log)
	if err != nil {
		httpListener.close()
		return err
	}
	m := metrics.New(n, live)
	routes := api.New(api.Config{
		Node: n, Live: live, Observe: m.Observe, Metrics: m, Log: o.Log, Tokens: tokens,
		MaxWaiters: httpEnd.bounds.waiters(), MaxAdminWaiters: adminEnd.bounds.waiters(),
	})
	httpGate.Open(routes.Decisions)
	stopHTTP := httpListener.serveHTTP(&httpGate, failed)
	service := envoy.New(envoy.Config{Live: live, Observe: m.Observe, UnknownDomain: m.UnknownDomain, Log: o.Log})
	leaveGRPC, stopGRPC := grpcListener.serveGRPC(service.Register, tokens.Check, failed)
	adminGate.Open(routes.Admin)
	o.Log.Info("serving", "gossip", n.Addr(), "peer", peerAddr(n),
		"http", httpListener.addr(), "grpc", grpcListener.addr(), "admin", adminListener.addr())

	var tasks sync.WaitGroup
	watching, stopWatching := context.WithCancel(ctx)
	tasks.Go(func() { file.watch(watching, live, m.Reloaded) })
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	stopWatching()

	adminGate.Leave()
	httpGate.Leave()
	leaveGRPC()
	o.Log.Info("leaving")
	time.Sleep(cfg.ShutdownDelay)
	tasks.Go(func() { stopHTTP(decisionDrain) })
	tasks.Go(func() { stopGRPC(decisionDrain) })
	tasks.Wait()
	return err
}

func nodeConfigOf(c config.Cluster, log *slog.Logger) (node.Config, error) {
	secrets, err := c.Secrets()
	return node.Config{
		Bind:        c.Bind,
		Advertise:   c.Advertise,
		PeerPort:    c.PeerPort,
		Join:        c.Join,
		Cluster:     c.Name,
		StateDir:    c.StateDir,
		Zone:        c.Zone,
		MinMembers:  c.MinMembers,
		Secrets:     secrets,
		Insecure:    c.Insecure,
		MaxKeys:     c.MaxKeys,
		PeerTimeout: c.PeerTimeout,
		Logger:      log,
		OnEvent:     logEvents(log),
	}, err
}

// inDaemonTerms rewords an error of node.Start, which names the fields of a Go struct.
func inDaemonTerms(err error) error {
	return errors.New(strings.NewReplacer(
		"invalid Config.Secrets: ", "",
		"set Secrets", "set RINGFENCE_SECRETS",
		"or Insecure", `or "insecure: true" under "cluster" in the config,`,
		"Config.PeerPort", "cluster.peer_port",
		"Config.StateDir", "cluster.state_dir or --state-dir",
		"Config.Bind", "--bind",
		" Bind", " --bind",
		" Advertise", " --advertise",
		" Join", " --join",
		"address already in use", "address already in use; choose another with --bind, whose next port must be free too",
	).Replace(err.Error()))
}

func peerAddr(n *node.Node) string {
	for _, m := range n.Members() {
		if m.Self {
			return m.PeerAddr
		}
	}
	return ""
}
