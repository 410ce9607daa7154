package custody_test

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/arrears"
	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/ring"
)

// The simulation runs real machines, replicas, routing, stores, journals, rules and encodings on one
// goroutine and one made-up clock. Only the network, gossip, bbolt and the callers are make-believe.

const (
	partitions  = 12
	peerTimeout = 250 * time.Millisecond
	patience    = 4 * peerTimeout
	maxLag      = 3 * time.Second // of gossip
)

// flaw takes one rule out of the protocol.
type flaw int

const (
	noFlaw flaw = iota
	noLeavingFlag
	noMemberLists
	noAudits
	noStallCheck
	noStrain
	noDetours
	noArrears
	noHoldingBack
	noDisplacedLedgers
)

type world struct {
	*rand.Rand
	now               time.Duration
	events            events
	serial            int
	flaw              flaw
	maxDelay          time.Duration
	maxWrite          time.Duration // 0 if members have no disks
	zones, minMembers int
	failure           error

	members []*member // the living
	idle    []*directory
	started int
	changes int // of membership
	network
	judge
}

type member struct {
	custody.Member
	point    *ring.Member
	machine  *custody.Machine
	store    *replica.Replica
	zone     string
	skew     time.Duration
	gossip   []custody.Sighting
	streams  []*stream // that it has opened
	silent   map[string]bool
	versions [partitions]uint64
	arrears  *arrears.Book
	paying   bool
	storage

	leaving, dead bool
	vanished      bool // dead, and its host sends no resets
	everPaused    bool
	backlog       []func() // what happened while it was paused; nil while it runs
}

type event struct {
	at     time.Duration
	serial int
	run    func()
}

type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(event)) }
func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].serial < e[j].serial
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func (w *world) failf(format string, args ...any) {
	if w.failure == nil {
		w.failure = fmt.Errorf("at %v: %s", w.now, fmt.Sprintf(format, args...))
	}
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.Int64N(int64(d) + 1)) }

func (w *world) after(d time.Duration, run func()) {
	w.serial++
	heap.Push(&w.events, event{w.now + d, w.serial, run})
}

// runFor lets time pass, and checks the promises after every step.
func (w *world) runFor(d time.Duration) {
	end := w.now + d
	for w.failure == nil && len(w.events) > 0 && w.events[0].at <= end {
		e := heap.Pop(&w.events).(event)
		w.now = e.at
		e.run()
		w.checkHolders()
	}
	w.now = end
}

func (w *world) runUntil(what string, holds func() bool) {
	for deadline := w.now + 30*time.Second; w.failure == nil && !holds(); w.runFor(10 * time.Millisecond) {
		if w.now > deadline {
			w.failf("it never came to be that %s", what)
		}
	}
}

// on has a member do something, now or when it resumes, and acts on its machine's output.
func (w *world) on(m *member, do func(now time.Duration)) {
	switch {
	case m.dead:
	case m.backlog != nil:
		m.backlog = append(m.backlog, func() { w.on(m, do) })
	default:
		do(w.now + m.skew)
		w.act(m, m.machine.Output())
		w.checkVersions(m)
		if m.machine.MayExit(w.now + m.skew) {
			if m.dir != nil {
				w.flushDir(m)
			}
			w.remove(m, false)
		}
	}
}

func (w *world) act(m *member, out custody.Output) {
	for _, name := range out.HangUps {
		w.closeStreams(m, func(s *stream) bool { return s.to == name && s.asking })
	}
	for _, name := range out.Forgotten {
		w.closeStreams(m, func(s *stream) bool { return s.to == name })
	}
	if out.RosterChanged {
		for _, s := range m.machine.Roster() {
			if s.Silent && !m.silent[s.Name] {
				w.checkPassedOver(m, w.find(s.Name))
				w.doubt(m, s.Name)
			}
			m.silent[s.Name] = s.Silent
			m.reroute(s.Name)
		}
	}
	for _, o := range out.Requests {
		w.request(m, o)
	}
	for _, d := range out.Detours {
		if w.flaw != noDetours {
			w.detour(m, d)
		}
	}
}

func (w *world) find(name string) *member {
	if i := slices.IndexFunc(w.members, func(m *member) bool { return m.Name == name }); i >= 0 {
		return w.members[i]
	}
	return nil
}

func (w *world) staying() []*member {
	return slices.DeleteFunc(slices.Clone(w.members), func(m *member) bool { return m.leaving || !m.machine.Ready() })
}

func pick[T any](w *world, from []T) T { return from[w.IntN(len(from))] }

