package leadership_test

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/ring"
)

// The simulation runs real machines, replicas, routing, stores, journals, rules and encodings on one
// goroutine and one made-up clock. Only the network, gossip, files and the callers are make-believe.

const (
	partitions  = 12
	peerTimeout = 250 * time.Millisecond
	patience    = 4 * peerTimeout
	keepAlive   = 15 * time.Second // ends a stream to a host that has vanished
	maxLag      = 3 * time.Second  // of gossip
)

// flaw takes one rule out of the protocol.
type flaw int

const (
	noFlaw flaw = iota
	noLeavingFlag
	noMemberLists
	noAudits
	noStallGrace
	noLocalHealth
	noRelays
	noStallCheck
	noGiveBacks
	noRecalls
	noOutbox
	noRoster
	noRejoining
)

// neverIncomplete hides from a machine that it has any partition to rejoin for.
type neverIncomplete struct{ leadership.Data }

func (d neverIncomplete) Standing(p int) store.Standing {
	s := d.Data.Standing(p)
	s.Incomplete = false
	return s
}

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
	shelved bool // a directory is neither idle nor in use
	started int
	ids     int // that callers have made
	changes int // of membership
	network
	judge
}

type member struct {
	leadership.Member
	point    *ring.Member
	machine  *leadership.Machine
	store    *replica.Replica
	zone     string
	skew     time.Duration
	gossip   []leadership.Sighting
	streams  []*stream // that it has opened
	suspect  map[string]bool
	versions [partitions]uint64
	busy     int    // calls under way
	lost     []*try // whose answers were lost with their streams
	outbox
	storage

	leaving, closing, dead bool
	died                   bool // dead, without having handed everything off
	joined                 bool
	vanished               bool // dead, and its host sends no resets
	everPaused             bool
	backlog                []func() // what happened while it was paused; nil while it runs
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
		w.checkPrimaries()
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
		if do(w.now + m.skew); m.dead {
			return
		}
		w.act(m, m.machine.Output())
		if w.checkVersions(m); m.machine.Spent() {
			m.dir.dismissed = true
		}
		if !m.joined && m.machine.Ready() {
			w.noteJoined(m)
		}
		if !m.closing && m.machine.MayExit(w.now+m.skew) {
			m.closing = true
			w.exit(m, w.now+4*patience)
		}
	}
}

func (w *world) later(m *member, d time.Duration, do func()) {
	w.after(d, func() { w.on(m, func(time.Duration) { do() }) })
}

func (w *world) soon(m *member, do func()) { w.later(m, 0, do) }

// exit waits for the calls under way and for the outbox, until a deadline.
func (w *world) exit(m *member, deadline time.Duration) {
	w.later(m, 2*time.Millisecond, func() {
		owes := m.delivering || m.busy > 0 || slices.ContainsFunc(m.streams, func(s *stream) bool { return len(s.tries) > 0 })
		if owes && w.now < deadline {
			w.exit(m, deadline)
			return
		}
		w.noteExit(m, owes)
		if m.store.Close(); m.dir != nil {
			w.flushDir(m)
		}
		w.remove(m, false)
	})
}

