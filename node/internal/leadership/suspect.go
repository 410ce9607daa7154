package leadership

import (
	"math"
	"slices"
	"time"
)

const (
	// latenessHalfLife is how soon timeouts come back down once things run on time.
	latenessHalfLife = 2 * time.Second
	// punctual is lateness that any busy machine shows, and that counts for nothing.
	punctual = 10 * time.Millisecond
)

// localHealth sums recent lateness, ours and that of answers. Where processors are short,
// suspecting a slow member makes work that slows the rest, so timeouts must give way first.
type localHealth struct {
	level time.Duration
	at    time.Duration
}

func (s *localHealth) read(now time.Duration) time.Duration {
	if s.level > 0 && now > s.at {
		s.level = time.Duration(float64(s.level) * math.Exp2(-float64(now-s.at)/float64(latenessHalfLife)))
	}
	s.at = now
	return s.level
}

// addLateness counts no one delay for more than PeerTimeout: a single pause is no starvation.
func (m *Machine) addLateness(late time.Duration) {
	m.health.level = min(m.health.read(m.now)+min(late, m.cfg.PeerTimeout), m.cfg.MaxLateness)
}

// noteWait takes how long an answer was waited for.
func (m *Machine) noteWait(d time.Duration) {
	if d > m.cfg.PeerTimeout/2 {
		m.addLateness(d)
	}
}

func (m *Machine) timeout(base time.Duration) time.Duration { return base + m.health.read(m.now) }

// advance begins every input. After a stall of our own, answers may be lying unread,
// so no peer is blamed for that time.
func (m *Machine) advance(now time.Duration) {
	gap := now - m.now
	if gap > m.cfg.Stall {
		for _, peer := range m.peers {
			peer.sentAt = now
		}
	}
	m.now = now
	if m.noteGap(gap); gap > m.cfg.Tick+punctual {
		m.addLateness(2 * (gap - m.cfg.Tick))
	}
}

// Heard says that something came on the stream that carried our latest request to a peer, so it is
// only busy. What comes on another says nothing of whether the request will arrive.
func (m *Machine) Heard(now time.Duration, name string) {
	m.advance(now)
	if peer := m.byName[name]; peer != nil {
		peer.heardAt = now
	}
}

// Expect says that callers or changes depend on a peer, which is to be pinged if it has
// been quiet for that long.
func (m *Machine) Expect(now time.Duration, name string, within time.Duration) {
	m.advance(now)
	if peer := m.byName[name]; peer.answers() {
		peer.neededUntil = now + m.cfg.Contact
		peer.ping = peer.ping || peer.sent == nil && now-peer.heardAt >= within
	}
}

// Ping has a request sent to a peer that answers, after any that is under way.
func (m *Machine) Ping(now time.Duration, name string) {
	m.advance(now)
	if peer := m.byName[name]; peer.answers() {
		peer.ping = true
	}
}

// Reached says that a better stream to a peer works than the one that carried our latest request,
// which may be stuck there. The request is sent again; to a suspect peer, a ping takes its place.
func (m *Machine) Reached(now time.Duration, name string) {
	m.advance(now)
	switch peer := m.byName[name]; {
	case peer == nil:
	case peer.state == suspect:
		peer.sent, peer.resend, peer.retried, peer.ping = nil, false, false, true
	case peer.sent != nil:
		peer.resend = true
	}
}

// Broken says that our stream to a peer ended, or could not be opened. The request
// under way is sent once more, and the receiver knows it by its Seq.
func (m *Machine) Broken(now time.Duration, name string) {
	m.advance(now)
	switch peer := m.byName[name]; {
	case peer == nil:
	case peer.retried && peer.state == answering && peer.oldStreams > 0:
		peer.resend = true
		peer.oldStreams--
	case peer.retried || peer.state == suspect:
		m.hangUp(peer)
	case peer.sent == nil:
		peer.ping = true
	default:
		peer.resend, peer.retried = true, true
	}
}

func (m *Machine) checkPeers(auditing bool) {
	for _, peer := range m.peers {
		switch {
		case peer.sent == nil && peer.state == suspect:
			peer.ping = peer.ping || m.now-peer.sentAt >= m.backoff(peer, m.cfg.Tick)
		case peer.sent == nil && (peer.apart || peer.unchecked && m.now < m.checkUntil):
			peer.ping = true
		case peer.sent == nil:
			// Nothing else would tell us if it died, or if we were outnumbered.
			peer.ping = peer.ping || auditing && (!peer.gossiped || m.cfg.MinMembers > 1 && m.answering < maxGreetings)
		case m.owedFor(peer) < m.timeout(m.patience(peer)):
		case peer.state == suspect:
			m.hangUp(peer)
		default:
			m.suspectPeer(peer)
		}
		if peer.state == suspect && !peer.leaving && m.now >= peer.relayAt {
			m.seekRelay(peer)
		}
	}
	m.peers = slices.DeleteFunc(m.peers, m.forget)
	for len(m.missed) > 0 && m.now-m.missed[0].Since >= MissedFor {
		m.missed, m.out.RosterChanged = m.missed[1:], true
	}
}

// owedFor is how long a peer has been silent since the request under way was sent.
func (m *Machine) owedFor(p *peer) time.Duration { return m.now - max(p.sentAt, p.heardAt) }

// patience is how long a peer may owe an answer. Suspecting a member that nobody is
// waiting on gains nothing, and costs a takeover if it was only slow.
func (m *Machine) patience(p *peer) time.Duration {
	switch {
	case p.state == untried || p.state == answering && p.unchecked && p.retried:
		return m.cfg.Contact
	case p.state == suspect:
		return max(redial, m.cfg.Contact)
	case m.now < max(p.neededUntil, m.neededUntil) || len(p.sent.HandOffs) > 0 || m.self.leaving || m.now < m.checkUntil:
		return m.cfg.PeerTimeout
	}
	return m.cfg.Idle
}

// backoff spaces the attempts to reach a suspect peer ever further apart.
func (m *Machine) backoff(p *peer, least time.Duration) time.Duration {
	return min(max((m.now-p.quietAt)/2, least), redial)
}

// seekRelay tries each member that answers in turn as a way round a link that may be broken.
func (m *Machine) seekRelay(to *peer) {
	to.relayAt = m.now + m.timeout(m.backoff(to, m.cfg.Contact))
	for range m.peers {
		to.relays++
		if via := m.peers[to.relays%len(m.peers)]; via.usable() {
			m.out.Relays = append(m.out.Relays, Relay{to.Member, via.Member})
			return
		}
	}
}

// suspectPeer stops counting on a peer, and on the request under way, whose fate is now
// unknown. The stream stays open for a late answer: members that are slow for lack of
// processor time would never recover if each delay cost them a new handshake.
func (m *Machine) suspectPeer(p *peer) {
	if req := p.sent; req != nil {
		p.sent = &Request{Seq: req.Seq}
		for _, handOff := range req.HandOffs {
			m.takeBack(handOff)
		}
	}
	m.setState(p, suspect)
}

func (m *Machine) hangUp(p *peer) {
	m.suspectPeer(p)
	p.sent, p.resend, p.retried, p.ping = nil, false, false, false
	m.out.HangUps = append(m.out.HangUps, p.Name)
}
