package leadership_test

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/leadership"
)

// This file writes the model's history as the simulation goes.

// exposure is how much a crash or a split could take away.
type exposure struct {
	divided bool // since the cluster was last settled, some state may have come to be in two places
	// As of then, a backup had all that had ended before the one, and a disk all before the other.
	copiedThrough, storedThrough time.Duration
	copies                       int           // of that, which no departure has taken since
	crashedAt, stoppedAt         time.Duration // one member last, and all
	// unaware means that a member whose directory, if it has one, names no other has started where no other
	// answered. It cannot be told from the first of a new cluster. Or it means that all have stopped
	// while a directory had strayed: none of the others can know to wait for it.
	unaware bool
	founded bool // some member has joined
}

// known is the time before which everything must be known to a member that does not say Degraded.
func (w *world) known() time.Duration {
	if !w.divided {
		return w.now
	}
	return max(w.copiedThrough, w.stoppedAt)
}

// watch notes now and then whether the cluster is settled.
func (w *world) watch() {
	w.after(100*time.Millisecond, w.watch)
	w.noteSettled()
}

func (w *world) noteSettled() {
	if len(w.members) == 0 || w.shelved || !w.settled() || !w.oneWriterEach() || slices.ContainsFunc(w.idle, func(d *directory) bool { return d.needed }) {
		return
	}
	w.divided, w.copies, w.copiedThrough, w.storedThrough = false, min(len(w.members), 2), w.now, w.now
	for _, m := range w.members {
		if w.copiedThrough = min(w.copiedThrough, w.now-m.store.BackupLag()); m.dir != nil {
			w.storedThrough = min(w.storedThrough, w.now-m.journal.Lag())
			m.dir.dismissed, m.dir.strayed = m.dir.dismissed && m.leaving, false
		}
	}
}

// noteCrash takes members that die at once, and between them have no partition's two copies.
func (w *world) noteCrash(members ...*member) {
	if w.noteSettled(); !members[0].leaving {
		w.copies--
	}
	w.crashedAt, w.divided = w.now, w.divided || !w.onePrimary
	for _, m := range members {
		if m.died = true; m.dir != nil {
			m.dir.needed = true
		}
		for _, k := range w.keys {
			for o := range k.ops {
				w.expose(o, m)
			}
		}
	}
}

// noteExit takes a member that has left. If it found nobody to hand off to, that is as bad as a crash.
func (w *world) noteExit(m *member, owes bool) {
	switch st := m.machine.Stats(); {
	case st.Held+st.BackedUp == 0 && !owes:
		m.died = len(m.lost) > 0 || w.divided
	case m.dir != nil && w.now >= m.dir.failingUntil:
		m.died, m.dir.needed, w.divided = true, true, true
	default:
		w.noteCrash(m)
	}
}

func (w *world) noteJoined(m *member) {
	m.joined = true
	met := slices.ContainsFunc(m.answering()[1:], func(s leadership.Standing) bool {
		other := w.find(s.Name)
		return other != nil && (other.joined || other.enrolled)
	})
	if !m.enrolled && !met && w.founded && !w.onePrimary {
		w.unaware, w.divided = true, true
	}
	w.founded = true
}

func (w *world) expose(o *op, crashed *member) {
	switch copied := o.answered && o.ended < w.copiedThrough; {
	case o.stored && o.answered:
	case w.copies > 0:
		o.uncopied = o.uncopied || o.at == crashed && !copied && !o.backed
	case w.maxWrite > 0:
		o.uncopied = o.uncopied || !o.answered || o.ended >= w.storedThrough
	default:
		o.uncopied, o.wiped = o.uncopied || !copied, true
	}
}

