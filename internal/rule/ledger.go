package rule

import (
	"cmp"
	"math"
	"slices"
)

// MaxTerms bounds the entries of one ledger. At the bound the oldest terms are folded
// into one figure, which merges as an ordinary counter does: the greater stands.
const MaxTerms = 64

// ledger is the usage of one window of a Calendar limit, kept so that the charges of
// holders who did not hear from each other add up. Its times are wall-clock times.
type ledger struct {
	limit      *Limit
	start, end int64
	keep       int64 // the end of the next window: until then this one is Usage.Previous
	// setAt stamps the latest Reset or SetUsed, which put base in place of all that went before.
	setAt, base int64
	entries     []entry // in the order of compareEntries; only the first can be a fold
}

// entry is what one term has charged, less what it has refunded. Only that term adds to it.
type entry struct {
	term uint64
	// began tells two entries of one term apart, should its holder forget the key and
	// count it again. It is 0 in a fold, which stands for every term up to its own.
	began   int64
	last    int64 // when it last changed: after the setAt that its holder knew of
	charged figure
	erased  figure // the latest figure that an operator is known to have erased
}

// figure is one version of an entry's units. They are negative if it refunded another term's charge.
type figure struct{ seq, units int64 }

func (a figure) newer(b figure) figure {
	if cmp.Or(cmp.Compare(a.seq, b.seq), cmp.Compare(a.units, b.units)) < 0 {
		return b
	}
	return a
}

func compareEntries(a, b entry) int {
	return cmp.Or(cmp.Compare(a.term, b.term), cmp.Compare(a.began, b.began))
}

func (l *ledger) sameWindow(o ledger) bool { return l.end == o.end && l.limit.sharesCounter(o.limit) }

// addSigned stops at the largest value, or at its negative.
func addSigned(a, b int64) int64 {
	if b >= 0 {
		return min(a, math.MaxInt64-b) + b
	}
	return max(a, -math.MaxInt64-b) + b
}

// counted is what an entry adds to the window. A term that went on charging without
// hearing of a write loses only what the writer had seen of it.
func (l *ledger) counted(e *entry) int64 {
	if e.last <= l.setAt {
		return 0
	}
	return addSigned(e.charged.units, -e.erased.units)
}

// used is the window's usage.
func (l *ledger) used() int64 {
	sum := l.base
	for i := range l.entries {
		sum = addSigned(sum, l.counted(&l.entries[i]))
	}
	return max(sum, 0)
}

// stamp dates a change made now: within the window, and after the write that it follows.
func (l *ledger) stamp(now Now) int64 { return max(now.Wall, l.start, plus(l.setAt, 1)) }

// add charges units, or refunds them if they are negative, in the name of now's term.
func (l *ledger) add(units int64, now Now) {
	l.change(l.entryOf(now), units, now)
	l.trim()
}

func (l *ledger) change(e *entry, units int64, now Now) {
	if e.last <= l.setAt {
		e.erased = e.charged
	}
	e.last = max(e.last, l.stamp(now))
	e.charged = figure{plus(e.charged.seq, 1), addSigned(e.charged.units, units)}
}

func (l *ledger) entryOf(now Now) *entry {
	i := len(l.entries)
	for i > 0 && l.entries[i-1].term > now.Term {
		i--
	}
	switch floor, folded := l.floor(); {
	case folded && now.Term <= floor:
		return &l.entries[0]
	case i > 0 && l.entries[i-1].term == now.Term:
		return &l.entries[i-1]
	}
	l.entries = slices.Insert(l.entries, i, entry{term: now.Term, began: l.stamp(now)})
	return &l.entries[i]
}

// set puts used in place of everything that the ledger has seen.
func (l *ledger) set(used, stamp int64) {
	l.setAt, l.base = stamp, used
	for i := range l.entries {
		l.entries[i].erased = l.entries[i].charged
	}
}

// learn takes in a write that was made elsewhere, unless a later one is known.
func (l *ledger) learn(used, stamp int64) {
	if cmp.Or(cmp.Compare(stamp, l.setAt), cmp.Compare(used, l.base)) > 0 {
		l.setAt, l.base = stamp, used
	}
}

// raise brings the usage up to that of an ordinary counter of the same window. That may
// count the same charges, so it is set against the earlier terms, and not added to them.
func (l *ledger) raise(used int64, now Now) {
	if used <= l.used() {
		return
	}
	floor, _ := l.floor()
	floor = max(floor, max(now.Term, 1)-1)
	if !l.fold(floor) {
		l.entries = slices.Insert(l.entries, 0, entry{term: floor})
	}
	l.change(&l.entries[0], used-l.used(), now)
	l.trim()
}

// floor gives the latest term that has been folded, if any has.
func (l *ledger) floor() (term uint64, folded bool) {
	if len(l.entries) == 0 || l.entries[0].began != 0 {
		return 0, false
	}
	return l.entries[0].term, true
}

// fold makes one entry of the terms up to floor, and reports whether there were any.
func (l *ledger) fold(floor uint64) bool {
	sum, n := entry{term: floor}, 0
	for ; n < len(l.entries) && l.entries[n].term <= floor; n++ {
		sum.last = max(sum.last, l.entries[n].last)
		sum.charged.units = addSigned(sum.charged.units, l.counted(&l.entries[n]))
	}
	if n > 0 {
		l.entries = slices.Replace(l.entries, 0, n, sum)
	}
	return n > 0
}

func (l *ledger) trim() {
	if over := len(l.entries) - MaxTerms; over > 0 {
		l.fold(l.entries[over].term)
	}
}

// merge takes in another ledger of the same window, and takes over its memory.
func (l *ledger) merge(o *ledger) {
	l.learn(o.base, o.setAt)
	o.learn(l.base, l.setAt)
	l.keep = max(l.keep, o.keep)
	if o.limit.N < l.limit.N {
		l.limit = o.limit
	}
	ours, folded := l.floor()
	if theirs, foldedToo := o.floor(); folded || foldedToo {
		l.fold(max(ours, theirs))
		o.fold(max(ours, theirs))
	}
	for _, theirs := range o.entries {
		i, known := slices.BinarySearchFunc(l.entries, theirs, compareEntries)
		if !known {
			l.entries = slices.Insert(l.entries, i, theirs)
			continue
		}
		e := &l.entries[i]
		e.last, e.charged, e.erased = max(e.last, theirs.last), e.charged.newer(theirs.charged), e.erased.newer(theirs.erased)
	}
	l.trim()
}
