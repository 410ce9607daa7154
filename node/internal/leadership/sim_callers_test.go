package leadership_test

import (
	"cmp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/ring"
)

const (
	keysPerPartition = 2
	plenty           = 1e6
	// balance is so much that no refund by hand is cut short by it.
	balance = 1000
	// long outlasts any run.
	long = 1000 * time.Hour
)

// key is one key, what its callers do with it, and what they have been told.
type key struct {
	policy    *spec.Policy
	encoded   *wire.Policy
	text      string
	partition int
	mix       []store.Op // drawn from for each call
	opening   store.Op   // that must be answered before any other call is made, or 0
	quota     bool       // nothing but Allow adds to it, and its limit is soon reached
	anchored  bool       // it has a calendar limit of its own, which begins on another day
	shared    bool       // its callers name tenants
	books     *books     // nil unless it pays
	history
}

func (k *key) limit() *spec.Limit { return &k.policy.Limits[0] }

// countsSlots reports whether the limit that is judged is a Concurrent. Another may have one beside it.
func (k *key) countsSlots() bool { return k.limit().Kind == spec.Concurrent }

func (k *key) turns() bool { return k.books != nil && k.books.turning }

var keyTexts = sync.OnceValue(func() (texts []string) {
	for n := 0; len(texts) < keysPerPartition*partitions; n++ {
		if text := strconv.Itoa(n); ring.PartitionOf("p", text) == len(texts)/keysPerPartition {
			texts = append(texts, text)
		}
	}
	return texts
})

// overriddenNames has for each partition a policy's name whose override is kept there.
var overriddenNames = sync.OnceValue(func() (names []string) {
	for n := 0; len(names) < partitions; n++ {
		if name := strconv.Itoa(n); ring.PartitionOf(name, spec.OverrideKey) == len(names) {
			names = append(names, name)
		}
	}
	return names
})

