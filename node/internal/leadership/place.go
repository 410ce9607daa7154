package leadership

import (
	"slices"

	"github.com/ringfence/ringfence/ring"
)

// placement is the ring as this member sees it.
type placement struct {
	outdated   bool      // somebody has become usable, or has ceased to be
	usable     ring.Ring // who may own or back up
	otherZones ring.Ring // those of them that are not in our zone
}

// place works out the preferred primaries again, and acts on what that changes.
func (m *Machine) place() {
	m.outdated, m.out.RosterChanged = false, true
	newcomers := m.listUsable()
	m.auditSoon()
	for p := range m.parts {
		pt := &m.parts[p]
		m.setPreferred(p, m.preferredOf(p, newcomers))
		switch {
		case m.leads(p):
			m.review(p)
		case m.inJoinStorm():
		case m.owns(p) || pt.keeps && (m.self.leaving || pt.primary == nil || pt.primary.state == suspect):
			m.look(p) // before the first request has to wait for it
		}
	}
}

// listUsable brings the rings up to date, and gives the members that are new to them.
func (m *Machine) listUsable() (newcomers []*peer) {
	m.usable, m.otherZones = m.usable[:0], m.otherZones[:0]
	for _, peer := range slices.Concat([]*peer{m.self}, m.peers) {
		if peer.usable() && !peer.placed {
			newcomers = append(newcomers, peer)
		}
		if peer.placed = peer.usable(); peer.placed {
			m.usable = append(m.usable, peer.point)
			if peer.zone != m.self.zone {
				m.otherZones = append(m.otherZones, peer.point)
			}
		}
	}
	if few := m.outnumbered(); few != m.directory.outnumbered.Swap(few) {
		m.cfg.Data.Suspend(few)
	}
	return newcomers
}

func (m *Machine) outnumbered() bool { return 1+m.answering+m.bystanders < m.cfg.MinMembers }

// preferredOf compares a partition's preferred primary with the newcomers alone, if it is still there.
// A large cluster could not afford to go round the whole ring at every join.
func (m *Machine) preferredOf(p int, newcomers []*peer) *peer {
	preferred := m.parts[p].preferred
	if preferred == nil || !preferred.placed {
		if preferred = m.peerAt(m.usable.Owner(p)); preferred == nil {
			return m.self // a leaver with nobody to give to stays in charge
		}
		return preferred
	}
	for _, peer := range newcomers {
		if peer.point.Before(preferred.point, p) {
			preferred = peer
		}
	}
	return preferred
}

func (m *Machine) setPreferred(p int, preferred *peer) {
	pt := &m.parts[p]
	if before := pt.preferred; preferred != before {
		if before != nil {
			before.owns--
			pt.orphaned = pt.orphaned || before.state == suspect && !m.leads(p)
		}
		if m.now < preferred.staleUntil && before != m.self && before.answers() {
			m.directory.standIn[p].CompareAndSwap(nil, nameOf(before))
		}
		pt.preferred = preferred
		preferred.owns++
		m.directory.preferred[p].Store(nameOf(preferred))
	}
	m.checkStandIn(p)
}

func (m *Machine) checkStandIn(p int) {
	standIn, preferred := &m.directory.standIn[p], m.parts[p].preferred
	if name := standIn.Load(); name != nil && (m.now >= preferred.staleUntil || *name == preferred.Name || !m.byName[*name].answers()) {
		standIn.Store(nil)
	}
}

func (m *Machine) owns(p int) bool { return m.parts[p].preferred == m.self && !m.self.leaving }

func (m *Machine) backupFor(p int) *peer {
	if len(m.otherZones) > 0 {
		return m.peerAt(m.otherZones.Owner(p))
	}
	return m.peerAt(m.usable.Backup(p, m.self.point))
}

func (m *Machine) peerAt(point *ring.Member) *peer {
	switch point {
	case nil:
		return nil
	case m.self.point:
		return m.self
	}
	return m.byName[point.Name()]
}
