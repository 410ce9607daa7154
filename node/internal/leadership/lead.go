package leadership

import "slices"

func (m *Machine) leads(p int) bool { return m.parts[p].primary == m.self }

func (m *Machine) setPrimary(p int, primary *peer) {
	m.parts[p].primary = primary
	m.directory.primary[p].Store(nameOf(primary))
}

// review queues what a led partition needs: a hand-off, or a new backup.
func (m *Machine) review(p int) {
	pt := &m.parts[p]
	giving := pt.preferred != m.self
	if giving && !m.inJoinStorm() {
		pt.preferred.toHandOff.add(p)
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

// lead notes that Data has begun deciding in a partition.
func (m *Machine) lead(p int) {
	m.stopPoll(p)
	pt := &m.parts[p]
	pt.keeps, pt.orphaned, pt.backup, pt.chosen = true, false, nil, false
	m.setPrimary(p, m.self)
	if !m.outdated {
		m.review(p)
	}
}

// addHandOffs stops deciding only now that the state can leave at once. We keep it
// until a poll, the first of which goes along, finds it covered.
func (m *Machine) addHandOffs(req *Request, to *peer) {
	total := 0
	for p := range to.toHandOff.drain() {
		if !m.leads(p) || m.parts[p].preferred != to {
			continue
		}
		m.setPrimary(p, to)
		version, size := m.cfg.Data.BeginHandOff(p, to.Name)
		req.HandOffs = append(req.HandOffs, HandOff{Partition: p, Version: version})
		m.startPoll(p)
		m.auditSoon()
		if total += size; len(req.HandOffs) == maxHandOffs || total >= handOffBytes {
			return
		}
	}
}

// accept takes a hand-off even while leaving: the sender has stopped deciding.
func (m *Machine) accept(from *peer, handOff HandOff) bool {
	merged, ok := m.cfg.Data.Accept(from.Name, handOff)
	if merged {
		m.merges++
	}
	if ok {
		m.lead(handOff.Partition)
	}
	return ok
}

func (m *Machine) handOffsAnswered(handOffs []HandOff, returned []int) {
	for _, handOff := range handOffs {
		switch p := handOff.Partition; {
		case !slices.Contains(returned, p):
			m.cfg.Data.HandedOff(p, handOff.Version)
			m.handOvers++
		case m.cfg.Data.TakeBack(p, handOff.Version, false):
			m.lead(p) // and so it is given again, whole
		}
	}
}

// takeBack holds again what a suspect peer may never have received.
func (m *Machine) takeBack(handOff HandOff) {
	if m.outdated = true; m.cfg.Data.TakeBack(handOff.Partition, handOff.Version, true) {
		m.lead(handOff.Partition)
		m.takeovers++
	}
}
