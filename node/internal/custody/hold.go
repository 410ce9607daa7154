package custody

import "slices"

func (m *Machine) holds(p int) bool { return m.parts[p].holder == m.self }

func (m *Machine) setHolder(p int, holder *peer) {
	m.parts[p].holder = holder
	m.directory.holder[p].Store(nameOf(holder))
}

// review queues what a held partition needs: a gift, or a new backup.
func (m *Machine) review(p int) {
	pt := &m.parts[p]
	giving := pt.owner != m.self
	if giving && !m.meetingCrowd() {
		pt.owner.toGive.add(p)
	}
	// While a partition waits to be given, the backup that it has will do.
	if giving && pt.chosen && pt.backup != nil && pt.backup.usable() {
		return
	}
	backup := m.backupFor(p)
	if pt.chosen && backup == pt.backup {
		return
	}
	// A member that is outnumbered must not pass its changes for safe because it is alone.
	pt.backup, pt.chosen = backup, backup != nil || !m.outnumbered()
	switch {
	case backup != nil:
		m.cfg.Data.Follow(p, backup.Name)
	case pt.chosen:
		m.cfg.Data.Follow(p, "")
	}
}

// held notes that Data has begun deciding in a partition.
func (m *Machine) held(p int) {
	m.stopPoll(p)
	pt := &m.parts[p]
	pt.keeps, pt.orphaned, pt.backup, pt.chosen = true, false, nil, false
	m.setHolder(p, m.self)
	if !m.outdated {
		m.review(p)
	}
}

// addGifts stops deciding only now that the state can leave at once. We keep it
// until a poll, the first of which goes along, finds it covered.
func (m *Machine) addGifts(req *Request, to *peer) {
	total := 0
	for p := range to.toGive.drain() {
		if !m.holds(p) || m.parts[p].owner != to {
			continue
		}
		m.setHolder(p, to)
		version, size := m.cfg.Data.GiveUp(p, to.Name)
		req.Gifts = append(req.Gifts, Gift{Partition: p, Version: version})
		m.startPoll(p)
		m.auditSoon()
		if total += size; len(req.Gifts) == maxGifts || total >= giftBytes {
			return
		}
	}
}

// accept takes a gift even while leaving: the giver has stopped deciding.
func (m *Machine) accept(from *peer, gift Gift) bool {
	merged, ok := m.cfg.Data.Accept(from.Name, gift)
	if merged {
		m.merges++
	}
	if ok {
		m.held(gift.Partition)
	}
	return ok
}

func (m *Machine) giftsAnswered(gifts []Gift, returned []int) {
	for _, gift := range gifts {
		switch p := gift.Partition; {
		case !slices.Contains(returned, p):
			m.cfg.Data.Given(p, gift.Version)
			m.handOvers++
		case m.cfg.Data.TakeBack(p, gift.Version, false):
			m.held(p) // and so it is given again, whole
		}
	}
}

// takeBack holds again what a silent peer may never have received.
func (m *Machine) takeBack(gift Gift) {
	if m.outdated = true; m.cfg.Data.TakeBack(gift.Partition, gift.Version, true) {
		m.held(gift.Partition)
		m.takeovers++
	}
}
