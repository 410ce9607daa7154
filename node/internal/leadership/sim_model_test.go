package leadership_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
)

// The model is a list of what each key's callers were told. It knows nothing of cells or merging. An
// operation that was answered has had its effect, one that was not may have, and so a key's usage
// lies between two sums. They are equal unless a call went unanswered, a member crashed, or a reset
// or a refund by hand raced with another change.

// op is one thing that a caller asked for.
type op struct {
	kind         store.Op
	amount       int64
	id           state.ID // that its caller repeats a Charge or a Grant by
	began, ended time.Duration
	answered     bool

	// What the simulation saw of it:
	runs     int           // at which it changed something
	ranAt    time.Duration // the last of them
	at       *member       // whose answer its caller got
	knows    time.Duration // wherever it ran, all that had ended before this was known
	divided  bool          // it ran while its key's state may have been in two places
	backed   bool          // its answer means that a backup has it
	stored   bool          // or a disk
	uncopied bool          // a member crashed, and may have had the only copy
	wiped    bool          // it had been copied, but every member that had it may have crashed
}

// over is when its caller knew it to be made, or else when it last ran.
func (o *op) over() time.Duration {
	if o.answered {
		return o.ended
	}
	return o.ranAt
}

// last is the latest that it can have touched any copy.
func (o *op) last() time.Duration { return max(o.ended, o.ranAt) }

// attempt is one admission. If its answer did not reach its caller in time, it is to be given back.
type attempt struct {
	*op
	admission   state.Admission
	via         *member
	tenant      string
	told        bool
	fellBack    bool
	busy        bool
	corrections []*op
}

// charge is the admissions that count as one: those of an id, or a single one without.
type charge struct {
	id       state.ID
	estimate int64
	attempts []*attempt
	ofID     *[]*attempt // these, and those of the id's other rounds
}

type history struct {
	charges []*charge
	byHand  []*op // and the locks that were earned
	tickets []*attempt
	ids     []usedID
}

func (c *charge) ops(yield func(*op) bool) {
	for _, a := range c.attempts {
		if !yield(a.op) {
			return
		}
		for _, o := range a.corrections {
			if !yield(o) {
				return
			}
		}
	}
}

func (h *history) ops(yield func(*op) bool) {
	for _, c := range h.charges {
		for o := range c.ops {
			if !yield(o) {
				return
			}
		}
	}
	slices.Values(h.byHand)(yield)
}

func (h *history) endsWith(last *op) bool {
	for o := range h.ops {
		if o != last && o.last() >= last.began {
			return false
		}
	}
	return true
}

// shortestBackoff is how soon a key's rates can have grown back.
const shortestBackoff = 20 * time.Second

// view says which operations a reader must see, and which it may.
type view struct {
	must, may time.Duration // those that had ended before, and those that had begun
	now       time.Duration
	final     bool // everything has been given back and delivered
	degraded  bool // the reader was told that state may be missing
}

func (v view) sure(o *op) bool {
	return o.answered && o.ended < v.must && !o.uncopied && (!o.wiped || !v.degraded)
}

func (v view) possible(o *op) bool { return (o.runs > 0 || o.answered) && o.began < v.may }

// span is the least and the most that something can be.
type span struct{ lo, hi int64 }

func (s span) plus(o span) span  { return span{s.lo + o.lo, s.hi + o.hi} }
func (s span) union(o span) span { return span{min(s.lo, o.lo), max(s.hi, o.hi)} }
func (s span) has(n int64) bool  { return s.lo <= n && n <= s.hi }

// stands lists those of some operations on one register that may have been the last. nil stands for none.
func (v view) stands(ops []*op) (standing []*op) {
	overruled := func(after time.Duration) bool {
		return slices.ContainsFunc(ops, func(later *op) bool { return v.sure(later) && later.began > after })
	}
	if !overruled(-1) {
		standing = append(standing, nil)
	}
	for _, o := range ops {
		if v.possible(o) && !overruled(o.over()) {
			standing = append(standing, o)
		}
	}
	return standing
}

func ofKind(ops []*op, kinds ...store.Op) (some []*op) {
	for _, o := range ops {
		if slices.Contains(kinds, o.kind) {
			some = append(some, o)
		}
	}
	return some
}

// The fates of an attempt, besides the cost that it was settled to.
const (
	unsettled int64 = -1 - iota
	withdrawn
)

