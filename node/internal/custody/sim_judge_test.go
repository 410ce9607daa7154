package custody_test

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/node/internal/route"
	"github.com/ringfence/ringfence/ring"
)

// promise is what users are told to expect through a scenario's faults.
type promise int

const (
	exact         promise = iota // one holder, as if one process; a kill loses no change older than BackupLag
	greaterStands                // holders may double, and then the greater usage and every lock stand
	addsUp                       // Durable usage is all recorded, and the rest converges
	converges                    // anything may be lost, but nothing is doubled, and order returns
)

// usualLag bounds BackupLag while nothing is paused.
const usualLag = 100 * time.Millisecond

type judge struct {
	promise    promise
	soundLinks bool // no member that runs may be passed over
	patient    bool // nor may one that is starved
	served     bool // every call must find a holder
	calling    bool
	resting    bool // no call begins for now
	forgetsIDs bool // a holder and its backup may both go, and a call that is sent again may then count again
	still      bool // nothing moves but the partitions of a member just killed
	keys       []key
	holders    [partitions]*member
	orphaned   [partitions]bool          // held by the member last killed
	safeUntil  [partitions]time.Duration // of a killed holder's changes; 0 once it has another
	handOvers  int64                     // by members that are gone
}

// standing is what a caller could learn of a key.
type standing struct {
	used     int64
	locked   bool
	offences int
}

type account struct {
	history        []change // under the exact promise
	grants         []*grant
	slots          map[uint64]int64 // held
	resets, losses int
	charged        int64    // in all, anywhere
	peak           standing // the most that any holder has had

	// Of a Durable key: what its callers were told was admitted, and what they cannot know.
	admitted, unanswered int64
}

type change struct {
	at time.Duration
	standing
}

func (a *account) latest() standing {
	if len(a.history) == 0 {
		return standing{}
	}
	return a.history[len(a.history)-1].standing
}

func observe(m *member, k *key) standing {
	c := store.Call{Op: store.OpStatus}
	c.Address(k.policy, k.text)
	if _, err := m.store.Try(&c, m.store.Now(true)); err != nil {
		return standing{}
	}
	st := c.Detail.Status
	return standing{st.Usage[0].Used, st.LockedFor > 0, st.Offences}
}

// checkHolders runs after every step.
func (w *world) checkHolders() {
	if w.promise != exact {
		return
	}
	for p := range partitions {
		var holder *member
		for _, m := range w.members {
			if m.machine.Directory().Holds(p) {
				if holder != nil {
					w.failf("partition %d has two holders, %s and %s", p, holder.Name, m.Name)
				}
				holder = m
			}
		}
		if holder != nil && holder != w.holders[p] {
			for i := range keysPerPartition {
				w.checkInherited(&w.keys[keysPerPartition*p+i], holder)
			}
			w.safeUntil[p] = 0
		}
		w.holders[p] = holder
	}
}

// checkInherited has a new holder know all that the last did, or after a kill, all that
// it did at some time within its BackupLag.
func (w *world) checkInherited(k *key, holder *member) {
	got, safeUntil := observe(holder, k), w.safeUntil[k.partition]
	if safeUntil > 0 {
		k.losses++
	}
	for got != k.latest() {
		if last := len(k.history) - 1; last < 0 || safeUntil == 0 || k.history[last].at < safeUntil {
			w.failf("%s took key %s over as %+v, but it stood at %+v", holder.Name, k.text, got, k.latest())
			return
		}
		k.history = k.history[:len(k.history)-1]
	}
}

func (w *world) noteKill(m *member) {
	lag := m.store.BackupLag()
	if w.promise == exact && lag > usualLag && !slices.ContainsFunc(w.members, func(m *member) bool { return m.everPaused }) {
		w.failf("the backups of %s lag by %v", m.Name, lag)
	}
	for p := range partitions {
		if w.orphaned[p] = m.machine.Directory().Holds(p); w.orphaned[p] {
			w.safeUntil[p] = w.now - lag
		}
	}
}

func (w *world) checkVersions(m *member) {
	for p, before := range m.versions {
		if m.versions[p] = m.store.Standing(p).Version; m.versions[p] < before {
			w.failf("the version of partition %d at %s fell from %d to %d", p, m.Name, before, m.versions[p])
		}
	}
}

// checkDecided sees what a member's store made of a call.
func (w *world) checkDecided(m *member, p int, err error) {
	heard := 0
	if w.minMembers > 0 {
		heard = len(m.answering())
	}
	if errors.Is(err, store.ErrDisk) && m.dir != nil {
		err = nil
	}
	if may := m.machine.Directory().Holds(p) && heard >= w.minMembers; may != (err == nil) || !may && !errors.Is(err, store.ErrNotHeld) {
		w.failf("%s, which hears from %d, holds partition %d: %v; but its store said %v", m.Name, heard, p, may, err)
	}
}

func (m *member) answering() []custody.Standing {
	return slices.DeleteFunc(m.machine.Roster(), func(s custody.Standing) bool { return s.Silent })
}

// checkCall sees each call as its holder runs it.
func (w *world) checkCall(c *call, v *rule.Verdict, before, after standing) {
	k := c.key
	if c.ran && k.policy.Durable && w.forgetsIDs {
		k.unanswered += c.Ask.Cost
	}
	c.ran = true
	want, sure := k.expect(c, v, before.used)
	k.peak = standing{max(k.peak.used, after.used), k.peak.locked || after.locked, max(k.peak.offences, after.offences)}
	if w.promise != exact {
		if after.used > k.charged {
			w.failf("key %s has used %d, but only %d was ever charged", k.text, after.used, k.charged)
		}
		return
	}
	if before != k.latest() {
		w.failf("key %s went from %+v to %+v with no call", k.text, k.latest(), before)
	}
	if sure && after.used != want {
		w.failf("op %d took key %s (%v) from %d used to %d, not %d", c.Op, k.text, k.policy.Limits[0], before.used, after.used, want)
	}
	k.history = append(k.history, change{w.now, after})
}

