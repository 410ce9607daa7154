package custody

import (
	"math"
	"slices"
	"time"
)

const (
	// strainHalfLife is how soon timeouts come back down once things run on time.
	strainHalfLife = 2 * time.Second
	// punctual is lateness that any busy machine shows, and that counts for nothing.
	punctual = 10 * time.Millisecond
)

// strain sums recent lateness, ours and that of answers. Where processors are short,
// passing a slow member over makes work that slows the rest, so timeouts must give way first.
type strain struct {
	level time.Duration
	at    time.Duration
}

func (s *strain) read(now time.Duration) time.Duration {
	if s.level > 0 && now > s.at {
		s.level = time.Duration(float64(s.level) * math.Exp2(-float64(now-s.at)/float64(strainHalfLife)))
	}
	s.at = now
	return s.level
}

// addStrain counts no one delay for more than PeerTimeout: a single pause is no starvation.
func (m *Machine) addStrain(late time.Duration) {
	m.strain.level = min(m.strain.read(m.now)+min(late, m.cfg.PeerTimeout), m.cfg.MaxStrain)
}

// noteWait takes how long an answer was waited for.
func (m *Machine) noteWait(d time.Duration) {
	if d > m.cfg.PeerTimeout/2 {
		m.addStrain(d)
	}
}

func (m *Machine) timeout(base time.Duration) time.Duration { return base + m.strain.read(m.now) }

// advance begins every input. After a stall of our own, answers may be lying unread,
// so no peer is blamed for that time.
func (m *Machine) advance(now time.Duration) {
	gap := now - m.now
	if gap > m.cfg.Stall {
		for _, peer := range m.peers {
			peer.sentAt = now
		}
	}
	if m.now = now; gap > m.cfg.Tick+punctual {
		m.addStrain(2 * (gap - m.cfg.Tick))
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
// which may be stuck there. The request is sent again; to a silent peer, a ping takes its place.
func (m *Machine) Reached(now time.Duration, name string) {
	m.advance(now)
	switch peer := m.byName[name]; {
	case peer == nil:
	case peer.state == silent:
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
	case peer.retried || peer.state == silent:
		m.hangUp(peer)
	case peer.sent == nil:
		peer.ping = true
	default:
		peer.resend, peer.retried = true, true
	}
}

func (m *Machine) checkPeers(auditing bool) {
	for _, peer := range m.peers {
		owed := m.now - max(peer.sentAt, peer.heardAt)
		switch {
		case peer.sent == nil && peer.state == silent:
			peer.ping = peer.ping || m.now-peer.sentAt >= m.backoff(peer, m.cfg.Tick)
		case peer.sent == nil:
			// Nothing else would tell us if it died, or if we were outnumbered.
			peer.ping = peer.ping || auditing && (!peer.gossiped || m.cfg.MinMembers > 1 && m.answering < maxGreetings)
		case owed < m.timeout(m.patience(peer)):
		case peer.state == silent:
			m.hangUp(peer)
		default:
			m.passOver(peer)
		}
		if peer.state == silent && !peer.leaving && m.now >= peer.detourAt {
			m.seekDetour(peer)
		}
	}
	m.peers = slices.DeleteFunc(m.peers, m.forget)
	for len(m.missed) > 0 && m.now-m.missed[0].Since >= MissedFor {
		m.missed, m.out.RosterChanged = m.missed[1:], true
	}
}

// patience is how long a peer may owe an answer. Passing over a member that nobody is
// waiting on gains nothing, and costs a takeover if it was only slow.
func (m *Machine) patience(p *peer) time.Duration {
	switch {
	case p.state == untried:
		return m.cfg.Contact
	case p.state == silent:
		return max(redial, m.cfg.Contact)
	case m.now < max(p.neededUntil, m.neededUntil) || len(p.sent.Gifts) > 0 || m.self.leaving:
		return m.cfg.PeerTimeout
	}
	return m.cfg.Idle
}

// backoff spaces the attempts to reach a silent peer ever further apart.
func (m *Machine) backoff(p *peer, least time.Duration) time.Duration {
	return min(max((m.now-p.quietAt)/2, least), redial)
}

// seekDetour tries each member that answers in turn as a way round a link that may be broken.
func (m *Machine) seekDetour(to *peer) {
	to.detourAt = m.now + m.timeout(m.backoff(to, m.cfg.Contact))
	for range m.peers {
		to.detours++
		if via := m.peers[to.detours%len(m.peers)]; via.usable() {
			m.out.Detours = append(m.out.Detours, Detour{to.Member, via.Member})
			return
		}
	}
}

// passOver stops counting on a peer, and on the request under way, whose fate is now
// unknown. The stream stays open for a late answer: members that are slow for lack of
// processor time would never recover if each delay cost them a new handshake.
func (m *Machine) passOver(p *peer) {
	if req := p.sent; req != nil {
		p.sent = &Request{Seq: req.Seq}
		for _, gift := range req.Gifts {
			m.takeBack(gift)
		}
	}
	m.setState(p, silent)
}

func (m *Machine) hangUp(p *peer) {
	m.passOver(p)
	p.sent, p.resend, p.retried, p.ping = nil, false, false, false
	m.out.HangUps = append(m.out.HangUps, p.Name)
}