func (v view) fates(a *attempt) (fates []int64) {
	if !v.possible(a.op) {
		return []int64{withdrawn}
	}
	giveBacks := ofKind(a.corrections, store.OpGiveBack)
	// Only a death can keep an admission that nobody was told of from being given back.
	if slices.ContainsFunc(giveBacks, v.sure) || v.final && !a.told && len(giveBacks) == 0 && !a.via.died && !a.at.died {
		return []int64{withdrawn}
	}
	if !a.told || !v.sure(a.op) || slices.ContainsFunc(giveBacks, v.possible) {
		fates = append(fates, withdrawn)
	}
	for _, o := range v.stands(ofKind(a.corrections, store.OpSettle)) {
		if o == nil {
			fates = append(fates, unsettled)
		} else {
			fates = append(fates, o.amount)
		}
	}
	return fates
}

// speaksFor says whether b's corrections of a kind hold for a, surely and possibly. They do if a had been
// admitted by then, unless that was in a round that followed b's.
func (v view) speaksFor(b, a *attempt, kind store.Op) (surely, possibly bool) {
	corrections := ofKind(b.corrections, kind)
	round, other := a.admission.Round, b.admission.Round
	oneCall := a.began == b.began && a.via == b.via && round == other
	admitted := a.ranAt
	if !v.sure(a.op) { // its record may know it only by the receipt that it repeats
		admitted = time.Duration(a.admission.Wall - epoch)
	}
	surely = slices.ContainsFunc(corrections, func(o *op) bool {
		return v.sure(o) && (oneCall || a.ranAt < o.began && (round <= other || a.ranAt < b.ranAt && v.sure(b.op)))
	})
	possibly = slices.ContainsFunc(corrections, func(o *op) bool {
		return v.possible(o) && (oneCall || admitted <= o.last() && (round <= other || admitted <= b.ranAt))
	})
	return surely, possibly
}

// cost is the greatest that an attempt has settled. If that is nothing, it is the estimate while there
// is an attempt that no Settle holds for.
func (v view) cost(c *charge) span {
	var least, lacks int64
	mayOwe, mustOwe := false, false
	for _, a := range c.attempts {
		fates := v.fates(a)
		least = max(least, slices.Min(fates))
		may, must := slices.Contains(fates, unsettled), !slices.Contains(fates, 0) && !slices.Contains(fates, withdrawn)
		for _, b := range c.attempts {
			surely, possibly := v.speaksFor(b, a, store.OpSettle)
			may = may && (!surely || slices.Contains(v.fates(b), withdrawn))
			must = must && (!possibly || !slices.Contains(v.fates(b), 0))
		}
		mayOwe, mustOwe = mayOwe || may, mustOwe || must
		// A correction counts from the estimate, even if that was lost.
		if a.answered && !v.sure(a.op) && slices.ContainsFunc(a.corrections, v.possible) {
			lacks += c.estimate
		}
	}
	s := span{plenty, 0}
	for _, a := range c.attempts {
		for _, fate := range v.fates(a) {
			if fate > 0 && fate >= least {
				s = s.union(span{fate, fate})
			}
		}
	}
	if least == 0 && mayOwe {
		s = s.union(span{c.estimate, c.estimate})
	}
	if least == 0 && !mustOwe {
		s = s.union(span{})
	}
	return span{s.lo - lacks, s.hi}
}

// calls counts the rounds that some attempt has a part in, whatever they were settled at.
func (v view) calls(c *charge) (s span) {
	sure, counted, live := map[uint32]bool{}, map[uint32]bool{}, map[uint32]bool{}
	var lacks int64
	for _, a := range c.attempts {
		fates, round := v.fates(a), a.admission.Round
		sure[round] = sure[round] || a.admission.Call && !slices.Contains(fates, withdrawn)
		counted[round] = counted[round] || a.admission.Call && v.possible(a.op)
		live[round] = live[round] || len(fates) > 1 || fates[0] != withdrawn
		lacks += count(a.answered && !v.sure(a.op) && slices.ContainsFunc(a.corrections, v.possible))
	}
	for round := range live {
		s = s.plus(span{count(sure[round]), count(counted[round] && live[round])})
	}
	return span{s.lo - lacks, s.hi}
}

