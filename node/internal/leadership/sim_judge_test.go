package leadership_test

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/route"
	"github.com/ringfence/ringfence/ring"
)

// usualLag bounds BackupLag while nothing is paused.
const usualLag = 100 * time.Millisecond

// promises are what a scenario's faults leave true, besides the model.
type promises struct {
	onePrimary bool // no partition ever has two, and every call finds it
	soundLinks bool // no member that runs may be suspected
	quotasHold bool // a member that has stalled never decides beside its stand-in, so no Durable quota is exceeded
}

type judge struct {
	promises
	patient   bool // not even a starved member may be suspected
	served    bool // every call must find a primary
	calling   bool
	resting   bool // no call begins for now
	still     bool // nothing moves but the partitions of a member just killed
	stalled   *member
	keys      []*key
	primaries [partitions]*member
	orphaned  [partitions]bool // led by the member last killed
	handOvers int64            // by members that are gone

	judged, exactly int // keys at the end, and those for which the model allowed one figure
	exposure
}

func standingOf(k *key, st *store.Status) standing {
	u := st.Usage[0]
	got := standing{used: u.Used, granted: u.Granted, locked: st.LockedFor > 0, paused: st.PausedFor > 0, slowed: st.Rate < 1, Statement: st.Statement}
	if k.turns() {
		for _, p := range st.Periods {
			got.used += p.Used()
		}
	}
	if l := k.limit(); l.IsBucket() {
		got.used = int64(u.ResetAfter.Round(l.Per) / l.Per) // Used is rounded up, and a little has drained
	}
	if st.Own != nil {
		got.plan = st.Own.Limits[1].N / int64(max(k.policy.Override.Scale, 1))
	}
	return got
}

// observe reads a key, and reports whether the member answered as one that has its state.
func observe(m *member, k *key) (got standing, whole bool) {
	c := store.Call{Op: store.OpStatus}
	c.Address(k.policy, k.text)
	if _, err := m.store.Try(&c, m.store.Now(true)); err != nil {
		return got, false
	}
	if got = standingOf(k, c.Detail.Status); k.text == spec.OverrideKey {
		got.override = overrideOf(m, k)
	}
	return got, !c.Degraded
}

// overrideOf reads the scale of the override in force, which no status shows.
func overrideOf(m *member, k *key) int64 {
	c := store.Call{Op: store.OpDump, Policy: k.policy, Partition: k.partition, More: &store.More{}}
	if _, err := m.store.Try(&c, m.store.Now(true)); err != nil {
		return unlisted
	}
	for r := range state.Records(c.Detail.Records) {
		var s state.State
		if policy, _, body, _ := r.Key(); r.Kind == state.KeyRecord && policy == k.policy.Name && new(state.Decoder).Read(body, 0, &s) == nil {
			return int64(s.Registers.Override.Scale)
		}
	}
	return 0
}

func (w *world) failKey(k *key, format string, args ...any) {
	var b strings.Builder
	for o := range k.ops {
		fmt.Fprintf(&b, "\n\t%v", o)
	}
	w.failf("key %s (%v, partition %d, Durable %v): %s%s", k.text, k.limit(), k.partition, k.policy.Durable, fmt.Sprintf(format, args...), &b)
}

// checkPrimaries runs after every step.
func (w *world) checkPrimaries() {
	if !w.onePrimary {
		return
	}
	for p := range partitions {
		var primary *member
		for _, m := range w.members {
			if m.machine.Directory().Leads(p) {
				if primary != nil {
					w.failf("partition %d has two primaries, %s and %s", p, primary.Name, m.Name)
				}
				primary = m
			}
		}
		if primary != nil && primary != w.primaries[p] {
			for _, k := range w.keys[keysPerPartition*p:][:keysPerPartition] {
				w.checkState(primary, k)
			}
		}
		w.primaries[p] = primary
	}
}

// checkState has a member that answers for a key, and does not say Degraded, know what it must.
func (w *world) checkState(m *member, k *key) {
	if got, whole := observe(m, k); whole && !w.unaware {
		if fault := (view{must: w.known(), may: spec.Forever, now: w.now}).fault(k, got, !w.divided); fault != "" {
			w.failKey(k, "%s answers without its state, as of %v: %s", m.Name, w.known(), fault)
		}
	}
}

func (w *world) checkLag(m *member) {
	if lag := m.store.BackupLag(); w.onePrimary && lag > usualLag && !slices.ContainsFunc(w.members, func(m *member) bool { return m.everPaused }) {
		w.failf("the backups of %s lag by %v", m.Name, lag)
	}
	for p := range partitions {
		w.orphaned[p] = m.machine.Directory().Leads(p)
	}
}

