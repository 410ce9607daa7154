package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/gossip"
	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/arrears"
	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/node/internal/disk"
	"github.com/ringfence/ringfence/node/internal/keeper"
	"github.com/ringfence/ringfence/node/internal/peer"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/secret"
	"github.com/ringfence/ringfence/node/internal/shortcut"
	"github.com/ringfence/ringfence/node/internal/wire"
)

const (
	joinTimeout = 5 * time.Second
	// fallbackShare of MaxKeys, and at least minFallbackKeys, is for FallbackLocal.
	fallbackShare   = 10
	minFallbackKeys = 1000
)

// Node is one member of a cluster, and a limiter.Backend. It is safe for concurrent use.
type Node struct {
	seal
	name      string
	patience  time.Duration // for finding a holder
	logs      *logs
	log       *slog.Logger // which writes to logs
	cluster   string
	anyPolicy *wire.Policy

	store     *store.Store
	replica   *replica.Replica
	fallback  *store.Store
	arrears   *arrears.Book
	owing     chan struct{} // arrears may have grown
	disk      *disk.Writer  // nil without a StateDir
	group     *gossip.Group
	keeper    *keeper.Keeper
	directory *custody.Directory
	denials   shortcut.Denials
	leases    shortcut.Leases
	refunds   refunds
	events    *events
	counters  counters

	closing  atomic.Bool  // new calls are refused
	routing  atomic.Int64 // calls that may be using another member
	ctx      context.Context
	cancel   context.CancelFunc // stops everything
	running  sync.WaitGroup
	calling  sync.WaitGroup // those that make calls, and so may wait until the store closes
	stopOnce sync.Once
}

type seal = backend.Seal

// Start binds the node's ports and joins its cluster; ctx bounds only that. It waits up
// to 5 s for a member at Join. Finding none, it runs alone and keeps looking. A Join that
// names only this node does not wait.
//
// With a StateDir it then waits, for up to 10 s, until the cluster has what the directory held.
// It does not wait for MinMembers. What is left is restored as soon as it can be.
//
// A mistake in cfg gives limiter.ErrInvalid.
func Start(ctx context.Context, cfg Config) (*Node, error) {
	if err := cfg.fillAndCheck(); err != nil {
		return nil, err
	}
	logs := newLogs(cfg.Logger)
	cfg.Logger = logs.logger()
	n, err := start(ctx, cfg, logs)
	if err != nil {
		logs.stop(ctx)
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		_ = n.stop(ctx) // it has answered no call
		return nil, err
	}
	return n, nil
}

func start(ctx context.Context, cfg Config, logs *logs) (*Node, error) {
	n := newNode(cfg, logs)
	var dir *disk.Dir
	var restore *disk.Restore
	if cfg.StateDir != "" {
		var err error
		if dir, err = disk.Open(ctx, cfg.StateDir, cfg.Cluster, cfg.Logger); err != nil {
			return nil, err
		}
		n.disk, restore = dir.Follow(n.store, n.arrears), disk.NewRestore(n.store, dir.Images())
	}
	if err := n.listen(ctx, cfg); err != nil {
		_ = n.closeDisk(ctx) // nothing has been written
		return nil, err
	}
	if n.join(ctx); dir != nil {
		n.restore(ctx, dir, restore)
	}
	return n, nil
}

