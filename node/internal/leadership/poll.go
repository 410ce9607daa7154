package leadership

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/store"
)

// poll is a search for a partition's primary. It asks the last known primary and the preferred primary
// first, which is nearly always enough, and only then everybody.
type poll struct {
	active   bool
	everyone bool
	waiting  int   // peers that have it in toAsk or asked
	best     *peer // of those that answered, the one with the highest version
	version  uint64
	began    uint64 // our own version when the poll began; a copy that arrives since voids it
}

// Wanted says that a caller came for a partition that is not led here.
func (m *Machine) Wanted(now time.Duration, p int) {
	m.advance(now)
	if !m.leads(p) {
		m.neededUntil = now + m.cfg.Contact
		m.look(p)
	}
}

// look polls for a partition as soon as may be.
func (m *Machine) look(p int) {
	if pt := &m.parts[p]; !m.leads(p) {
		m.pollAt(p, min(pt.pollDue, m.now))
		m.pollIfDue(p)
	}
}

// Copied says that a member has made this one the backup of some partitions.
func (m *Machine) Copied(now time.Duration, from string, partitions []int) {
	m.advance(now)
	for _, p := range partitions {
		if pt := &m.parts[p]; !m.leads(p) {
			pt.keeps, pt.orphaned = true, false
			m.endPoll(p, m.byName[from], m.byName[from].answers())
		}
	}
}

func (m *Machine) pollAt(p int, due time.Duration) {
	m.parts[p].pollDue, m.nextPoll = due, min(m.nextPoll, due)
}

func (m *Machine) pollIfDue(p int) {
	if pt := &m.parts[p]; m.now >= pt.pollDue && m.now >= pt.pollOpenAt && m.ready && !pt.poll.active {
		m.startPoll(p)
	}
}

func (m *Machine) startPoll(p int) {
	pt := &m.parts[p]
	pt.poll = poll{active: true, began: m.cfg.Data.Standing(p).Version}
	if pt.primary != nil && pt.primary.state != suspect {
		m.ask(pt.primary, p)
	}
	// The next preferred primary may have gone with the last, if a zone has.
	if doubtful := pt.orphaned && pt.preferred.zone != m.self.zone; pt.preferred != m.self && pt.preferred.answers() && !doubtful {
		m.ask(pt.preferred, p)
	}
	m.continuePoll(p)
}

func (m *Machine) ask(peer *peer, p int) {
	if !peer.toAsk.has(p) && !peer.asked.has(p) {
		peer.toAsk.add(p)
		m.parts[p].poll.waiting++
	}
}

// continuePoll moves on once nobody is left to wait for.
func (m *Machine) continuePoll(p int) {
	pt := &m.parts[p]
	if pt.poll.waiting == 0 && !pt.poll.everyone {
		pt.poll.everyone, pt.poll.best, pt.poll.version = true, m.self, pt.poll.began
		for _, peer := range m.peers {
			if peer.state != suspect {
				m.ask(peer, p)
			}
		}
	}
	if pt.poll.waiting > 0 {
		return
	}
	if winner := pt.poll.best; winner != m.self {
		if winner.state != suspect {
			winner.toNudge.add(p)
		}
		m.endPoll(p, winner, false)
		return
	}
	from := m.originOf(pt)
	if !m.ready || m.outnumbered() || !m.cfg.Data.TakeOver(p, pt.poll.began, from) {
		m.endPoll(p, pt.primary, false)
		return
	}
	if pt.poll.began > 0 {
		m.takeovers++
	}
	if from == store.FromNothing {
		m.lost++
	}
	m.lead(p)
}

// originOf says what a partition that is about to be taken over starts from.
func (m *Machine) originOf(pt *part) store.Origin {
	switch {
	case pt.keeps:
	case pt.poll.began > 0 || pt.orphaned || pt.preferred.state == suspect ||
		slices.ContainsFunc(m.peers, m.mayHaveState):
		return store.FromNothing
	case len(m.missing) > 0:
		return store.FromDisks
	}
	return store.FromCopy
}

