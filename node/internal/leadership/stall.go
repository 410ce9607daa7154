package leadership

import (
	"math"
	"slices"
	"time"
)

// A member that has stood still for about PeerTimeout may have been replaced as a primary. Its store
// decides only while the machine vouches for it, so it stops by itself during the stall. The machine
// vouches again once every peer has said that it does not stand in, or has handed back.

// vouchFor grows only under starvation. A few stalls of our own do not make the peers more patient.
func (m *Machine) vouchFor() time.Duration {
	return max(m.cfg.Vouch, m.timeout(m.cfg.Vouch)-4*m.cfg.PeerTimeout)
}

// noteGap takes the time since the last input, before that counts against local health.
func (m *Machine) noteGap(gap time.Duration) {
	if m.answering == 0 || gap <= m.vouchFor() {
		return
	}
	m.checkUntil, m.checkAfter = m.now+2*m.cfg.PeerTimeout, m.seq
	for _, peer := range m.peers {
		peer.unchecked, peer.oldStreams = peer.answers(), maxStreams
		peer.ping = peer.ping || peer.unchecked
	}
}

// standsIn reports whether this member may lead, or be about to lead, in a peer's place. That includes
// a peer whose answer is so late that it may not arrive before the timeout.
func (m *Machine) standsIn(p *peer) bool {
	return p.state == suspect || m.outdated || p.toHandOff.len > 0 ||
		p.sent != nil && (len(p.sent.HandOffs) > 0 || m.owedFor(p) > m.cfg.PeerTimeout/2)
}

// checked takes a peer's answer. One to a request from before the stall says nothing.
func (m *Machine) checked(p *peer, resp *Response) {
	if resp.Seq <= m.checkAfter {
		p.ping = p.ping || p.unchecked
	} else if !resp.StandsIn {
		p.unchecked = false
	}
}

// checking reports whether some peer may still stand in for this member. Past a limit it is not
// waited for: two primaries merge, and that is better than none.
func (m *Machine) checking() bool {
	return m.now < m.checkUntil && slices.ContainsFunc(m.peers, func(p *peer) bool { return p.unchecked && p.answers() })
}

func (m *Machine) vouch() {
	switch {
	case m.answering == 0:
		m.cfg.Data.Vouch(never)
	case m.checking():
		m.cfg.Data.Vouch(math.MinInt64)
	default:
		m.cfg.Data.Vouch(m.now + m.vouchFor())
	}
}
