package leadership

import (
	"maps"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/store"
)

// After a stop of all, no member can tell from its own directory who went on without it, or with
// what. So each records the directories that the cluster had, and a partition that starts from disks
// is away until all of those have been restored, or given up.

// Directories is what a member tells another of the cluster's state directories, by their ids.
type Directories struct {
	Own     uint64   // 0 if it has none, or has left and handed everything off
	Missing []uint64 // that it waits for; its own is among them until that has been restored
	// Unreached are those of members that it has lost touch with. A newcomer would not know of them.
	Unreached []uint64
	// Of those that the other member waits for:
	Back, GivenUp []uint64

	GiveUps uint64 // counts the times that an operator has given up, on any member
}

// MaxDirectories bounds those that a member keeps track of.
const MaxDirectories = 4 * MaxMembers

// directories is a machine's part in that.
type directories struct {
	missing   []uint64
	back      map[uint64]bool // true if it was given up
	giveUpAt  time.Duration
	giveUps   uint64
	rejoining bool                     // it has had an incomplete partition since nothing was last away
	backAfter uint64                   // the Seq of the last request before a directory came back
	lostSome  bool                     // one was given up since nothing was last away
	recorded  []uint64                 // as last given in Output
	unreached []uint64                 // as of then
	hearsay   map[uint64]time.Duration // that others have lost touch with, and until when each is recorded
	spent     bool                     // this member has left, and its directory has nothing that the others lack
}

func (m *Machine) expect(id uint64) {
	if _, back := m.back[id]; id == 0 || back || len(m.missing) >= MaxDirectories || slices.Contains(m.missing, id) {
		return
	}
	if len(m.missing) == 0 {
		m.giveUpAt = m.now + store.AwayFor
	}
	m.missing = append(m.missing, id)
	m.tellAll()
}

func (m *Machine) noteBack(id uint64, givenUp bool) {
	if i := slices.Index(m.missing, id); i >= 0 {
		m.missing, m.lostSome = slices.Delete(m.missing, i, i+1), m.lostSome || givenUp
		m.tellAll()
		if m.rejoining = m.rejoining || m.hasIncomplete(); m.rejoining && !givenUp {
			m.backAfter = m.seq
			m.setApart(true)
		}
	} else if givenUp {
		return
	}
	if len(m.back) >= MaxDirectories {
		clear(m.back) // those that are here say so again
	}
	m.back[id] = givenUp
}

func (m *Machine) tellAll() {
	m.out.RosterChanged = true
	for _, peer := range m.peers {
		peer.ping = peer.ping || peer.answers()
	}
}

func (m *Machine) hearDirectories(p *peer, d *Directories) {
	m.out.RosterChanged = m.out.RosterChanged || p.directory != d.Own
	p.directory, p.missing = d.Own, d.Missing
	m.noteGiveUps(d.GiveUps)
	if d.Own != 0 && !slices.Contains(d.Missing, d.Own) {
		m.noteBack(d.Own, false)
	}
	for _, id := range d.Back {
		m.noteBack(id, false)
	}
	for _, id := range d.GivenUp {
		m.noteBack(id, true)
	}
	for _, id := range d.Missing {
		m.expect(id)
	}
	m.hearUnreached(d)
	m.reviewAway()
}

func (m *Machine) hearUnreached(d *Directories) {
	delete(m.hearsay, d.Own)
	for _, id := range d.Unreached {
		_, known := m.hearsay[id]
		if !known && len(m.hearsay) < MaxDirectories && !slices.ContainsFunc(m.peers, func(p *peer) bool { return p.directory == id }) {
			m.hearsay[id], m.out.RosterChanged = m.now+MissedFor, true
		}
	}
}

func (m *Machine) tellDirectories(p *peer) Directories {
	d := Directories{Own: m.cfg.Directory, Missing: slices.Clone(m.missing), GiveUps: m.giveUps, Unreached: m.unreached}
	if m.spent {
		d.Own = 0
	}
	for _, id := range p.missing {
		if givenUp, back := m.back[id]; givenUp {
			d.GivenUp = append(d.GivenUp, id)
		} else if back {
			d.Back = append(d.Back, id)
		}
	}
	return d
}

