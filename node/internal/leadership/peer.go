package leadership

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/ring"
)

// peerState is how a peer responds to our requests. Its own requests prove nothing:
// a link can work in one direction only.
type peerState uint8

const (
	untried   peerState = iota // polls wait for it, but it is given nothing yet
	answering                  // usable, unless it is leaving
	suspect                    // suspected, and pinged until it answers
)

type peer struct {
	Member
	zone     string // known once it has answered
	point    *ring.Member
	state    peerState
	leaving  bool // for good
	gossiped bool
	answered bool // ever
	placed   bool // it was usable at the last placement
	owns     int  // partitions

	directory  uint64
	missing    []uint64 // the directories that it last said it waits for
	awaitsOurs bool     // we have yet to tell it that our directory need not be waited for
	apart      bool     // since a directory came back, it or we may have been standing in for the other
	unchecked  bool     // since our stall, it has yet to say that it does not stand in for us
	// oldStreams is how many streams from before our stall may yet turn out to have ended. The peer
	// hangs up on a member that stands still, so their end is no sign of its own.
	oldStreams int

	handled  uint64   // the Seq of its latest request
	returned []int    // the hand-offs of that request that we could not take
	sent     *Request // ours, that it has yet to answer
	resend   bool
	retried  bool // sent has been through one broken stream already
	sentAt   time.Duration
	heardAt  time.Duration

	neededUntil time.Duration // callers or changes have lately been waiting on it
	suspectedAt time.Duration
	quietAt     time.Duration // when it came under suspicion, or was last in gossip if that is later
	relayAt     time.Duration // while it is suspect: when to seek it by way of another
	relays      int
	staleUntil  time.Duration // after a suspicion, it may hold what others hold too

	// For the next request:
	ping      bool
	toHandOff set
	toNudge   set
	toAsk     set
	asked     set // polls in sent whose answer is still wanted
}

func (p *peer) answers() bool { return p != nil && p.state == answering }
func (p *peer) usable() bool  { return p.answers() && !p.leaving }

// Sighting is a member as gossip sees it.
type Sighting struct {
	Member
	Leaving bool
}

// See takes gossip's list of members. Gossip only introduces: a member that it drops
// stays for as long as it answers.
func (m *Machine) See(now time.Duration, view []Sighting) {
	m.advance(now)
	seen := make(map[*peer]bool, len(view))
	for _, s := range view {
		if peer := m.meet(s.Member); peer != nil {
			seen[peer] = true
			m.noteLeaving(peer, s.Leaving)
		}
	}
	for _, peer := range m.peers {
		if peer.gossiped && !seen[peer] {
			peer.ping, peer.quietAt = true, now
		}
		peer.gossiped = seen[peer]
	}
}

// meet gives the peer for a member, new if need be; nil for ourselves, or past MaxMembers.
func (m *Machine) meet(member Member) *peer {
	known := m.byName[member.Name]
	if known != nil || member.Name == m.self.Name || len(m.peers)+1 >= MaxMembers {
		return known
	}
	p := &peer{Member: member, point: ring.NewMember(member.Name), ping: true}
	m.peers, m.byName[p.Name] = append(m.peers, p), p
	m.untried++
	m.includeInPolls(p)
	return p
}

func (m *Machine) acquaintances() []Member {
	members := make([]Member, 0, len(m.peers))
	for _, peer := range m.peers {
		if peer.state != suspect {
			members = append(members, peer.Member)
		}
	}
	return members
}

func (m *Machine) noteLeaving(p *peer, leaving bool) {
	if leaving && !p.leaving {
		p.leaving, m.outdated = true, true
	}
}

// inJoinStorm reports whether so many members are yet to answer that the ring says little.
// HandOffs and polls that nobody waits for are then put off: each answer would call for them anew.
func (m *Machine) inJoinStorm() bool { return m.untried > maxGreetings && !m.self.leaving }

func (m *Machine) setState(p *peer, state peerState) {
	was := p.state
	if was == state {
		return
	}
	p.state, m.outdated = state, true
	switch was {
	case answering:
		m.answering--
	case untried:
		m.untried--
	}
	if state == suspect {
		p.suspectedAt, p.quietAt, p.relayAt = m.now, m.now, m.now+m.timeout(2*m.cfg.PeerTimeout)
		p.toHandOff, p.toNudge = set{}, set{}
		m.cfg.Data.Abandon(p.Name)
		m.excuseFromPolls(p)
		if was == answering {
			m.countHeads(p)
		}
		return
	}
	m.answering++
	p.answered = true
	m.missed = slices.DeleteFunc(m.missed, func(s Standing) bool { return s.Addr == p.Addr })
	if was == suspect {
		p.staleUntil = m.now + mergeTime
		m.includeInPolls(p)
	}
}

// countHeads pings those who may have gone with a member: the rest of another zone, or everybody if
// their number matters. To find each suspect only when it is asked would take a timeout apiece.
func (m *Machine) countHeads(gone *peer) {
	zoneInDoubt := gone.zone != m.self.zone && !gone.leaving
	for _, peer := range m.peers {
		if m.cfg.MinMembers > 1 || zoneInDoubt && peer.zone == gone.zone {
			m.Expect(m.now, peer.Name, 0)
		}
	}
}

func (m *Machine) forget(p *peer) bool {
	if p.state != suspect || p.gossiped || m.now-p.quietAt < forgetAfter {
		return false
	}
	delete(m.byName, p.Name)
	// A partition that we have no part in could keep its last known members in memory for good.
	for i := range m.parts {
		pt := &m.parts[i]
		if pt.primary == p {
			m.setPrimary(i, nil)
		}
		if pt.backup == p {
			pt.backup, pt.chosen = nil, false
		}
	}
	if p.answered && (!p.leaving || p.directory != 0) && !m.replaced(p) {
		m.missed = append(m.missed[max(len(m.missed)+1-MaxMembers, 0):], p.standing())
	}
	m.cfg.Data.Forget(p.Name)
	m.out.Forgotten, m.out.RosterChanged = append(m.out.Forgotten, p.Name), true
	return true
}

// replaced reports whether another member answers at p's address.
func (m *Machine) replaced(p *peer) bool {
	for _, other := range m.byName {
		if other.answers() && other.Addr == p.Addr {
			return true
		}
	}
	return p.Addr == m.self.Addr
}
