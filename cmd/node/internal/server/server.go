// Package server runs the daemon: a node, its listeners, and the reloading of its config.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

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

const welcomePoll = 250 * time.Millisecond

// Options is what Run takes from the command line and the process.
type Options struct {
	File     string                // "": config.Default
	Override func(*config.Process) // applies flags and the environment, over the file
	Reload   <-chan os.Signal
	// Log must never block. NodeLog may, since the node queues its own lines and counts those that it drops.
	Log, NodeLog *slog.Logger
}

// Run serves until ctx ends, and then drains its requests and hands its keys off.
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
	if err := checkExposure(cfg.Process, tokens); err != nil {
		return err
	}
	nodeConfig, err := nodeConfigOf(cfg.Cluster, o.NodeLog)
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
	defer adminListener.serveHTTP(&adminGate, failed)(adminDrain)

	hook, err := addWebhook(&nodeConfig, cfg.Webhook, o.Log)
	if err != nil {
		return err
	} else if hook != nil {
		defer hook.Close() // after the node, whose last events it takes
	}

	o.Log.Info("starting", "admin", adminListener.addr(), "state_dir", cmp.Or(nodeConfig.StateDir, config.Off))
	n, err := node.Start(ctx, nodeConfig)
	if errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return inDaemonTerms(err)
	}
	defer func() { err = errors.Join(err, n.Close()) }()
	if hook != nil && nodeConfig.StateDir != "" {
		hook.Spool(nodeConfig.StateDir) // only now that the node has locked the directory
	}
	if !awaitWelcome(ctx, n, &adminGate, o.Log) {
		return nil
	}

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
	if hook != nil {
		m.Register(hook.Collectors()...)
	}
	routes := api.New(api.Config{
		Node: n, Live: live, Observe: m.Observe, Metrics: m, Log: o.Log, Tokens: tokens,
		Remote:     cfg.Insecure || cfg.TLS.HTTP.ClientCAFile != "",
		HasSecrets: len(nodeConfig.Secrets) > 0,
		MaxWaiters: httpEnd.bounds.waiters(), MaxAdminWaiters: adminEnd.bounds.waiters(),
	})
	httpGate.Open(routes.Decisions)
	stopHTTP := httpListener.serveHTTP(&httpGate, failed)
	access := newGRPCAccess(tokens)
	service := envoy.New(envoy.Config{Live: live, Observe: m.Observe, UnknownDomain: m.UnknownDomain, MayRefund: access.mayRefund, Log: o.Log})
	leaveGRPC, stopGRPC := grpcListener.serveGRPC(service.Register, access, failed)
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

// awaitWelcome keeps a daemon unready while its cluster refuses it. It reports false if ctx ends first.
func awaitWelcome(ctx context.Context, n *node.Node, gate *api.Gate, log *slog.Logger) bool {
	rarely := rate.Sometimes{Interval: time.Minute}
	for err := n.Refused(); err != nil; err = n.Refused() {
		err = fmt.Errorf("%w; put the cluster's secret first in RINGFENCE_SECRETS", err)
		gate.Delay(err)
		rarely.Do(func() { log.Error("not ready", "cause", err) })
		select {
		case <-time.After(welcomePoll):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func nodeConfigOf(c config.Cluster, log *slog.Logger) (node.Config, error) {
	secrets, secretsErr := config.Secrets(c.SecretsFile)
	dir, dirErr := c.Directory()
	return node.Config{
		Bind:        c.Bind,
		Advertise:   c.Advertise,
		PeerPort:    c.PeerPort,
		Join:        c.Join,
		Cluster:     c.Name,
		StateDir:    dir,
		MemoryOnly:  dir == "",
		Zone:        c.Zone,
		MinMembers:  c.MinMembers,
		Secrets:     secrets,
		Insecure:    c.Insecure,
		MaxKeys:     c.MaxKeys,
		PeerTimeout: c.PeerTimeout,
		Logger:      log,
		OnEvent:     logEvents(log),
	}, cmp.Or(secretsErr, dirErr)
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