// slots are held while some attempt has them that no Release holds for. One that has settled is spared those of later rounds.
func (v view) slots(c *charge) (s span) {
	lost := false // a repeat may share slots that a crash has taken, once a correction has told of them
	for _, a := range c.attempts {
		fates := v.fates(a)
		may, must := len(fates) > 1 || fates[0] != withdrawn, !slices.Contains(fates, withdrawn)
		for _, b := range *c.ofID {
			surely, possibly := v.speaksFor(b, a, store.OpRelease)
			later := b.admission.Round > a.admission.Round
			may = may && (!surely || later && slices.Max(fates) >= 0)
			must = must && (!possibly || later && slices.Min(fates) >= 0)
		}
		s = span{max(s.lo, c.estimate*count(must)), max(s.hi, c.estimate*count(may))}
		lost = lost || a.answered && !v.sure(a.op) && slices.ContainsFunc(a.corrections, v.possible)
	}
	if lost {
		s.lo = 0
	}
	return s
}

// erasure says which resets may have come after a change that began at one time, and whether one of
// them must have erased all that was done until another.
func (v view) erasure(resets []*op, began, last time.Duration) (after []*op, erased bool) {
	for _, r := range resets {
		if v.possible(r) && r.last() >= began {
			after, erased = append(after, r), erased || v.sure(r) && last < min(r.knows, r.began)
		}
	}
	return after, erased
}

// ofCharge is what a charge adds to the usage.
func (v view) ofCharge(k *key, c *charge, resets []*op) span {
	value := view.cost
	switch {
	case k.countsSlots():
		value = func(v view, c *charge) span {
			s := v.slots(c)
			return span{k.limit().Counted(s.lo), k.limit().Counted(s.hi)}
		}
	case k.limit().PerCall:
		value = view.calls
	}
	began, last := spec.Forever, time.Duration(0)
	var moved int64 // all that can have been charged or refunded for it
	changes := 0
	for o := range c.ops {
		began, last, moved, changes = min(began, o.began), max(last, o.last()), moved+max(o.amount, c.estimate)*int64(max(o.runs, 1)), changes+1
	}
	whole := value(v, c)
	after, erased := v.erasure(resets, began, last)
	if len(after) == 0 {
		return whole
	} else if erased {
		return span{}
	}
	divided := slices.ContainsFunc(after, func(r *op) bool { return r.divided || !v.sure(r) })
	for o := range c.ops {
		divided = divided || o.divided && o.last() >= after[0].began
	}
	switch {
	case divided && (k.countsSlots() || changes == 1):
		return span{0, whole.hi}
	case divided:
		// A member that has not heard of a reset refunds what that has erased.
		return span{-moved, moved}
	}
	// What is left is how far the charge has risen above its lowest since the reset.
	var from, through time.Duration
	for _, r := range after {
		from, through = max(from, r.began), max(through, r.last())
	}
	at := func(t time.Duration) span { return value(view{must: min(t, v.must), may: t, degraded: v.degraded}, c) }
	lowest := span{whole.lo, min(whole.hi, at(through+1).hi)}
	for o := range c.ops {
		if o.last() >= from {
			lowest.lo = min(lowest.lo, at(o.last()).lo, at(o.last()+1).lo)
		}
		if o.last() > through {
			lowest.hi = min(lowest.hi, at(o.last()+1).hi)
		}
	}
	return span{max(whole.lo-lowest.hi, min(whole.lo, 0)), whole.hi - max(lowest.lo, 0)}
}

// ofChange is what a Charge, a Grant or a SetUsed adds.
func (v view) ofChange(k *key, o *op, resets []*op) span {
	if !v.possible(o) {
		return span{}
	}
	resets = slices.DeleteFunc(slices.Clone(resets), func(r *op) bool { return r.began == o.began && r.kind == o.kind })
	after, erased := v.erasure(resets, o.began, o.last())
	switch whole := (span{o.amount, o.amount}); {
	case erased || o.kind == store.OpSetUsed && slices.ContainsFunc(after, func(r *op) bool { return v.sure(r) && r.began > o.over() }):
		return span{}
	case len(after) > 0 && o.runs > 1 && o.kind != store.OpSetUsed:
		moved := max(o.amount, -o.amount) * int64(o.runs)
		return span{-moved, moved}
	case len(after) > 0 || !v.sure(o) || o.amount < 0 && !v.covered(k, o, resets):
		return whole.union(span{})
	default:
		return whole
	}
}

