package leadership

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/ring"
)

// Machine is one member's side of the protocol. Every input takes the time, on any
// clock that does not run backwards.
type Machine struct {
	cfg       Config
	now       time.Duration
	self      *peer
	peers     []*peer // in the order met, so that a run can be replayed
	byName    map[string]*peer
	answering int        // of peers
	untried   int        // likewise
	missed    []Standing // forgotten members that vanished without leaving, oldest first
	parts     []part
	directory *Directory

	placement
	directories
	bystanders int // members of an earlier protocol that answer

	checkUntil time.Duration // after a stall, peers are asked whether they stand in until then
	checkAfter uint64        // the Seq of the last request before it
	joined     bool          // the caller has finished looking for members
	ready      bool          // and each of them has answered or come under suspicion: polls may start
	latecomer  bool          // it met a founded cluster before it was ready

	health       localHealth
	neededUntil  time.Duration // a caller has lately been unable to find a primary
	auditEvery   time.Duration
	nextAudit    time.Duration
	nextPoll     time.Duration // no poll is due before
	lingerFrom   time.Duration // while leaving: since when somebody has been usable
	targetSeenAt time.Duration // and when somebody last was
	seq          uint64
	out          Output

	handOvers, takeovers, merges, lost int64
}

// part is where this member stands with one partition.
type part struct {
	preferred *peer
	primary   *peer // as far as we know: ourselves exactly if we decide in it, nil if we cannot tell
	keeps     bool
	orphaned  bool // a preferred primary came under suspicion, and no primary has been seen since

	// As primary:
	backup *peer // nil if there can be none
	chosen bool  // Data has been told of that backup

	// Otherwise:
	poll       poll
	pollDue    time.Duration
	pollOpenAt time.Duration // no poll starts before this
}

// New makes a machine that holds nothing.
func New(cfg Config, now time.Duration) *Machine {
	m := &Machine{
		cfg:        cfg,
		now:        now,
		self:       &peer{Member: cfg.Self, zone: cfg.Zone, point: ring.NewMember(cfg.Self.Name), state: answering},
		byName:     map[string]*peer{},
		parts:      make([]part, cfg.Partitions),
		placement:  placement{outdated: true},
		auditEvery: cfg.Audit,
		nextAudit:  now + cfg.Audit,
	}
	m.directory = newDirectory(nameOf(m.self), cfg.Partitions)
	for p := range m.parts {
		m.parts[p].pollDue = never
	}
	m.hearsay = map[uint64]time.Duration{}
	if m.back = map[uint64]bool{}; len(cfg.Roster) > 0 || cfg.Data.Restoring() {
		for _, id := range append([]uint64{cfg.Directory}, cfg.Roster...) {
			m.expect(id)
		}
	}
	return m
}

// Directory is safe to read from any goroutine.
func (m *Machine) Directory() *Directory { return m.directory }

// Joined says that the members given to See are all there are to find for now.
// Until then the machine takes nothing over, lest it start from zero beside a
// cluster that it has yet to meet.
func (m *Machine) Joined(now time.Duration) {
	m.advance(now)
	m.joined = true
}

// SetBystanders says how many members of an earlier protocol answer. They count towards MinMembers.
func (m *Machine) SetBystanders(now time.Duration, n int) {
	m.advance(now)
	m.bystanders, m.outdated = n, m.outdated || n != m.bystanders
}

// Tick is the passing of time.
func (m *Machine) Tick(now time.Duration) {
	m.advance(now)
	auditing := now >= m.nextAudit
	if auditing {
		m.auditEvery = min(2*m.auditEvery, m.cfg.Audit)
		m.nextAudit = now + m.slackened(m.auditEvery)
	}
	m.checkPeers(auditing)
	if !auditing && now < m.nextPoll || m.inJoinStorm() && now >= m.neededUntil {
		return // going through the partitions is most of what an idle member does
	}
	m.nextPoll = never
	for p := range m.parts {
		m.checkStandIn(p)
		if pt := &m.parts[p]; !m.leads(p) {
			if auditing && pt.keeps {
				pt.pollDue = min(pt.pollDue, now)
			}
			if m.pollIfDue(p); !pt.poll.active {
				m.nextPoll = min(m.nextPoll, pt.pollDue)
			}
		}
	}
}

func (m *Machine) slackened(d time.Duration) time.Duration {
	return d * time.Duration(min(1+len(m.peers)/peersPerSlack, maxSlack))
}

// auditSoon is for when partitions move, and so some copies are about to be spare.
func (m *Machine) auditSoon() {
	m.auditEvery = m.cfg.Audit / 4
	m.nextAudit = min(m.nextAudit, m.now+m.slackened(m.auditEvery))
}

