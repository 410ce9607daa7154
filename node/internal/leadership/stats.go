package leadership

import (
	"slices"
	"time"
)

// Standing is one member as this one sees it.
type Standing struct {
	Member
	Zone             string
	Leaving, Suspect bool
	Since            time.Duration // when it came under suspicion
	Owns             int           // partitions
	Directory        uint64
}

func (p *peer) standing() Standing {
	return Standing{p.Member, p.zone, p.leaving, p.state == suspect, p.suspectedAt, p.owns, p.directory}
}

// Roster lists this member, and then the others that have answered or come under suspicion. One that
// vanished without leaving stays for MissedFor, or until another answers at its address.
func (m *Machine) Roster() []Standing {
	roster := append(make([]Standing, 0, 1+len(m.peers)), m.self.standing())
	for _, p := range m.peers {
		if p.state != untried && (p.state != suspect || !m.replaced(p)) {
			roster = append(roster, p.standing())
		}
	}
	for _, s := range m.missed {
		if !slices.ContainsFunc(roster, func(listed Standing) bool { return listed.Name == s.Name }) {
			roster = append(roster, s)
		}
	}
	return roster
}

// Knows reports whether the machine has met a member, and has not forgotten it.
func (m *Machine) Knows(name string) bool { return m.byName[name] != nil }

// Ready reports whether the machine has met the members that it was shown when it Joined.
func (m *Machine) Ready() bool { return m.ready }

// Stats counts partitions.
type Stats struct {
	Held, BackedUp, Unsettled, Unbacked int
	HandOvers, Takeovers, Merges, Lost  int64
}

// Stats gives the machine's figures.
func (m *Machine) Stats() Stats {
	st := Stats{HandOvers: m.handOvers, Takeovers: m.takeovers, Merges: m.merges, Lost: m.lost}
	for p := range m.parts {
		switch pt := &m.parts[p]; {
		case m.leads(p):
			st.Held++
			if pt.backup == nil {
				st.Unbacked++
			} else if !m.cfg.Data.Standing(p).Backed {
				st.Unsettled++
			}
		case pt.keeps:
			st.BackedUp++
		}
	}
	return st
}