// noteRun takes a try that a member has decided.
func (w *world) noteRun(t *try, m *member) {
	k, o, v := t.key, t.op, &t.sent.Verdict
	if t.server = m; m.dir != nil && m.dir.dismissed && v.Changed {
		m.dir.strayed = true
	}
	switch {
	case t.admitted():
		o = &op{kind: o.kind, amount: t.Ask.Cost, began: o.began}
		t.attempt = &attempt{op: o, admission: v.Admission, via: t.via, fellBack: t.sent.FellBack, tenant: t.Tenant()}
		c := k.chargeOf(t.attempt)
		c.attempts, *c.ofID = append(c.attempts, t.attempt), append(*c.ofID, t.attempt)
	case t.Op == store.OpAllow && v.Imposed > 0:
		o = &op{kind: store.OpLock, began: w.now, ended: w.now, answered: true}
		k.byHand = append(k.byHand, o)
	case t.Op == store.OpBackoff && v.Changed: // it is dated by when it runs
		o = &op{kind: t.Op, began: w.now, ended: w.now, answered: true}
		k.byHand = append(k.byHand, o)
	case t.Op == store.OpAllow || !v.Changed:
		return
	}
	knows := w.known()
	if t.sent.Degraded || w.unaware {
		knows = 0
	}
	if k.noteBlind(t, knows); o.runs == 0 || knows < o.knows {
		o.knows = knows
	}
	if o.runs, o.ranAt, o.divided = o.runs+1, w.now, o.divided || w.divided; !o.answered || o.at == nil {
		o.at = m
	}
}

// chargeOf finds or begins the charge that an admission belongs to. An id takes slots anew in each round.
func (k *key) chargeOf(a *attempt) *charge {
	id, ofID := a.admission.ID, new([]*attempt)
	for _, c := range k.charges {
		if id == (state.ID{}) || c.id != id {
			continue
		}
		if ofID = c.ofID; !k.countsSlots() || c.attempts[0].admission.Round == a.admission.Round {
			return c
		}
	}
	k.charges = append(k.charges, &charge{id: id, estimate: a.amount, ofID: ofID})
	return k.charges[len(k.charges)-1]
}

// noteWithdrawn takes an admission that its member could not make safe, and so must have withdrawn.
func (w *world) noteWithdrawn(t *try, m *member) {
	o := &op{kind: store.OpGiveBack, began: w.now, ended: w.now, answered: true, runs: 1, ranAt: w.now, at: m, divided: w.divided}
	t.attempt.corrections = append(t.attempt.corrections, o)
}

// noteEnd takes what a caller is told.
func (w *world) noteEnd(c *call, t *try, err error) {
	switch {
	case c.Op == store.OpRenew && errors.Is(err, store.ErrExpired):
		w.checkExpired(c)
	case err != nil || t == nil:
	case t.attempt != nil:
		w.noteAnswer(t.attempt.op, t)
		t.attempt.told, c.key.tickets = true, append(c.key.tickets, t.attempt)
		if c.key.quota {
			w.checkQuota(c.key)
		}
	case !c.op.answered:
		w.noteAnswer(c.op, t)
	}
}

func (w *world) noteAnswer(o *op, t *try) {
	byHand := o.kind.ByHand() && (o.kind != store.OpCharge || o.amount < 0)
	o.answered, o.ended, o.at = true, w.now, t.server
	o.backed = (t.Policy.Durable || byHand || o.kind.Corrects()) && (t.backed || w.onePrimary)
	if o.stored = (t.Policy.Durable || byHand) && w.maxWrite > 0; o.stored || o.backed && w.copies > 0 {
		o.uncopied = false
	} else if o.at.died {
		o.uncopied = true // its answer has outlived its member
	}
}

func (o *op) String() string {
	names := [...]string{
		store.OpAllow: "Allow", store.OpSettle: " Settle", store.OpRelease: " Release", store.OpGiveBack: " give back",
		store.OpCharge: "Charge", store.OpGrant: "Grant", store.OpSetUsed: "SetUsed", store.OpReset: "Reset",
		store.OpLock: "Lock", store.OpUnlock: "Unlock", store.OpPause: "Pause", store.OpUnpause: "Unpause",
		store.OpSetLimits: "SetLimits", store.OpClearLimits: "ClearLimits", store.OpAddCredit: "AddCredit", store.OpVoidCredit: "VoidCredit",
		store.OpOverride: "Override", store.OpClearOverride: "ClearOverride", store.OpRenew: " Renew", store.OpBackoff: "Backoff",
	}
	s := fmt.Sprintf("%s %d from %v", names[o.kind], o.amount, o.began)
	if o.answered {
		s += fmt.Sprintf(" to %v", o.ended)
	}
	if o.at != nil {
		s += fmt.Sprintf(" at %s; %d runs until %v", o.at.Name, o.runs, o.ranAt)
	}
	for i, is := range []bool{o.divided, o.uncopied, o.wiped} {
		if is {
			s += [...]string{", divided", ", uncopied", ", wiped"}[i]
		}
	}
	return s
}