// covered reports whether a refund by hand must have found enough to take, since it stops at zero. A member
// that did not know of the balance may have opened a window, in which the refund and a Settle find the same units.
func (v view) covered(k *key, refund *op, resets []*op) bool {
	return slices.ContainsFunc(ofKind(k.byHand, store.OpCharge, store.OpSetUsed), func(o *op) bool {
		after, _ := v.erasure(resets, o.began, 0)
		if o.amount < balance || !v.sure(o) || o.last() >= refund.knows || slices.ContainsFunc(after, func(r *op) bool { return r != o }) {
			return false
		}
		for other := range k.ops {
			if other.runs > 0 && other.divided && other.knows <= o.last() && other.last() >= o.knows && (other != o || o.runs > 1) {
				return false
			}
		}
		return true
	})
}

func (v view) usage(k *key) (used, granted span) {
	resets := ofKind(k.byHand, store.OpReset, store.OpSetUsed)
	// If nothing has changed since a reset, it has erased even what its member did not know of.
	if n := len(resets); n > 0 && k.endsWith(resets[n-1]) {
		last := *resets[n-1]
		last.knows, resets[n-1] = last.began, &last
	}
	for _, c := range k.charges {
		used = used.plus(v.ofCharge(k, c, resets))
	}
	for _, o := range ofKind(k.byHand, store.OpCharge, store.OpSetUsed) {
		used = used.plus(v.ofChange(k, o, resets))
	}
	for _, r := range resets {
		// A member that has not heard of a reset keeps the part of a unit that its bucket had.
		used.hi += count(k.limit().IsBucket() && r.divided)
	}
	for _, o := range ofKind(k.byHand, store.OpGrant) {
		granted = granted.plus(v.ofChange(k, o, ofKind(resets, store.OpReset)))
	}
	return span{max(used.lo, 0), max(used.hi, 0)}, granted
}

// unlisted stands for an override in a partition that refuses a dump, since some of its state may be missing.
const unlisted = -1

// standing is what a caller can learn of a key.
type standing struct {
	used, granted  int64
	locked, paused bool
	slowed         bool
	override       int64 // the amount of the Override in force, 0, or unlisted
	plan           int64 // the amount of the SetLimits in force, or 0
	rule.Statement
}

// fault says what is wrong with how a key stands, or is "". Unless whole is set, usage may be too high:
// a give-back, or the other half of a repeat, may be on its way.
func (v view) fault(k *key, got standing, whole bool) string {
	for _, r := range []struct {
		name  string
		got   int64
		kinds []store.Op // the first sets it
	}{
		{"lock", count(got.locked), []store.Op{store.OpLock, store.OpUnlock, store.OpReset}},
		{"pause", count(got.paused), []store.Op{store.OpPause, store.OpUnpause, store.OpReset}},
		{"backoff", count(got.slowed), []store.Op{store.OpBackoff, store.OpReset}},
		{"override", got.override, []store.Op{store.OpOverride, store.OpClearOverride}},
		{"plan", got.plan, []store.Op{store.OpSetLimits, store.OpClearLimits}},
	} {
		if r.got != unlisted && !slices.ContainsFunc(v.stands(ofKind(k.byHand, r.kinds...)), func(o *op) bool {
			if o == nil || o.kind != r.kinds[0] {
				return r.got == 0
			}
			return r.got == max(o.amount, 1) || o.kind == store.OpBackoff && v.now-o.began > shortestBackoff
		}) {
			return fmt.Sprintf("its %s is %d, which is not what was last answered", r.name, r.got)
		}
	}
	if k.books != nil {
		if fault := v.audit(k, got); fault != "" {
			return fault
		}
	}
	if k.anchored && (!slices.ContainsFunc(k.byHand, v.sure) || slices.ContainsFunc(ofKind(k.byHand, store.OpSetLimits), func(o *op) bool { return o.answered && !v.sure(o) })) {
		return "" // its usage may be under either limit
	}
	switch used, granted := v.usage(k); {
	case got.used < used.lo:
		return fmt.Sprintf("it has recorded %d, but at least %d was admitted", got.used, used.lo)
	case got.used > used.hi && whole:
		return fmt.Sprintf("it has recorded %d, but at most %d is owed", got.used, used.hi)
	case !granted.has(got.granted):
		return fmt.Sprintf("it has grants of %d, not %d to %d", got.granted, granted.lo, granted.hi)
	}
	return ""
}

func count(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