func (w *world) checkVersions(m *member) {
	for p, before := range m.versions {
		if m.versions[p] = m.store.Standing(p).Version; m.versions[p] < before {
			w.failf("the version of partition %d at %s fell from %d to %d", p, m.Name, before, m.versions[p])
		}
	}
}

// checkDecided sees what a member's store made of a try.
func (w *world) checkDecided(m *member, t *try, err error) {
	if errors.Is(err, store.ErrNotPrimary) {
		return
	}
	p := t.Partition
	if !m.machine.Directory().Leads(p) || w.minMembers > 0 && len(m.answering()) < w.minMembers {
		w.failf("%s decided in partition %d, though it does not lead it, or is outnumbered", m.Name, p)
	}
	expired := t.Op == store.OpAddCredit && t.More.Until <= epoch+int64(w.now)
	expired = expired || t.Op == store.OpRenew && errors.Is(err, store.ErrExpired)
	if _, overtaken := errors.AsType[store.Overtaken](err); err != nil && !overtaken && !expired && !errors.Is(err, store.ErrUnavailable) {
		w.failf("%s refused operation %d: %v", m.Name, t.Op, err)
	}
	if w.quotasHold && m == w.stalled && t.key != nil {
		for _, other := range w.members {
			if other != m && other.machine.Directory().Leads(p) {
				w.failf("%s decided in partition %d after a stall, while %s stood in", m.Name, p, other.Name)
			}
		}
	}
}

func (m *member) answering() []leadership.Standing {
	return slices.DeleteFunc(m.machine.Roster(), func(s leadership.Standing) bool { return s.Suspect })
}

// checkRouted sees how the search for a primary ended.
func (w *world) checkRouted(c *call, err error) {
	began := c.search.Deadline - patience
	// Any other call may have to wait for a new backup.
	prompt := c.Op == store.OpAllow && !c.Policy.Durable && w.still && began > w.crashedAt && !w.orphaned[c.Partition]
	if took := w.now - began; prompt && took > 4*w.maxDelay {
		w.failf("a call for partition %d, whose primary lives, took %v", c.Partition, took)
	} else if err != nil && !errors.Is(err, spec.ErrInvalid) && !errors.Is(err, store.ErrExpired) && (w.onePrimary || w.served) && (!errors.Is(err, store.ErrInDoubt) || took >= patience-route.Pause) {
		w.failf("a call through %s found no primary of partition %d: %v", c.via.Name, c.Partition, err)
	}
}

// checkQuota follows an admission.
func (w *world) checkQuota(k *key) {
	if used, _ := (view{must: spec.Forever, may: spec.Forever}).usage(k); used.lo > k.limit().Quota() {
		w.failKey(k, "%d has been admitted, over the quota", used.lo)
	}
}

// checkExpired follows a Renew that was refused. No slot lapses in a run, so something must have freed it.
func (w *world) checkExpired(c *call) {
	k, v := c.key, view{must: spec.Forever, may: spec.Forever, degraded: true}
	freed := len(ofKind(k.byHand, store.OpReset, store.OpSetLimits)) > 0
	own := k.charges[slices.IndexFunc(k.charges, func(o *charge) bool { return slices.Contains(o.attempts, c.corrects) })]
	for _, a := range own.attempts {
		freed = freed || !v.sure(a.op) || len(ofKind(a.corrections, store.OpRelease, store.OpGiveBack)) > 0
	}
	for _, a := range *own.ofID {
		_, possibly := v.speaksFor(a, c.corrects, store.OpRelease)
		freed = freed || possibly
	}
	if !freed {
		w.failKey(k, "the slots of %v have expired", c.corrects.op)
	}
}

// checkRenewals has the slots that are surely held last for a whole ttl from their last renewal.
func (w *world) checkRenewals(primary *member, k *key, v view) {
	c := store.Call{Op: store.OpStatus}
	c.Address(k.policy, k.text)
	if _, err := primary.store.Try(&c, primary.store.Now(true)); err != nil || len(ofKind(k.byHand, store.OpReset)) > 0 {
		return
	}
	left := c.Detail.Status.Usage[0].ResetAfter
	for _, charge := range k.charges {
		for o := range charge.ops {
			// A side that has not heard of an id's other slots may renew those that are freed in their favour.
			if o.kind == store.OpRenew && v.sure(o) && (!o.divided || len(charge.attempts) == 1) && v.slots(charge).lo > 0 && left < k.limit().Per-(w.now-o.began)-time.Millisecond {
				w.failKey(k, "its slots last for %v at %v, in spite of %v", left, w.now, o)
			}
		}
	}
}