func (w *world) act(m *member, out leadership.Output) {
	for _, name := range out.HangUps {
		w.closeStreams(m, func(s *stream) bool { return s.to == name && s.asking })
	}
	for _, name := range out.Forgotten {
		w.closeStreams(m, func(s *stream) bool { return s.to == name })
	}
	if out.RosterChanged {
		if m.dir != nil && w.flaw != noRoster {
			m.journal.SetRoster(m.machine.OtherDirectories())
			w.writeAfter(m, 0)
		}
		for _, s := range m.machine.Roster() {
			if s.Suspect && !m.suspect[s.Name] {
				w.divided = w.divided || w.find(s.Name) != nil
				w.checkSuspected(m, w.find(s.Name))
				w.suspectStreams(m, s.Name)
			}
			m.suspect[s.Name] = s.Suspect
			m.reroute(s.Name)
		}
	}
	for _, o := range out.Requests {
		w.request(m, o)
	}
	for _, d := range out.Relays {
		if w.flaw != noRelays {
			w.relay(m, d)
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
		Member:  leadership.Member{Name: fmt.Sprintf("m%d-%x", w.started, w.Uint32()), Addr: addr, PeerAddr: addr},
		skew:    w.upTo(time.Hour),
		zone:    fmt.Sprint(w.started % max(w.zones, 1)),
		suspect: map[string]bool{},
	}
	m.point = ring.NewMember(m.Name)
	m.store = replica.New(store.New(store.Config{
		MaxKeys: 1000, Partitions: partitions, CommitTimeout: patience, Rand: w.Uint64, OnOwed: func() { w.rouseOutbox(m) },
		Clock: func() state.Now { return state.Now{Mono: w.now + m.skew, Wall: epoch + int64(w.now)} }, OnThreshold: w.noteThreshold,
	}))
	timing := leadership.NewTiming(peerTimeout)
	switch w.flaw {
	case noAudits:
		timing.Audit = long
	case noStallCheck:
		timing.Vouch = long
	case noStallGrace:
		timing.Stall, timing.MaxLateness = long, 0
	case noLocalHealth:
		timing.MaxLateness = 0
	}
	cfg := leadership.Config{
		Self: m.Member, Zone: m.zone, MinMembers: w.minMembers, Data: m.store, Partitions: partitions, Timing: timing,
	}
	if w.flaw == noRejoining {
		cfg.Data = neverIncomplete{m.store}
	}
	if w.maxWrite > 0 {
		w.openDir(m)
		cfg.Directory, cfg.Roster = m.journal.ID(), m.journal.Roster()
	}
	m.machine = leadership.New(cfg, w.now+m.skew)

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
				} else if len(s.tries) > 0 {
					m.machine.Expect(now, s.to, 0)
				}
				s.heard = false
				w.expireTries(s)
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
		m.gossip = slices.DeleteFunc(m.gossip, func(s leadership.Sighting) bool { return s.Name == about.Name })
		if !about.dead && !w.cut[way{about, m}] {
			m.gossip = append(m.gossip, leadership.Sighting{Member: about.Member, Leaving: about.leaving})
		}
		m.machine.See(now, m.gossip)
	})
}

func (w *world) leave(m *member) {
	m.leaving = true
	w.copies-- // it may let go of its copy well before it exits
	w.changes++
	for _, other := range w.members {
		w.spread(other, m)
	}
	if m.store.Leave(); m.dir != nil {
		m.journal.Leave()
	}
	w.on(m, m.machine.Leave)
}

// kill crashes members at once. Between them they must not have both copies of a partition.
func (w *world) kill(members ...*member) {
	w.noteCrash(members...)
	for _, m := range members {
		w.changes++
		if w.checkLag(m); m.dir != nil {
			w.crashDir(m)
		}
		w.remove(m, w.IntN(2) == 0)
	}
}

func (w *world) remove(m *member, vanish bool) {
	m.dead, m.vanished = true, vanish
	w.members = slices.DeleteFunc(w.members, func(other *member) bool { return other == m })
	if w.gone[m.Name] = m; m.dir != nil {
		w.idle = append(w.idle, m.dir)
	}
	if len(w.members) == 0 {
		w.stoppedAt, w.divided = w.now, true
		w.unaware = w.unaware || slices.ContainsFunc(w.idle, func(d *directory) bool { return d.strayed })
	}
	w.handOvers += m.machine.Stats().HandOvers
	for _, other := range w.members {
		w.after(3*time.Second, func() { w.spread(other, m) })
		for _, s := range other.streams {
			if s.to == m.Name || s.via == m {
				w.after(time.Duration(count(vanish))*keepAlive, func() { w.breakStream(s) })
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
			w.checkPrimaries()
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