// limitOf is too slow to free anything during a run, so every change of usage has a call to answer for it.
func limitOf(kind spec.Kind, n int64) spec.Limit {
	switch kind {
	case spec.Calendar:
		return spec.Limit{Kind: kind, N: n, Unit: spec.Month}
	case spec.Token:
		return spec.Limit{Kind: kind, N: 1, Per: time.Hour, Burst: n}
	case spec.Leaky:
		return spec.Limit{Kind: kind, N: 1, Per: time.Hour}
	case spec.Concurrent:
		n = min(n, spec.MaxSlots)
	}
	return spec.Limit{Kind: kind, N: n, Per: time.Hour}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// newKey draws a policy, and some of the operations. With all of them on every key, resets would
// wipe out the evidence against the rest.
func (w *world) newKey(i int) *key {
	k := &key{text: keyTexts()[i], partition: i / keysPerPartition}
	if i%keysPerPartition == 1 && w.IntN(10) == 0 {
		k.text, k.mix = spec.OverrideKey, []store.Op{store.OpOverride, store.OpOverride, store.OpClearOverride}
		k.policy = must(spec.NewPolicy(spec.PolicySpec{Name: overriddenNames()[k.partition], Limits: []spec.Limit{limitOf(spec.Fixed, plenty)}}))
		k.encoded = wire.NewPolicy(k.policy)
		return k
	}
	kind := pick(w, []spec.Kind{spec.Fixed, spec.Calendar, spec.Sliding, spec.Token, spec.Leaky, spec.Concurrent})
	p := spec.PolicySpec{
		Name: "p", Limits: []spec.Limit{limitOf(kind, plenty)}, Durable: w.IntN(2) == 0,
		Fallback: pick(w, []spec.Fallback{spec.FallbackLocal, spec.FallbackLocal, spec.FallbackAllow, spec.FallbackDeny}),
	}
	k.mix = []store.Op{store.OpAllow, store.OpAllow, store.OpAllow, store.OpStatus, store.OpGiveBack}
	if kind == spec.Concurrent {
		k.mix = append(k.mix, store.OpRelease, store.OpRelease, store.OpRenew, store.OpRenew)
	}
	some := func(oneIn int, suits bool, ops ...store.Op) bool {
		if suits = w.IntN(oneIn) == 0 && suits; suits {
			k.mix = append(k.mix, ops...)
		}
		return suits
	}
	if k.quota = some(2, w.quotasHold && kind != spec.Leaky); k.quota {
		p.Limits[0], p.Durable, p.Fallback = limitOf(kind, 3+w.Int64N(20)), true, spec.FallbackDeny
	} else if some(3, kind == spec.Calendar, store.OpSettle, store.OpSettle, store.OpCharge) {
		w.sell(k, &p, true)
	} else {
		k.anchored = some(3, kind == spec.Calendar)
		counts := kind != spec.Concurrent && !k.anchored
		some(1, true, store.OpSettle, store.OpSettle)
		some(2, kind != spec.Concurrent, store.OpCharge)
		some(2, counts && (kind == spec.Fixed || kind == spec.Calendar), store.OpGrant)
		some(5, true, store.OpReset)
		some(5, counts, store.OpSetUsed)
		some(5, true, store.OpLock, store.OpUnlock)
		some(5, true, store.OpPause, store.OpUnpause)
		some(3, !p.Limits[0].IsBucket(), store.OpBackoff)
		some(4, !k.anchored, store.OpSetLimits, store.OpSetLimits, store.OpClearLimits)
		switch {
		case k.anchored:
			k.opening = store.OpSetLimits
		case some(2, counts && kind != spec.Leaky):
			k.opening = store.OpCharge
		case some(2, true, store.OpUnlock):
			p.Limits[0], p.Penalty = limitOf(kind, 10), spec.Penalty{Lock: long, Grace: 1}
		}
		if some(2, kind == spec.Calendar && !k.anchored) {
			w.sell(k, &p, false)
		}
	}
	if some(4, kind != spec.Concurrent && !k.quota, store.OpRelease, store.OpRelease, store.OpRenew, store.OpSettle) {
		p.Limits = append(p.Limits, limitOf(spec.Concurrent, plenty))
	}
	p.Limits[0].PerCall = some(4, k.books == nil && k.opening == 0)
	k.policy, k.shared = must(spec.NewPolicy(p)), some(5, !k.quota)
	if some(6, !k.quota && k.books == nil && !k.limit().IsBucket()) {
		k.policy = k.policy.Under(spec.Override{Mode: pick(w, []spec.Mode{spec.AsWritten, spec.Enforce}), Scale: 2})
	}
	k.encoded = wire.NewPolicy(k.policy)
	return k
}

// flow has callers make calls through any member that is up, for as long as the world is calling.
func (w *world) flow() {
	w.after(w.upTo(40*time.Millisecond), func() {
		if !w.calling {
			return
		}
		if len(w.members) == 0 && w.maxWrite == 0 {
			w.failf("every member has exited")
			return
		}
		if w.flow(); !w.resting {
			w.callOn(pick(w, w.keys))
		}
	})
}

// callOn makes one call. Its caller often follows it with another, which so meets the same fault.
func (w *world) callOn(k *key) {
	if len(w.members) == 0 {
		return
	}
	via := pick(w, w.members)
	if !via.machine.Ready() || via.backlog != nil || via.closing {
		return
	}
	w.on(via, func(time.Duration) {
		w.makeCall(via, k, func(*try, error) {
			if w.IntN(4) == 0 && w.calling && !w.resting {
				w.after(time.Microsecond+w.upTo(20*time.Millisecond), func() { w.callOn(k) })
			}
		})
	})
}

func (w *world) newCall(via *member, k *key, kind store.Op) *call {
	c := &call{Call: store.Call{Op: kind}, key: k, via: via, op: &op{kind: kind, began: w.now}}
	if c.Address(k.policy, k.text); kind.Corrects() || kind.ByHand() {
		c.More = &store.More{Issued: via.store.Now(true).Wall}
		c.Identify(w.Uint64())
	}
	return c
}

func (w *world) makeCall(via *member, k *key, done func(*try, error)) {
	kind := pick(w, k.mix)
	switch opened := slices.ContainsFunc(k.byHand, func(o *op) bool { return o.answered }); {
	case k.opening != 0 && !opened:
		w.do(w.newChange(via, k, k.opening, true), done)
	case kind.ByHand():
		w.do(w.newChange(via, k, kind, false), done)
	case kind.Corrects():
		w.correct(via, k, kind, done)
	case kind == store.OpAllow:
		w.do(w.newAllow(via, k), done)
	default:
		w.do(w.newCall(via, k, kind), done)
	}
}

// recent picks one of the last few.
func recent[T any](w *world, from []T) T { return pick(w, from[max(len(from)-3, 0):]) }

// newAllow has no id, a new one, or one that has been used.
func (w *world) newAllow(via *member, k *key) *call {
	c := w.newCall(via, k, store.OpAllow)
	c.Ask.Cost = 1 + w.Int64N(5)
	switch roll := w.IntN(5); {
	case roll == 0 && len(k.ids) > 0:
		used := recent(w, k.ids)
		c.More, c.Ask.Cost = &store.More{ID: used.id}, used.cost
	case roll < 2:
		c.More = &store.More{ID: w.newID(c)}
		k.ids = append(k.ids, usedID{c.More.ID, c.Ask.Cost})
	}
	if k.shared {
		c.More = cmp.Or(c.More, &store.More{})
		c.More.Tenant, c.More.Weight = strconv.Itoa(w.IntN(3)), 1+w.IntN(3)
	}
	if c.HasID() || k.policy.HasSlots || k.policy.Durable {
		c.Ask.Name = w.Uint64() | 1
	}
	return c
}

func (w *world) newID(c *call) state.ID {
	w.ids++
	return c.NewID(strconv.Itoa(w.ids))
}

type usedID struct {
	id   state.ID
	cost int64
}

// correct settles, renews, releases or gives back an admission. A caller makes one such call at a time.
func (w *world) correct(via *member, k *key, kind store.Op, done func(*try, error)) {
	if len(k.tickets) == 0 {
		return
	}
	a := recent(w, k.tickets)
	n := len(a.corrections)
	if a.busy || n > 0 && (kind == store.OpGiveBack || a.corrections[0].kind == store.OpGiveBack) {
		return
	}
	c := w.newCorrection(via, k, a, kind)
	switch {
	case kind != store.OpSettle:
	case n > 0 && w.IntN(3) == 0:
		c.op.amount = a.corrections[n-1].amount
	default:
		c.op.amount = w.Int64N(8)
	}
	c.More.Amount, c.More.AllTries, a.busy = c.op.amount, kind == store.OpGiveBack, true
	w.do(c, func(t *try, err error) {
		a.busy = false
		done(t, err)
	})
}

func (w *world) newCorrection(via *member, k *key, a *attempt, kind store.Op) *call {
	c := w.newCall(via, k, kind)
	if c.More.Admission, c.AtFallback = a.admission, a.fellBack; kind == store.OpGiveBack {
		c.More = &store.More{Admission: a.admission}
	}
	c.More.Tenant, c.corrects, a.corrections = a.tenant, a, append(a.corrections, c.op)
	return c
}

func (w *world) giveBack(via *member, k *key, a *attempt) {
	w.do(w.newCorrection(via, k, a, store.OpGiveBack), func(*try, error) {})
}

func (w *world) newChange(via *member, k *key, kind store.Op, opening bool) *call {
	c := w.newCall(via, k, kind)
	o, own := c.op, k.policy.Written().Limits[0]
	switch kind {
	case store.OpCharge, store.OpGrant:
		if o.amount = 1 + w.Int64N(9); opening {
			o.amount = balance
		} else if kind == store.OpCharge && own.PerCall {
			o.amount = 1
		} else if kind == store.OpCharge && !k.turns() && w.IntN(2) == 0 && (k.opening == store.OpCharge || w.IntN(4) == 0) {
			o.amount = -o.amount
		}
		o.id = w.newID(c)
		earlier := slices.DeleteFunc(slices.Clone(k.byHand), func(e *op) bool { return e.kind != kind || e.id == state.ID{} })
		if len(earlier) > 0 && (opening || w.IntN(4) == 0) {
			o = recent(w, earlier) // a repeat, under its id
		} else if !opening && w.IntN(2) == 0 {
			o.id = state.ID{}
		}
	case store.OpSetUsed:
		o.amount = balance*w.Int64N(2) + w.Int64N(9)
	case store.OpAddCredit, store.OpVoidCredit:
		w.newPayment(c, opening)
	case store.OpLock, store.OpPause:
		c.For = long
	case store.OpOverride:
		o.amount = int64(2 + len(k.byHand))
		c.For, c.More.Override = pick(w, []time.Duration{long, spec.Forever}), spec.Override{Mode: spec.DryRun, Scale: float64(o.amount)}
	case store.OpSetLimits:
		// A leaky bucket has only its rate, so the plans differ in a second limit that never binds.
		o.amount = plenty + int64(len(k.byHand))
		if c.For = pick(w, []time.Duration{long, spec.Forever}); opening {
			own, c.For = own.Anchored(time.Date(2000, 1, 20, 0, 0, 0, 0, time.UTC)), spec.Forever
		}
		c.More.Limits = must(spec.NewPlan([]spec.Limit{own, {Kind: spec.Fixed, N: o.amount, Per: 2 * time.Hour}}))
	}
	if kind == store.OpGrant || kind == store.OpSetUsed {
		c.More.Limits = must(spec.NewPlan([]spec.Limit{own}))
	}
	if c.More.Amount = o.amount; o.id != (state.ID{}) {
		c.More.ID, c.More.Brief, c.More.Own = o.id, false, false
	}
	if kind == store.OpCharge && own.PerCall {
		c.More.Amount = 7 // which counts as one call
	}
	if o == c.op {
		k.byHand = append(k.byHand, o)
	}
	c.op = o
	return c
}