func (n *Node) listen(ctx context.Context, cfg Config) error {
	gossipAddr, peerAddr, err := cfg.addresses(ctx)
	if err != nil {
		return err
	}
	groupCfg := gossip.Config{Bind: gossipAddr.String(), Advertise: cfg.Advertise, Join: cfg.Join, Cluster: cfg.Cluster, Logger: cfg.Logger}
	var peerCfg peer.Config
	ticketKeys := backend.PublicTicketKeys("cluster/" + cfg.Cluster)
	if len(cfg.Secrets) > 0 {
		keys, err := secret.Derive(cfg.Cluster, cfg.Secrets)
		if err != nil {
			return rule.Invalid("Config.Secrets", "%v", err)
		}
		groupCfg.Keys, peerCfg.ServerTLS, peerCfg.ClientTLS = keys.Gossip(), keys.ServerTLS(), keys.ClientTLS()
		ticketKeys = keys.Tickets
	}

	// The peer port opens first: by the time gossip shows it to anyone, it accepts.
	ln, err := new(net.ListenConfig).Listen(ctx, "tcp", peerAddr.String())
	if err != nil {
		return fmt.Errorf("ringfence: the peer port: %w", err)
	}
	groupCfg.PeerPort = ln.Addr().(*net.TCPAddr).Port
	group, err := gossip.Start(ctx, groupCfg)
	if err != nil {
		ln.Close()
		if errors.Is(err, gossip.ErrConfig) {
			err = fmt.Errorf("%w %w", rule.ErrInvalid, err)
		}
		return err
	}
	n.run(cfg, group, ln, peerCfg, ticketKeys)
	return nil
}

// newNode makes the stores, which start nothing.
func newNode(cfg Config, logs *logs) *Node {
	n := &Node{patience: 4 * cfg.PeerTimeout, logs: logs, log: cfg.Logger, cluster: cfg.Cluster, anyPolicy: partitionPolicy()}
	onLock := func(l store.Lock, dryRun bool) { n.events.locked(l, dryRun) }
	n.store = store.New(store.Config{MaxKeys: cfg.MaxKeys, Logger: cfg.Logger, OnLock: onLock, OnDisplaced: n.owe, CommitTimeout: n.patience})
	n.replica = replica.New(n.store)
	n.fallback = store.New(store.Config{MaxKeys: max(cfg.MaxKeys/fallbackShare, minFallbackKeys), HoldAll: true, OnLock: onLock})
	n.arrears, n.owing = arrears.New(n.fallback, rand.Uint64), make(chan struct{}, 1)
	return n
}

func (n *Node) run(cfg Config, group *gossip.Group, ln net.Listener, peerCfg peer.Config, ticketKeys backend.TicketKeys) {
	n.name, n.group = group.Self().Name, group
	n.seal = backend.NewSeal(n.bind, ticketKeys)
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.events = newEvents(cfg)
	n.refunds.queue = make(chan *refund, maxRefunds)
	n.leases.GiveBack = n.giveBack

	peerCfg.Replica, peerCfg.Identity = n.replica, wire.Identity{Cluster: cfg.Cluster}
	n.keeper = keeper.New(keeper.Config{
		Group: group, Peer: peerCfg, Timing: custody.NewTiming(cfg.PeerTimeout), Logger: cfg.Logger,
		Zone: cfg.Zone, MinMembers: cfg.MinMembers, GiveBack: n.giveBack, Report: n.encodeReport,
		OnTick: n.leases.Expire,
	})
	n.directory = n.keeper.Directory()
	n.running.Go(func() { n.keeper.Run(n.ctx, ln) })
	n.running.Go(n.sweep)
	for range refundWorkers {
		n.calling.Go(n.makeRefunds)
	}
	n.calling.Go(n.payArrears)
}

// join returns when the node has met its cluster, or has waited long enough.
func (n *Node) join(ctx context.Context) {
	searching, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	n.group.AwaitJoin(searching)
	if ctx.Err() != nil {
		return
	}
	meeting, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	select {
	case <-n.keeper.Joined():
	case <-meeting.Done():
	}
}

// sweep lets go of state that no longer matters, and that no decision comes across.
func (n *Node) sweep() {
	ticker := time.NewTicker(store.SweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-ticker.C:
			n.store.Sweep()
			n.fallback.Sweep()
		}
	}
}

func (n *Node) now() time.Duration { return n.store.Now(false).Mono }

// Addr is where this node gossips, for another's Join.
func (n *Node) Addr() string { return n.group.Self().Addr }
