package gossip

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	nameLen       = 12 // 60 random bits
	streamTimeout = 5 * time.Second
	leaveTimeout  = time.Second
	farewells     = 8 // members told directly of a leave; gossip tells the rest

	// noWait has memberlist queue a broadcast and return. Zero would wait for ever.
	noWait = time.Nanosecond
)

// ErrConfig is a mistake in a [Config], as opposed to a failure of the network.
var ErrConfig = errors.New("config")

// A Group is one member's part in a cluster. It is safe for concurrent use.
type Group struct {
	list     *memberlist.Memberlist
	delegate *delegate
	view     *view
	joiner   *joiner

	closing     <-chan struct{}
	cancel      context.CancelFunc
	stopJoining context.CancelFunc
	tasks       sync.WaitGroup

	// memberlist panics on a leave after a shutdown, and may on an update after a leave.
	mu           sync.Mutex
	left, closed bool
}

// Start binds the port and begins to look for the members at cfg.Join, without
// waiting for them: see [Group.AwaitJoin]. ctx bounds the start alone.
func Start(ctx context.Context, cfg Config) (*Group, error) {
	g, err := start(ctx, cfg, listen)
	if err != nil {
		return nil, fmt.Errorf("gossip: %w", err)
	}
	return g, nil
}

func start(ctx context.Context, cfg Config, listen func(netip.AddrPort) (sockets, error)) (*Group, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s, err := cfg.parse()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	conf, err := memberlistConfig(s)
	if err != nil {
		return nil, err
	}
	envelope, err := newEnvelope(s.label, s.keys)
	if err != nil {
		return nil, err
	}
	here, err := locate(ctx, s)
	if err != nil {
		return nil, err
	}
	socks, err := listen(here.bound)
	if err != nil {
		return nil, err
	}
	here = here.boundTo(socks.port)

	life, cancel := context.WithCancel(context.Background())
	journal := newJournal(life, s.logger)
	if here.guessed {
		journal.warn(warnGuess, fmt.Sprintf("advertising %v, of %v", here.advertised, here.machine))
	}
	g := &Group{view: newView(conf.Name), closing: life.Done(), cancel: cancel}
	g.delegate = &delegate{view: g.view, peerPort: s.peerPort}
	transport := startTransport(socks, here.advertised, envelope, journal)
	conf.Transport, conf.Logger = transport, log.New(journal, "", 0)
	conf.Delegate, conf.Events, conf.Alive = g.delegate, g.delegate, g.delegate
	if g.list, err = memberlist.Create(conf); err != nil {
		cancel()
		_ = transport.close() // memberlist closes it on some errors only
		return nil, err
	}

	joining, stopJoining := context.WithCancel(life)
	g.stopJoining = stopJoining
	g.joiner = newJoiner(s, here, g.view, journal, g.exchange)
	g.tasks.Go(func() { g.joiner.run(joining) })
	return g, nil
}

func memberlistConfig(s settings) (conf *memberlist.Config, err error) {
	conf = memberlist.DefaultLANConfig()
	conf.Name = strings.ToLower(rand.Text()[:nameLen])
	conf.Label = s.label
	conf.TCPTimeout = streamTimeout
	conf.EnableCompression = false // messages are tiny, and probes reads them
	if len(s.keys) > 0 {
		conf.Keyring, err = memberlist.NewKeyring(s.keys, s.keys[0])
	}
	return conf, err
}

// exchange swaps views with the member at addr, an ip:port.
func (g *Group) exchange(addr string) error {
	_, err := g.list.Join([]string{addr})
	return cmp.Or(errors.Unwrap(err), err) // out of memberlist's list of one
}

// Self returns this member as the others see it.
func (g *Group) Self() Member { return g.view.self() }

// Members returns a copy of the view, sorted by name, this member included.
func (g *Group) Members() []Member { return g.view.snapshot() }

// Changed is signalled after each change of Members. Signals that nobody has
// taken merge into one, so it suits a single reader. It is never closed.
func (g *Group) Changed() <-chan struct{} { return g.view.changed }

// AwaitJoin waits until another member is known and the rest of Join has had a
// moment to answer, so that two newcomers who meet first still see the old
// members. When Join is empty, or so far resolves only to this member, there is
// nobody to wait for and it returns true at once. It returns false only if ctx
// ends or the group closes first.
func (g *Group) AwaitJoin(ctx context.Context) bool {
	solo := g.joiner.solo
	for _, step := range []latch{g.view.met, g.joiner.settled} {
		select {
		case <-step.opened:
		case <-solo.opened:
		case <-ctx.Done():
		case <-g.closing:
		}
		if !step.isOpen() {
			return solo.isOpen()
		}
	}
	return true
}

// AnnounceLeaving marks this member as Leaving, for good, and returns without
// waiting for the others to hear. They will not look for it once it has gone.
func (g *Group) AnnounceLeaving() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.left || g.closed {
		return
	}
	g.delegate.leaving.Store(true)
	// memberlist drops an update that races with its denial of a rumour.
	for try := 0; try < 10 && !g.Self().Leaving; try++ {
		_ = g.list.UpdateNode(noWait)
	}
}

// Leave takes this member out of the others' views, and waits for a few of them
// to hear of it: for a second at most, and no longer than ctx lasts. It does
// nothing if ctx has ended. Call Close afterwards.
func (g *Group) Leave(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	select {
	case <-g.beginLeave():
	case <-ctx.Done():
	}
}

// beginLeave returns a channel that closes when the farewells have ended.
// memberlist's own wait could be cut short by neither a context nor Close.
func (g *Group) beginLeave() <-chan struct{} {
	done := make(chan struct{})
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.left || g.closed {
		close(done)
		return done
	}
	g.left = true
	g.stopJoining()
	_ = g.list.Leave(noWait)
	g.tasks.Go(func() {
		defer close(done)
		var calls sync.WaitGroup
		for _, m := range messengers(g.Members(), g.view.selfName) {
			calls.Go(func() { _ = g.exchange(m.Addr) }) // one that misses it hears by gossip
		}
		calls.Wait()
	})
	return done
}

// messengers picks the members to tell of a leave, preferring those that stay
// to pass it on.
func messengers(members []Member, selfName string) []Member {
	var staying, leaving []Member
	for _, m := range members {
		switch {
		case m.Name == selfName:
		case m.Leaving:
			leaving = append(leaving, m)
		default:
			staying = append(staying, m)
		}
	}
	all := append(staying, leaving...)
	return all[:min(len(all), farewells)]
}

// Close stops dead, telling nobody, and frees the port. It is safe to repeat.
func (g *Group) Close() error {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.cancel()
	err := g.list.Shutdown()
	g.tasks.Wait()
	return err
}