// Handle answers another member's request.
func (m *Machine) Handle(now time.Duration, from Member, req Request) Response {
	m.advance(now)
	peer := m.meet(from)
	if peer == nil || req.Seq < peer.handled {
		return Response{} // overtaken: its stream is gone, and nobody reads this
	}
	m.noteLeaving(peer, req.Leaving)
	m.hearDirectories(peer, &req.Directories)
	if req.Seq > peer.handled {
		peer.returned = nil
		for _, handOff := range req.HandOffs {
			if !m.accept(peer, handOff) {
				peer.returned = append(peer.returned, handOff.Partition)
			}
		}
	}
	resp := Response{Seq: req.Seq, Leaving: m.self.leaving, Founded: m.ready || m.latecomer, Zone: m.cfg.Zone, Returned: peer.returned}
	resp.StandsIn, resp.Directories = m.standsIn(peer), m.tellDirectories(peer)
	stranger := peer.handled == 0
	peer.handled = req.Seq
	for _, p := range req.Nudges {
		m.look(p)
	}
	resp.Reports = slices.Grow(resp.Reports, len(req.Polls))
	for _, p := range req.Polls {
		resp.Reports = append(resp.Reports, m.report(p, peer))
		m.pingPrimary(p)
	}
	// The primary may be a member that gossip has yet to show the asker.
	if stranger || slices.ContainsFunc(resp.Reports, func(r Report) bool { return !r.Leading }) {
		resp.Members = m.acquaintances()
	}
	return resp
}

// Answered takes a peer's response.
func (m *Machine) Answered(now time.Duration, from string, resp Response) {
	m.advance(now)
	peer := m.byName[from]
	if peer == nil || peer.sent == nil || peer.sent.Seq != resp.Seq {
		return
	}
	req := peer.sent
	m.noteWait(m.owedFor(peer))
	peer.sent, peer.resend, peer.retried, peer.heardAt, peer.zone = nil, false, false, now, resp.Zone
	m.latecomer = m.latecomer || resp.Founded && !m.ready
	m.noteLeaving(peer, resp.Leaving)
	m.setState(peer, answering)
	m.checked(peer, &resp)
	peer.awaitsOurs = req.Directories.Own != 0
	m.hearDirectories(peer, &resp.Directories)
	peer.ping = peer.ping || m.knowsBetter(peer)
	for _, member := range resp.Members {
		m.meet(member)
	}
	m.handOffsAnswered(req.HandOffs, resp.Returned)
	m.pollsAnswered(peer, resp.Reports)
	m.rejoined(peer, &resp)
}

// Output is what the caller must do, in this order.
type Output struct {
	HangUps       []string // close the stream that our last request to each of these members went on
	Forgotten     []string // members that are gone for good
	Requests      []Outgoing
	Relays        []Relay
	RosterChanged bool
}

// Outgoing is a request to send. It must end in Answered or Broken, or be hung up on.
type Outgoing struct {
	To Member
	Request
}

// Relay is a stream to try opening to a suspect member, through one that answers.
// If it opens, the caller tells Reached.
type Relay struct{ To, Via Member }

// Output completes the inputs so far, and says what they call for.
func (m *Machine) Output() Output {
	if m.joined && !m.ready && m.untried == 0 {
		m.ready, m.outdated = true, true
	}
	if m.outdated {
		m.place()
	}
	m.reviewAway()
	m.vouch()
	greetings := 0
	for _, peer := range m.peers {
		if peer.state == untried {
			// Connecting is costly, and answers would be late if a large cluster were met all at once.
			if greetings++; greetings > maxGreetings && peer.sent == nil {
				continue
			}
		}
		if peer.resend || peer.sent == nil && m.compose(peer) {
			peer.resend = false
			m.out.Requests = append(m.out.Requests, Outgoing{peer.Member, *peer.sent})
		}
	}
	out := m.out
	m.out = Output{}
	return out
}

// compose makes the next request to a peer, if there is anything to say.
func (m *Machine) compose(to *peer) bool {
	if !to.ping && to.toHandOff.len+to.toNudge.len+to.toAsk.len == 0 {
		return false
	}
	req := &Request{Leaving: m.self.leaving}
	m.addHandOffs(req, to)
	m.addPolls(req, to)
	if !to.ping && len(req.HandOffs)+len(req.Nudges)+len(req.Polls) == 0 {
		return false
	}
	m.seq++
	req.Seq, req.Directories = m.seq, m.tellDirectories(to)
	to.sent, to.sentAt, to.ping = req, m.now, false
	return true
}