// mayHaveState reports whether a peer is out of reach, and may have what no other has. One that never
// answered the founders of a cluster has nothing.
func (m *Machine) mayHaveState(p *peer) bool {
	return p.state == suspect && !p.leaving && (p.answered || m.latecomer)
}

// endPoll notes who leads for sure, or is about to, and when to ask again.
func (m *Machine) endPoll(p int, primary *peer, sure bool) {
	m.stopPoll(p)
	m.setPrimary(p, primary)
	pt := &m.parts[p]
	pt.pollOpenAt = m.now + pollGap
	switch {
	case pt.keeps && m.self.leaving:
		m.pollAt(p, m.now)
	case pt.keeps && !sure || m.owns(p):
		m.pollAt(p, m.now+repollInterval)
	default:
		m.pollAt(p, never)
	}
}

// stopPoll disregards the answers still to come: they may predate what we know now.
func (m *Machine) stopPoll(p int) {
	pt := &m.parts[p]
	if pt.poll.waiting > 0 {
		for _, peer := range m.peers {
			peer.toAsk.remove(p)
			peer.asked.remove(p)
		}
	}
	pt.poll = poll{}
}

// includeInPolls has the polls under way wait for a peer that is new, or is back.
func (m *Machine) includeInPolls(peer *peer) {
	for p := range m.parts {
		if m.parts[p].poll.everyone {
			m.ask(peer, p)
		}
	}
}

func (m *Machine) excuseFromPolls(peer *peer) {
	m.stopAwaiting(&peer.toAsk)
	m.stopAwaiting(&peer.asked)
}

func (m *Machine) stopAwaiting(polls *set) {
	for p := range polls.drain() {
		m.parts[p].poll.waiting--
		m.continuePoll(p)
	}
}

func (m *Machine) addPolls(req *Request, to *peer) {
	for p := range to.toNudge.drain() {
		req.Nudges = append(req.Nudges, p)
	}
	for p := range to.toAsk.drain() {
		to.asked.add(p)
		req.Polls = append(req.Polls, p)
	}
}

func (m *Machine) report(p int, asker *peer) Report {
	pt, data := &m.parts[p], m.cfg.Data.Standing(p)
	return Report{
		Partition: p, Version: data.Version, Writer: data.Writer, Leading: m.leads(p), Orphaned: pt.orphaned,
		// A primary with no backup may only have lost its way to the asker.
		Covered: data.Backed && data.Stored && pt.backup != asker && (pt.backup != nil || asker.leaving),
	}
}

// pingPrimary is for a copy whose primary another member cannot find. If a whole zone is gone, that
// member's poll takes two timeouts, and ours must not start only then.
func (m *Machine) pingPrimary(p int) {
	if pt := &m.parts[p]; pt.keeps && pt.primary != nil && pt.primary.zone != m.self.zone {
		m.Expect(m.now, pt.primary.Name, m.cfg.Tick)
	}
}

func (m *Machine) pollsAnswered(peer *peer, reports []Report) {
	for _, r := range reports {
		p, pt := r.Partition, &m.parts[r.Partition]
		if !peer.asked.remove(p) {
			continue
		}
		pt.poll.waiting--
		if r.Leading {
			if pt.orphaned = false; r.Covered && pt.keeps && m.cfg.Data.Drop(p, pt.poll.began, r.Writer) {
				pt.keeps = false
			}
			m.endPoll(p, peer, true)
			continue
		}
		pt.orphaned = pt.orphaned || r.Orphaned
		if best := pt.poll.best; pt.poll.everyone &&
			(r.Version > pt.poll.version || r.Version == pt.poll.version && peer.point.Before(best.point, p)) {
			pt.poll.best, pt.poll.version = peer, r.Version
		}
		m.continuePoll(p)
	}
	m.stopAwaiting(&peer.asked) // a report left out must not hold a poll up for ever
}
