package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/gossip"
	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/internal/drift"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/internal/topic"
	"github.com/ringfence/ringfence/node/internal/disk"
	"github.com/ringfence/ringfence/node/internal/keeper"
	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/secret"
	"github.com/ringfence/ringfence/node/internal/shortcut"
	"github.com/ringfence/ringfence/node/internal/wire"
)

const joinTimeout = 5 * time.Second

// Node is one member of a cluster, and a limiter.Backend. It is safe for concurrent use.
type Node struct {
	seal
	name      string
	patience  time.Duration // for finding a primary
	logs      *logs
	log       *slog.Logger // which writes to logs
	cluster   string
	anyPolicy *wire.Policy // that calls name which are for the keys of every policy
	forgetful bool         // it has neither StateDir nor MemoryOnly

	store     *store.Store
	replica   *replica.Replica
	outbox    outbox
	deploy    *deploy
	disk      *disk.Writer // nil without a StateDir
	group     *gossip.Group
	keeper    *keeper.Keeper
	topics    *topic.Table
	directory *leadership.Directory
	denials   shortcut.Denials
	leases    shortcut.Leases
	refunds   refunds
	events    *events

	table        broadcast.Table
	tableChanged chan struct{}
	applied      drift.Registry
	drift        atomic.Pointer[[]string] // for Stats

	away     atomic.Int64 // directories that are waited for
	closing  atomic.Bool  // new calls are refused
	ctx      context.Context
	cancel   context.CancelFunc // stops everything
	running  sync.WaitGroup
	calling  sync.WaitGroup // those that make calls, and so may wait until the store closes
	stopOnce sync.Once

	_ [64]byte // keeps what every call changes off the cache lines that calls only read

	routing  atomic.Int64 // calls that may be using another member
	counters counters
}

type seal = backend.Seal

// Start binds the node's ports and joins its cluster; ctx bounds only that. It waits up
// to 5 s for a member at Join. Finding none, it runs alone and keeps looking. A Join that
// names only this node does not wait.
//
// With a StateDir it then waits until the cluster has what the directory held, for as long as that
// makes progress. It waits neither for MinMembers nor for the other members' directories.
//
// It returns with the overrides and the locks by hand that the members which it has met know.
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
	keeping := keeper.Config{Timing: leadership.NewTiming(cfg.PeerTimeout), Logger: cfg.Logger, Zone: cfg.Zone, MinMembers: cfg.MinMembers}
	var retire func()
	if cfg.StateDir != "" {
		dir, err := disk.Open(ctx, cfg.StateDir, cfg.Cluster, cfg.Logger, n.store)
		if err != nil {
			return nil, err
		}
		if retire, err = n.restoreFormat1(cfg.StateDir); err != nil {
			dir.Close()
			return nil, err
		}
		keeping.Directory, keeping.Roster, n.disk = dir.ID(), dir.Roster(), dir.Follow(n.store)
	}
	if err := n.listen(ctx, cfg, keeping); err != nil {
		_ = n.closeDisk(ctx) // nothing has been decided
		return nil, err
	}
	if retire != nil {
		n.calling.Go(func() { n.retireFormat1(retire) })
	}
	n.join(ctx)
	n.calling.Go(n.runOutbox)
	n.deploy.Await(ctx)
	n.awaitRestore(ctx)
	n.pullTables(ctx)
	n.running.Go(n.runBroadcast) // only now, or it would push back what it is pulling
	return n, nil
}

func (n *Node) listen(ctx context.Context, cfg Config, keeping keeper.Config) error {
	gossipAddr, peerAddr, err := cfg.addresses(ctx)
	if err != nil {
		return err
	}
	groupCfg := gossip.Config{Bind: gossipAddr.String(), Advertise: cfg.Advertise, Join: cfg.Join, Cluster: cfg.Cluster, Logger: cfg.Logger}
	ticketKeys := backend.PublicTicketKeys("cluster/" + cfg.Cluster)
	if len(cfg.Secrets) > 0 {
		keys, err := secret.Derive(cfg.Cluster, cfg.Secrets)
		if err != nil {
			return spec.Invalid("Config.Secrets", "%v", err)
		}
		groupCfg.Keys, keeping.Peer.ServerTLS, keeping.Peer.ClientTLS = keys.Gossip(), keys.ServerTLS(), keys.ClientTLS()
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
			err = fmt.Errorf("%w %w", spec.ErrInvalid, err)
		}
		return err
	}
	n.run(cfg, group, ln, keeping, ticketKeys)
	return nil
}

// newNode makes the store, which starts nothing.
func newNode(cfg Config, logs *logs) *Node {
	n := &Node{patience: 4 * cfg.PeerTimeout, logs: logs, log: cfg.Logger, cluster: cfg.Cluster, forgetful: cfg.StateDir == "" && !cfg.MemoryOnly}
	n.anyPolicy = wire.NewPolicy(&spec.Policy{PolicySpec: spec.PolicySpec{Name: "ringfence"}})
	n.outbox.wake, n.outbox.turn = make(chan struct{}, 1), make(chan struct{}, 1)
	n.tableChanged = make(chan struct{}, 1)
	n.table.OnChange = func() { signal(n.tableChanged) }
	n.store = store.New(store.Config{
		MaxKeys: cfg.MaxKeys, Broadcast: &n.table, Logger: cfg.Logger, CommitTimeout: n.patience,
		OnLock: func(l store.Lock) { n.events.locked(l) }, OnOwed: n.outbox.rouse,
		OnThreshold: func(t store.Threshold) { n.events.reached(t) },
	})
	n.replica = replica.New(n.store)
	return n
}

func (n *Node) run(cfg Config, group *gossip.Group, ln net.Listener, keeping keeper.Config, ticketKeys backend.TicketKeys) {
	n.name, n.group = group.Self().Name, group
	n.seal = backend.NewSeal(n.bind, ticketKeys)
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.events = newEvents(cfg)
	n.refunds.wake = make(chan struct{}, 1)
	n.leases.GiveBack = n.giveBack

	keeping.Group, keeping.Peer.Replica, keeping.Peer.Identity = group, n.replica, wire.Identity{Cluster: cfg.Cluster}
	keeping.GiveBack, keeping.OnRoster, keeping.OnTick = n.giveBack, n.noteRoster, n.leases.Expire
	n.topics = backend.TopicsOf(n)
	n.topics.Serve(surveyTopic, topic.Server{Answer: n.answerSurvey})
	n.topics.Serve(driftTopic, topic.Server{Answer: n.answerDrift})
	n.topics.Serve(pushTopic, topic.Server{Answer: n.answerPush})
	n.topics.Serve(pullTopic, topic.Server{Answer: n.answerPull})
	keeping.Peer.Topics = n.topics
	n.deploy = n.newDeploy()
	keeping.Peer.Register = n.deploy.Register
	n.keeper = keeper.New(keeping)
	n.directory = n.keeper.Directory()
	n.running.Go(func() { n.keeper.Run(n.ctx, ln) })
	n.running.Go(n.sweep)
	n.running.Go(n.watchDrift)
	n.calling.Go(n.makeRefunds)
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
	for away, full := false, false; ; {
		select {
		case <-n.ctx.Done():
			return
		case <-ticker.C:
			n.store.Sweep()
			n.table.Sweep(n.store.Now(true))
			full = n.logBansRefused(full)
			away = n.logAway(away)
		}
	}
}

func (n *Node) now() time.Duration { return n.store.Now(false).Mono }

// Addr is where this node gossips, for another's Join.
func (n *Node) Addr() string { return n.group.Self().Addr }