func (w *world) checkSuspected(m, suspect *member) {
	if suspect != nil && (w.soundLinks && !suspect.everPaused || w.patient) {
		w.failf("%s suspected %s, which has answered as well as could be", m.Name, suspect.Name)
	}
}

// settled reports whether every partition is placed, and has all that disks and fallbacks owed it.
func (w *world) settled() bool {
	return w.placed() && !slices.ContainsFunc(w.members, func(m *member) bool { return m.delivering })
}

// oneWriterEach tells a backup from a hand-off that is held up on its way to a stale primary.
func (w *world) oneWriterEach() bool {
	for p := range partitions {
		var writer uint64
		for _, m := range w.members {
			theirs := m.store.Standing(p).Writer
			if writer = cmp.Or(writer, theirs); theirs != 0 && theirs != writer {
				return false
			}
		}
	}
	return true
}

func (m *member) awaitsDirectories() bool {
	for p := range partitions {
		if m.store.Standing(p).Incomplete {
			return true
		}
	}
	return false
}

// quiet reports whether, besides, no directory, hand-off, call, late answer or copy is on its way.
func (w *world) quiet() bool {
	return w.settled() && w.oneWriterEach() && !slices.ContainsFunc(w.members, (*member).awaitsDirectories) && !slices.ContainsFunc(w.members, func(m *member) bool {
		return m.busy > 0 || m.backlog != nil || m.store.BackupLag() > 0 || slices.ContainsFunc(m.streams, func(s *stream) bool { return len(s.tries) > 0 })
	})
}

// placed reports whether every partition is at its preferred primary, with one copy, and all agree who is there.
func (w *world) placed() bool {
	var r ring.Ring
	copies := 0
	for _, m := range w.members {
		st := m.machine.Stats()
		living := slices.DeleteFunc(m.answering(), func(s leadership.Standing) bool { return w.find(s.Name) == nil })
		if m.leaving || st.Unsettled > 0 || len(m.answering()) != len(w.members) || len(living) != len(w.members) {
			return false
		}
		r, copies = append(r, m.point), copies+st.BackedUp
	}
	for p := range partitions {
		for _, m := range w.members {
			if m.machine.Directory().Leads(p) != (r.Owner(p) == m.point) {
				return false
			}
		}
	}
	return copies == partitions*min(len(w.members)-1, 1)
}

// checkOutcome ends a run, after the calls have stopped and the cluster is quiet.
func (w *world) checkOutcome() {
	var r ring.Ring
	for _, m := range w.members {
		r = append(r, m.point)
		w.handOvers += m.machine.Stats().HandOvers
	}
	if most := int64(partitions * w.changes); w.onePrimary && w.handOvers > most {
		w.failf("partitions bounced: %d hand-offs for %d changes of membership", w.handOvers, w.changes)
	}
	for _, k := range w.keys {
		primary := w.find(r.Owner(k.partition).Name())
		primary.store.Vouch(spec.Forever)
		got, whole := observe(primary, k)
		v := view{must: spec.Forever, may: spec.Forever, now: w.now, final: true, degraded: !whole || w.unaware}
		if fault := v.fault(k, got, true); fault != "" {
			w.failKey(k, "in the end %s", fault)
		}
		if k.countsSlots() {
			w.checkRenewals(primary, k, v)
		}
		if k.books != nil {
			w.checkThresholds(k, got)
		}
		used, _ := v.usage(k)
		w.judged, w.exactly = w.judged+1, w.exactly+int(count(used.lo == used.hi))
		if backup := w.backupOf(primary, k.partition); backup != nil {
			backup.store.Vouch(spec.Forever)
			backup.store.TakeOver(k.partition, backup.store.Standing(k.partition).Version, store.FromCopy) // only to read it
			if copied, _ := observe(backup, k); !reflect.DeepEqual(copied, got) {
				w.failKey(k, "it is %+v at its primary, but %+v at its backup", got, copied)
			}
		}
	}
}

func (w *world) backupOf(primary *member, p int) *member {
	var all, elsewhere ring.Ring
	for _, m := range w.members {
		if all = append(all, m.point); m.zone != primary.zone {
			elsewhere = append(elsewhere, m.point)
		}
	}
	if point := cmp.Or(elsewhere.Owner(p), all.Backup(p, primary.point)); point != nil {
		return w.find(point.Name())
	}
	return nil
}
