package leadership

import "github.com/ringfence/ringfence/internal/store"

// A directory is restored to the primaries that its member can reach. If the members were apart just
// then, another primary of the same partition has had none of it. So after a directory comes back, a
// partition stays incomplete until this member and each peer know that neither stands in for the other.

func (m *Machine) hasIncomplete() bool {
	for p := range m.parts {
		if m.parts[p].keeps && m.cfg.Data.Standing(p).Incomplete {
			return true
		}
	}
	return false
}

func (m *Machine) setApart(apart bool) {
	for _, peer := range m.peers {
		m.out.RosterChanged = m.out.RosterChanged || peer.apart != apart
		peer.apart = apart
	}
}

// rejoined takes a peer's answer. One to a request from before the directory came back says nothing.
func (m *Machine) rejoined(p *peer, resp *Response) {
	p.apart = p.apart && (resp.Seq <= m.backAfter || resp.StandsIn || m.standsIn(p))
}

// awayWith says what a peer holds up. One that is out of reach is waited for until it is forgotten,
// unless its directory has been given up, or is with another member.
func (m *Machine) awayWith(p *peer) store.Away {
	switch {
	case !p.apart:
	case p.state != suspect:
		return store.Returning
	case p.directory != 0 && !m.back[p.directory] && m.isAbsent(p.directory):
		return store.SomeAway
	}
	return store.NothingAway
}