// expect books a call, and gives the usage that it must leave, if that is certain.
func (k *key) expect(c *call, v *rule.Verdict, used int64) (want int64, sure bool) {
	switch c.Op {
	case store.OpAllow:
		if v.Reason != rule.OK {
			break
		}
		if _, again := k.slots[c.Ask.Slot]; again && k.policy.HasSlots {
			return used, k.losses == 0
		}
		k.slots[c.Ask.Slot] = c.Ask.Cost
		k.charged += c.Ask.Cost
		k.grants = append(k.grants, &grant{v.Receipt, k.resets, k.losses})
		return used + c.Ask.Cost, true
	case store.OpRelease:
		freed := k.slots[c.Receipt.Slot]
		delete(k.slots, c.Receipt.Slot)
		return used - freed, c.grant.losses == k.losses
	case store.OpSettle:
		if overrun := c.Ask.Cost - c.Receipt.Cost; overrun > 0 || c.grant.resets == k.resets {
			return used + overrun, c.grant.losses == k.losses
		}
		return used, c.grant.losses == k.losses
	case store.OpReset:
		k.resets++
		clear(k.slots)
		return 0, true
	}
	return used, true
}

// checkEnded sees what a caller is told.
func (w *world) checkEnded(c *call, err error) {
	k, took := c.key, w.now-c.began
	if c.prompt && w.still && !w.orphaned[k.partition] && took > 4*w.maxDelay {
		w.failf("a call for partition %d, whose holder lives, took %v", k.partition, took)
	}
	inDoubt := errors.Is(err, store.ErrInDoubt)
	if k.policy.Durable && !inDoubt {
		if k.unanswered -= c.Ask.Cost; err == nil {
			k.admitted += c.Ask.Cost
		}
	}
	if gaveUp := err != nil && (!inDoubt || took >= patience-route.Pause); gaveUp && (w.promise == exact || w.served) {
		w.failf("a call through %s found no holder of partition %d: %v", c.via.Name, k.partition, err)
	}
}

func (w *world) checkPassedOver(m, on *member) {
	if on != nil && (w.soundLinks && !on.everPaused || w.patient) {
		w.failf("%s passed over %s, which has answered as well as could be", m.Name, on.Name)
	}
}

// settled reports whether every partition is placed, and has all that disks and fallbacks owed it.
func (w *world) settled() bool { return w.placed() && !slices.ContainsFunc(w.members, (*member).owes) }

// placed reports whether every partition is at its owner, with one copy, and all agree who is there.
func (w *world) placed() bool {
	var r ring.Ring
	copies := 0
	for _, m := range w.members {
		st := m.machine.Stats()
		if m.leaving || st.Unsettled > 0 || len(m.answering()) != len(w.members) {
			return false
		}
		r, copies = append(r, m.point), copies+st.BackedUp
	}
	for p := range partitions {
		for _, m := range w.members {
			if m.machine.Directory().Holds(p) != (r.Owner(p) == m.point) {
				return false
			}
		}
	}
	return copies == partitions*min(len(w.members)-1, 1)
}

// checkOutcome ends a run, after the calls have stopped and the cluster has settled.
func (w *world) checkOutcome() {
	var r ring.Ring
	for _, m := range w.members {
		r = append(r, m.point)
		w.handOvers += m.machine.Stats().HandOvers
	}
	if most := int64(partitions * w.changes); w.promise == exact && w.handOvers > most {
		w.failf("partitions bounced: %d hand-overs for %d changes of membership", w.handOvers, w.changes)
	}
	for i := range w.keys {
		k := &w.keys[i]
		owner := w.find(r.Owner(k.partition).Name())
		got := observe(owner, k)
		w.checkFinal(k, got)
		if backup := w.backupOf(owner, k.partition); backup != nil {
			backup.store.TakeOver(k.partition, backup.store.Standing(k.partition).Version) // only to read it
			if copied := observe(backup, k); copied != got {
				w.failf("key %s is %+v at its holder, but %+v at its backup", k.text, got, copied)
			}
		}
	}
}

func (w *world) backupOf(holder *member, p int) *member {
	var all, elsewhere ring.Ring
	for _, m := range w.members {
		if all = append(all, m.point); m.zone != holder.zone {
			elsewhere = append(elsewhere, m.point)
		}
	}
	if point := cmp.Or(elsewhere.Owner(p), all.Backup(p, holder.point)); point != nil {
		return w.find(point.Name())
	}
	return nil
}

func (w *world) checkFinal(k *key, got standing) {
	switch {
	case k.policy.Durable && (got.used > k.admitted+k.unanswered || got.used < k.admitted && w.promise != converges):
		w.failf("key %s has recorded %d, but %d was admitted and %d unanswered", k.text, got.used, k.admitted, k.unanswered)
	case w.promise == exact:
		if got != k.latest() {
			w.failf("key %s ended as %+v, not %+v", k.text, got, k.latest())
		}
	case got.used > k.charged:
		w.failf("key %s ended with %d used, but only %d was ever charged", k.text, got.used, k.charged)
	case w.promise != greaterStands:
	case got.used < k.peak.used || got.locked != k.peak.locked || got.offences < k.peak.offences:
		w.failf("key %s ended as %+v, below the %+v that a holder had", k.text, got, k.peak)
	case k.policy.HasSlots && got.used != k.charged:
		w.failf("key %s ended with %d slots held, of the %d granted", k.text, got.used, k.charged)
	}
}
