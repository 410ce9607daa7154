package leadership

import (
	"slices"
	"time"
)

// Leave takes this member out of the ring, for good. It goes on following every rule,
// and so gives everything away.
func (m *Machine) Leave(now time.Duration) {
	m.advance(now)
	if m.self.leaving {
		return
	}
	m.noteLeaving(m.self, true)
	m.lingerFrom, m.targetSeenAt = now, now
	for _, peer := range m.peers {
		peer.ping = true
	}
}

// MayExit reports whether a leaving member has nothing more to do. It lingers only in
// the company of a target, since it may be a newcomer's one way to the other leavers.
func (m *Machine) MayExit(now time.Duration) bool {
	if !m.self.leaving {
		return false
	}
	if slices.ContainsFunc(m.peers, (*peer).usable) {
		m.targetSeenAt = now
		return now-m.lingerFrom >= linger && m.emptyHanded() &&
			!slices.ContainsFunc(m.peers, func(p *peer) bool { return m.spent && p.usable() && p.awaitsOurs })
	}
	m.lingerFrom = now
	alone := !slices.ContainsFunc(m.peers, func(p *peer) bool { return !p.leaving || p.state != suspect })
	return alone || now-m.targetSeenAt >= awaitTarget
}

func (m *Machine) emptyHanded() bool {
	for p := range m.parts {
		if m.parts[p].keeps {
			return false
		}
	}
	return true
}
