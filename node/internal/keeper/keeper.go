// Package keeper runs the leadership protocol for real. One goroutine feeds a
// leadership.Machine with gossip, messages and time, and sends what it says to.
package keeper

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/gossip"
	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/peer"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/ring"
)

// Config sets up a Keeper.
type Config struct {
	Group      *gossip.Group
	Peer       peer.Config // the keeper fills in Self, Host and the Peers of Topics
	Zone       string
	MinMembers int
	Timing     leadership.Timing
	Directory  uint64                          // the id of its state directory, or 0
	Roster     []uint64                        // the other directories, as that has them
	Logger     *slog.Logger                    // must not block
	GiveBack   func(*wire.Policy, store.Call)  // for a grant whose caller had left; must not block
	OnRoster   func(others []uint64, away int) // is told of the directories; must not block
	OnTick     func(now time.Duration)         // must not block
}

// Keeper's methods are safe for concurrent use.
type Keeper struct {
	cfg     Config
	name    string
	replica *replica.Replica
	inputs  chan input
	done    chan struct{} // closed when inputs are no longer read
	alarms  alarms

	// Hints from the request path, which must never wait for the keeper.
	wake   chan struct{}
	wanted partition.Set

	ready, mayExit chan struct{}
	routes         atomic.Pointer[routes]
	roster         atomic.Pointer[[]leadership.Standing]

	mu      sync.Mutex // lets Stats read the machine between inputs
	machine *leadership.Machine

	// For Run's goroutine alone:
	transport *peer.Transport
	contacts  map[string]*contact
	rerouted  bool // they have changed since routes was made
}

// input is something that happened, for the machine to be told.
type input func(now time.Duration)

// New makes a keeper, which does nothing until it is Run.
func New(cfg Config) *Keeper {
	k := &Keeper{
		cfg: cfg, name: cfg.Group.Self().Name, replica: cfg.Peer.Replica,
		// A link that finds this full waits, so it has room for a few from every member.
		inputs: make(chan input, 4*leadership.MaxMembers),
		done:   make(chan struct{}), wake: make(chan struct{}, 1),
		ready: make(chan struct{}), mayExit: make(chan struct{}),
		contacts: map[string]*contact{},
		alarms:   alarms{log: cfg.Logger, last: map[string]time.Time{}},
	}
	k.cfg.Peer.Self, k.cfg.Peer.Host = sighting(cfg.Group.Self()).Member, host{k}
	cfg.Peer.Topics.Peers = peers{k}
	k.machine = leadership.New(leadership.Config{
		Self: k.cfg.Peer.Self, Zone: cfg.Zone, MinMembers: cfg.MinMembers,
		Data: k.replica, Partitions: ring.Partitions, Timing: cfg.Timing, Directory: cfg.Directory, Roster: cfg.Roster,
	}, k.now())
	k.step(func(time.Duration) {})
	return k
}

func (k *Keeper) now() time.Duration { return k.replica.Now(false).Mono }

// Run serves ln until ctx ends, and then closes it and every stream.
func (k *Keeper) Run(ctx context.Context, ln net.Listener) {
	k.transport = peer.Serve(ln, k.cfg.Peer)
	defer k.transport.Close()
	defer close(k.done)
	ticker := time.NewTicker(k.cfg.Timing.Tick)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case in := <-k.inputs:
			k.step(in)
		case <-k.wake:
			k.step(k.takeHints)
		case <-k.cfg.Group.Changed():
			k.step(k.seeGossip)
		case <-ticker.C:
			k.step(k.tick)
			k.replica.ExpireCommits(k.now())
			k.cfg.OnTick(k.now())
		}
	}
}

// step tells the machine of in, and of whatever else has queued, and acts on the outcome.
func (k *Keeper) step(in input) {
	k.mu.Lock()
	in(k.now())
	for range len(k.inputs) {
		(<-k.inputs)(k.now())
	}
	out := k.machine.Output()
	var roster []leadership.Standing
	if out.RosterChanged {
		roster = k.machine.Roster()
		k.cfg.OnRoster(k.machine.OtherDirectories(), k.machine.Away())
	}
	ready, mayExit := k.machine.Ready(), k.machine.MayExit(k.now())
	k.mu.Unlock()

	k.act(out, roster)
	closeIf(ready, k.ready)
	closeIf(mayExit, k.mayExit)
}

func closeIf(condition bool, c chan struct{}) {
	select {
	case <-c:
	default:
		if condition {
			close(c)
		}
	}
}

func (k *Keeper) tell(in input) {
	select {
	case k.inputs <- in:
	case <-k.done:
	}
}

func (k *Keeper) seeGossip(now time.Duration) {
	var view []leadership.Sighting
	for _, m := range k.cfg.Group.Members() {
		if m.Protocol >= wire.Version {
			view = append(view, sighting(m))
		}
	}
	k.machine.See(now, view)
}

func sighting(m gossip.Member) leadership.Sighting {
	return leadership.Sighting{Member: leadership.Member{Name: m.Name, Addr: m.Addr, PeerAddr: m.PeerAddr}, Leaving: m.Leaving}
}

func (k *Keeper) tick(now time.Duration) {
	k.watch(now)
	for _, name := range k.replica.Awaited() {
		k.machine.Expect(now, name, k.cfg.Timing.Tick)
	}
	k.machine.Tick(now)
}

// Joined says that the search for members is over. The channel closes once each has
// answered or come under suspicion.
func (k *Keeper) Joined() <-chan struct{} {
	k.tell(func(now time.Duration) {
		k.seeGossip(now)
		k.machine.Joined(now)
	})
	return k.ready
}

// Leave starts giving everything away. The channel closes when the member may exit.
func (k *Keeper) Leave() <-chan struct{} {
	k.tell(func(now time.Duration) {
		k.seeGossip(now)
		k.machine.Leave(now)
	})
	return k.mayExit
}

// GiveUp stops waiting for the directories that are away, and returns once that holds here.
func (k *Keeper) GiveUp(ctx context.Context) error {
	done := make(chan struct{})
	k.tell(func(now time.Duration) {
		k.machine.GiveUp(now)
		close(done)
	})
	select {
	case <-done:
		return nil
	case <-k.done:
		return backend.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// SetBystanders says how many members of an earlier protocol answer.
func (k *Keeper) SetBystanders(n int) {
	k.tell(func(now time.Duration) { k.machine.SetBystanders(now, n) })
}

// Directory says where partitions are believed to be.
func (k *Keeper) Directory() *leadership.Directory { return k.machine.Directory() }

// Roster lists the members. The caller must not change it.
func (k *Keeper) Roster() []leadership.Standing { return *k.roster.Load() }

// Stats counts partitions.
func (k *Keeper) Stats() leadership.Stats {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.machine.Stats()
}
