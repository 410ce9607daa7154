package store

import (
	"math"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

const (
	// IDLife is how long an id is kept, and BriefLife one that need only outlast its call.
	IDLife    = 10 * time.Minute
	BriefLife = 30 * time.Second

	// A store takes idsPerKey ids for each of MaxKeys, and at least minIDs, in the partitions that it
	// leads. Corrections and changes by hand may go a quarter beyond that.
	idsPerKey = 6
	minIDs    = 100_000
	// idBytes is what an id may come to on average, with its copy and its earlier versions.
	idBytes = 256
)

// charge is the record that a call works on.
type charge struct {
	*state.Charge // nil if it has none
	id            state.ID
	lasts         time.Duration // from now
	changed       bool
	settles       state.Settled // that is to be merged in, if it has a bit
}

// outlastSlots keeps a record that says which of two slots is the one to release.
func (ch *charge) outlastSlots(s *state.State) {
	for i := range s.Counters {
		if l := s.Counters[i].Limit; l.Kind == spec.Concurrent {
			ch.lasts = max(ch.lasts, l.Per)
		}
	}
}

// hasOtherSlots reports whether the record has slots besides those of an admission's own receipt.
func (ch *charge) hasOtherSlots(a *state.Admission) bool {
	return slices.ContainsFunc(ch.Parts, func(p state.Part) bool { return p.Slots && (p.Stamp != a.Stamp || p.Writer != a.Writer) })
}

// idsUsed is how many quarters of its bound the store's ids take.
func (s *Store) idsUsed(pt *part) int64 {
	most := max(int64(s.cfg.MaxKeys)*idsPerKey, minIDs)
	if pt.ids.bytes > maxPartitionIDBytes {
		return math.MaxInt64
	}
	return max(4*s.ledIDs.Load()/most, 4*(s.idBytes.Load()/idBytes)/most)
}

// find reads the record of an id into the shard's own, and reports whether there is one.
func (sh *shard) find(pt *part, id state.ID, ch *charge, now state.Now) bool {
	*ch = charge{Charge: &sh.ours, id: id}
	body, ends := pt.ids.get(sh.store.seed, id)
	if ends <= now.Mono || ch.Read(body) != nil {
		ch.Clear()
		return false
	}
	ch.lasts = ends - now.Mono
	return true
}

// open finds the record of a call's id, or begins one, and reports false if there is no room for that.
func (sh *shard) open(pt *part, c *Call, ch *charge, now state.Now) bool {
	if sh.find(pt, c.More.ID, ch, now) && now.Wall-ch.Opened < int64(IDLife) {
		return true
	}
	// A record that a Settle has kept past the life of its id gives way.
	if ch.Clear(); c.More.Brief {
		ch.lasts = BriefLife
	} else {
		ch.lasts = IDLife
	}
	used := sh.store.idsUsed(pt)
	return used < 4 || used == 4 && (c.More.Brief || c.Ask.Cost+c.More.Amount == 0)
}

// findAdmission finds an admission's record: under its id while that is still its own, and otherwise
// under its receipt. If there is none, ch is left as the one to begin.
func (sh *shard) findAdmission(pt *part, c *Call, ch *charge, now state.Now) (found bool) {
	a, idFree := &c.More.Admission, false
	if a.ID != (state.ID{}) {
		found := sh.find(pt, a.ID, ch, now)
		if found && sameLife(ch.Opened, a.Opened) {
			return true
		}
		idFree = !found && sameLife(now.Wall, a.Opened)
	}
	var share uint64 // those who spend one lease each have a charge of their own
	if a.ID == (state.ID{}) {
		share = a.Attempt
	}
	if found = sh.find(pt, c.idOf(mix(a.Writer, a.Number)^share, uint64(a.Stamp)/state.StampStep), ch, now); !found && idFree {
		ch.id = a.ID
	}
	return found
}

func sameLife(a, b int64) bool { return time.Duration(a-b).Abs() < IDLife }

// correct settles, renews, releases or gives back an admission, and reports whether it changed anything.
func (sh *shard) correct(pt *part, c *Call, s *state.State, ch *charge, now state.Now) (bool, error) {
	m, a := c.More, &c.More.Admission
	// A Settle that was held up on its way, and has been repeated since, must not undo a later one.
	if c.Op == OpSettle && c.HasID() && sh.find(pt, m.ID, ch, now) {
		return false, nil
	}
	found, used := sh.findAdmission(pt, c, ch, now), sh.store.idsUsed(pt)
	leased, age := a.ID == state.ID{} && a.Attempt != 0, time.Duration(now.Wall-a.Wall)
	settled := !found && (age >= IDLife || !leased) && pt.settled.mayHave(&a.Receipt, age >= BriefLife)
	switch {
	case c.Op == OpRenew && !rule.Renew(s, c.Policy, ch.Charge, a, now):
		return false, ErrExpired
	case c.Op == OpRenew && !ch.hasOtherSlots(a) && (found || a.ID != ch.id || settled || used > 4):
		return true, nil
	case c.Op == OpRelease && (a.ID != ch.id && !found || settled || !found && used > 4):
		rule.FreeSlots(s, c.Policy, &a.Receipt, now)
		return true, nil
	case settled:
		return false, ErrExpired
	case c.Op == OpSettle && !found && m.Amount == a.Cost && (now.Alone || used > 4):
		return false, nil
	case !found && used > 4:
		return false, sh.store.refuse()
	}
	ch.lasts, ch.changed = max(ch.lasts, BriefLife), true
	switch c.Op {
	case OpRelease:
		rule.Release(s, c.Policy, ch.Charge, a, now)
	case OpRenew: // a repeat of the id must find these slots, and those that it has besides must go
		rule.Adopt(ch.Charge, a)
		rule.Repair(s, c.Policy, ch.Charge, now)
	case OpGiveBack:
		rule.Withdraw(s, c.Policy, ch.Charge, a, m.AllTries, now)
	default:
		latest := rule.SettledAt(ch.Charge, a)
		if err := m.follows(latest, now); err != nil || m.Dating == AsIssued && state.Stamp(m.Issued) <= latest {
			ch.changed = false
			return false, err
		}
		if err := rule.Settle(s, c.Policy, ch.Charge, a, m.Amount, min(m.Issued, now.Wall), now); err != nil {
			return false, err
		}
		// As ids grow scarce, a repeat of a Settle gets ErrExpired sooner, and room is left for them.
		ch.settles = state.Settled{Writer: a.Writer, Block: a.Number / 64, Bits: 1 << (a.Number % 64), Wall: a.Wall}
		if used < 2 || leased {
			ch.lasts = max(ch.lasts, IDLife)
		}
		if c.Repeated && c.HasID() {
			sh.other.Clear()
			rule.Note(&sh.other, now)
			sh.keepCharge(pt, &charge{Charge: &sh.other, id: m.ID, lasts: BriefLife, changed: true}, now)
		}
	}
	if slices.ContainsFunc(ch.Parts[min(1, len(ch.Parts)):], func(p state.Part) bool { return p.Slots }) {
		ch.outlastSlots(s)
	}
	return true, nil
}

// keepCharge stores a record if it has changed, and notes that for the readers.
func (sh *shard) keepCharge(pt *part, ch *charge, now state.Now) {
	if !ch.changed {
		return
	}
	sh.body = ch.Append(sh.body[:0])
	if sh.putCharge(pt, ch.id, ch.lasts, sh.body, now); ch.settles.Bits != 0 {
		sh.putSettled(pt, ch.settles, now)
	}
}

func (sh *shard) putCharge(pt *part, id state.ID, lasts time.Duration, body []byte, now state.Now) {
	sh.countIDs(pt, func() { pt.ids.put(sh.store.seed, id, now.After(lasts), body) })
	if pt.sharing != nil {
		sh.record = state.AppendCharge(sh.record[:0], id, lasts, body)
		sh.noteRecord(pt, sh.record, now)
	}
}

// countIDs keeps the store's totals through a change to a partition's ids or its role.
func (sh *shard) countIDs(pt *part, change func()) {
	led := func() int {
		if pt.leads {
			return pt.ids.count
		}
		return 0
	}
	count, size := led(), pt.ids.bytes
	if change(); led() != count {
		sh.store.ledIDs.Add(int64(led() - count))
	}
	if pt.ids.bytes != size {
		sh.store.idBytes.Add(int64(pt.ids.bytes - size))
	}
}