// knowsBetter reports whether a peer waits for a directory that we know to be back.
func (m *Machine) knowsBetter(p *peer) bool {
	return slices.ContainsFunc(p.missing, func(id uint64) bool { _, back := m.back[id]; return back })
}

func (m *Machine) isAbsent(id uint64) bool {
	return id != m.cfg.Directory && !slices.ContainsFunc(m.peers, func(p *peer) bool { return p.directory == id && p.state != suspect })
}

func (m *Machine) noteGiveUps(n uint64) {
	if n > m.giveUps {
		m.giveUps = n
		m.setApart(false)
		m.cfg.Data.GiveUpLost()
	}
}

// GiveUp stops waiting for lost partitions and for the directories that no member has, here and then on every member.
func (m *Machine) GiveUp(now time.Duration) {
	m.advance(now)
	m.noteGiveUps(m.giveUps + 1)
	m.tellAll()
	for _, id := range slices.Clone(m.missing) {
		if m.isAbsent(id) {
			m.noteBack(id, true)
		}
	}
	m.reviewAway()
}

func (m *Machine) reviewAway() {
	for id, until := range m.hearsay {
		if m.now >= until {
			delete(m.hearsay, id)
			m.out.RosterChanged = true
		}
	}
	if m.now >= m.giveUpAt {
		for len(m.missing) > 0 {
			m.noteBack(m.missing[0], true)
		}
		m.setApart(false)
	}
	absent := slices.ContainsFunc(m.missing, m.isAbsent)
	// Members that started apart each lead everything, and have restored nothing to each other until
	// they have met and handed off.
	if own := m.cfg.Directory; slices.Contains(m.missing, own) && !m.cfg.Data.Restoring() && (m.self.leaving || !absent && m.atRest()) {
		m.noteBack(own, false)
	}
	if spent := m.self.leaving && m.cfg.Directory != 0 && !slices.Contains(m.missing, m.cfg.Directory) && m.emptyHanded(); spent != m.spent {
		m.spent = spent
		m.tellAll()
	}
	unreached := slices.ContainsFunc(m.unreached, m.isAbsent)
	for id := range m.hearsay {
		unreached = unreached || m.isAbsent(id)
	}
	m.cfg.Data.SetUnreached(unreached)
	away := store.NothingAway
	if absent {
		away = store.SomeAway
	} else if len(m.missing) > 0 {
		away = store.Returning
	}
	for _, peer := range m.peers {
		away = max(away, m.awayWith(peer))
	}
	m.lost += int64(m.cfg.Data.SetAway(away, m.lostSome))
	if away == store.NothingAway {
		m.lostSome, m.rejoining = false, false
	}
}

func (m *Machine) atRest() bool {
	return m.ready && m.untried == 0 && !slices.ContainsFunc(m.peers, func(p *peer) bool { return p.answers() && m.standsIn(p) })
}

// Away gives the number of directories that are waited for, and that no member has.
func (m *Machine) Away() (n int) {
	for _, id := range m.missing {
		if m.isAbsent(id) {
			n++
		}
	}
	for _, peer := range m.peers {
		if m.awayWith(peer) == store.SomeAway && !slices.Contains(m.missing, peer.directory) {
			n++
		}
	}
	return n
}

// OtherDirectories lists those that a start from this member's would have to wait for. One whose member
// says that it has handed everything off is left out. Once this member leaves, it cannot tell that, and only adds.
func (m *Machine) OtherDirectories() []uint64 {
	ids := slices.AppendSeq(slices.Clone(m.missing), maps.Keys(m.hearsay))
	if m.self.leaving {
		ids = append(ids, m.recorded...)
	}
	m.unreached = nil
	for _, s := range m.Roster()[1:] {
		if ids = append(ids, s.Directory); s.Suspect && s.Directory != 0 && !m.back[s.Directory] && m.isAbsent(s.Directory) {
			m.unreached = append(m.unreached, s.Directory)
		}
	}
	slices.Sort(ids)
	m.recorded = slices.DeleteFunc(slices.Compact(ids), func(id uint64) bool {
		return id == 0 || id == m.cfg.Directory || m.back[id]
	})
	return m.recorded
}