// start boots a member that knows one other. Gossip brings the rest, late.
func (w *world) start() *member {
	w.started++
	w.changes++
	addr := fmt.Sprintf("127.0.0.1:%d", w.started)
	m := &member{
		Member: custody.Member{Name: fmt.Sprintf("m%d-%x", w.started, w.Uint32()), Addr: addr, PeerAddr: addr},
		skew:   w.upTo(time.Hour),
		zone:   fmt.Sprint(w.started % max(w.zones, 1)),
		silent: map[string]bool{},
	}
	m.point = ring.NewMember(m.Name)
	// A store sweeps in an order of its own, so what it draws must not depend on how often it has.
	draw := func() uint64 { return rand.NewPCG(uint64(w.now), uint64(m.skew)).Uint64() }
	cfg := store.Config{
		MaxKeys: 1000, Partitions: partitions, CommitTimeout: patience, Rand: draw,
		Clock: func() rule.Now { return rule.Now{Mono: w.now + m.skew, Wall: int64(1e18 + w.now)} },
	}
	if w.flaw != noDisplacedLedgers {
		cfg.OnDisplaced = func(p int, b *store.Bundle) {
			m.arrears.Add(p, b)
			w.pay(m)
		}
	}
	m.store = replica.New(store.New(cfg))
	cfg.HoldAll = true
	m.arrears = arrears.New(store.New(cfg), draw)
	if w.maxWrite > 0 {
		w.openDir(m)
	}
	timing := custody.NewTiming(peerTimeout)
	switch w.flaw {
	case noAudits:
		timing.Audit = 1000 * time.Hour
	case noStallCheck:
		timing.Stall, timing.MaxStrain = 1000*time.Hour, 0
	case noStrain:
		timing.MaxStrain = 0
	}
	m.machine = custody.New(custody.Config{
		Self: m.Member, Zone: m.zone, MinMembers: w.minMembers, Data: m.store, Partitions: partitions, Timing: timing,
	}, w.now+m.skew)

	seeds := w.staying()
	if len(seeds) == 0 {
		seeds = w.members
	}
	if len(seeds) > 0 {
		w.learn(m, pick(w, seeds))
	}
	w.members = append(w.members, m)
	for _, other := range w.members {
		w.spread(other, m)
		w.spread(m, other)
	}
	w.after(w.upTo(250*time.Millisecond), func() { w.on(m, m.machine.Joined) })
	w.tick(m, timing.Tick)
	return m
}

func (w *world) tick(m *member, interval time.Duration) {
	w.after(interval, func() {
		w.on(m, func(now time.Duration) {
			for _, s := range m.streams {
				if s.heard && s.asking {
					m.machine.Heard(now, s.to)
				} else if len(s.calls) > 0 {
					m.machine.Expect(now, s.to, 0)
				}
				s.heard = false
				w.expireCalls(s)
			}
			for _, name := range m.store.Awaited() {
				m.machine.Expect(now, name, interval)
			}
			m.machine.Tick(now)
			m.store.ExpireCommits(now)
			w.tick(m, interval)
		})
	})
}

// spread has gossip tell one member how another stands, some time from now.
func (w *world) spread(to, about *member) {
	w.after(w.upTo(maxLag), func() { w.learn(to, about) })
}

func (w *world) learn(m, about *member) {
	w.on(m, func(now time.Duration) {
		m.gossip = slices.DeleteFunc(m.gossip, func(s custody.Sighting) bool { return s.Name == about.Name })
		if !about.dead && !w.cut[way{about, m}] {
			m.gossip = append(m.gossip, custody.Sighting{Member: about.Member, Leaving: about.leaving})
		}
		m.machine.See(now, m.gossip)
	})
}

func (w *world) leave(m *member) {
	m.leaving = true
	w.changes++
	for _, other := range w.members {
		w.spread(other, m)
	}
	m.store.Leave()
	w.on(m, m.machine.Leave)
}

func (w *world) kill(m *member) {
	w.changes++
	if w.noteKill(m); m.dir != nil {
		w.crashDir(m)
	}
	w.remove(m, w.IntN(2) == 0)
}

func (w *world) remove(m *member, vanish bool) {
	m.dead, m.vanished = true, vanish
	w.members = slices.DeleteFunc(w.members, func(other *member) bool { return other == m })
	if w.gone[m.Name] = m; m.dir != nil {
		w.idle = append(w.idle, m.dir)
	}
	w.handOvers += m.machine.Stats().HandOvers
	for _, other := range w.members {
		w.after(3*time.Second, func() { w.spread(other, m) })
		for _, s := range other.streams {
			if (s.to == m.Name || s.via == m) && !vanish {
				w.breakStream(s)
			}
		}
	}
}

// pause stops a member. When it resumes, its timer may fire before it reads its sockets.
func (w *world) pause(m *member, d time.Duration) {
	m.backlog, m.everPaused = []func(){}, true
	w.after(d, func() {
		backlog := m.backlog
		m.backlog = nil
		if w.IntN(2) == 0 {
			w.on(m, m.machine.Tick)
		}
		for _, run := range backlog {
			run()
			w.checkHolders()
		}
	})
}

// starve gives a member only a moment now and then, until a time.
func (w *world) starve(m *member, until time.Duration) {
	if w.now < until {
		d := w.upTo(400 * time.Millisecond)
		w.pause(m, d)
		w.after(d+1+w.upTo(10*time.Millisecond), func() { w.starve(m, until) })
	}
}
