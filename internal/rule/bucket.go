package rule

import (
	"math"
	"math/bits"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// Token and leaky buckets both have a level that charges raise and time drains. A token bucket
// admits while the level stays within its burst; a leaky bucket only when the level is zero.
//
// A writer that charges a bucket also takes off its own cell what has drained since the window's
// last charge. The level is then the sum of the cells, as any other usage is.

// level is whole + part/Per units. It is exact, so no rate drifts.
type level struct{ whole, part int64 }

func (a level) less(b level) bool {
	return a.whole < b.whole || a.whole == b.whole && a.part < b.part
}

func (a level) plus(b level, per time.Duration) level {
	if a.part+b.part >= int64(per) {
		return level{spec.Plus(spec.Plus(a.whole, b.whole), 1), a.part + b.part - int64(per)}
	}
	return level{spec.Plus(a.whole, b.whole), a.part + b.part}
}

func (a level) negated(per time.Duration) level {
	if a.part == 0 {
		return level{-a.whole, 0}
	}
	return level{spec.Plus(-a.whole, -1), int64(per) - a.part}
}

// minus stops at zero.
func (a level) minus(b level, per time.Duration) level {
	if !b.less(a) {
		return level{}
	}
	return a.plus(b.negated(per), per)
}

func (a level) ceiling() int64 { return spec.Plus(a.whole, min(a.part, 1)) }

func drained(d time.Duration, n int64, per time.Duration) (a level) {
	a.whole, a.part = spec.Drained(d, n, per)
	return a
}

// drainTime is how long a takes to reach zero, rounded up to a nanosecond.
func (a level) drainTime(n int64, per time.Duration) time.Duration {
	if a == (level{}) {
		return 0
	}
	hi, lo := bits.Mul64(uint64(a.whole), uint64(per))
	lo, carry := bits.Add64(lo, uint64(a.part)+uint64(n)-1, 0)
	if hi += carry; hi >= uint64(n) {
		return spec.Forever
	}
	d, _ := bits.Div64(hi, lo, uint64(n))
	return time.Duration(min(d, math.MaxInt64))
}

// rate is the faster of the caller's and the one last charged at. A higher tier so applies at
// once, and a bucket is empty for every tier by the time it is dropped.
func rate(c *state.Counter, l *spec.Limit) int64 {
	if c == nil {
		return l.N
	}
	return max(l.N, c.Limit.N)
}

func windowLevel(w state.Window, n int64, per, at time.Duration) level {
	return level{w.Units, w.Part}.minus(drained(at-w.At, n, per), per)
}

// levelOf reads a counter, which may be nil. It has more than one window only after a merge.
func levelOf(c *state.Counter, l *spec.Limit, at time.Duration) (sum level) {
	for w := range c.Windows {
		sum = sum.plus(windowLevel(w, rate(c, l), l.Per, at), l.Per)
	}
	return sum
}

func waitBucket(c *state.Counter, l *spec.Limit, ahead, cost int64, at time.Duration) time.Duration {
	excess := levelOf(c, l, at)
	if excess.whole = spec.Plus(excess.whole, ahead); l.Kind == spec.Token {
		excess = excess.minus(level{whole: l.Burst - cost}, l.Per)
	}
	return excess.drainTime(rate(c, l), l.Per)
}

// maxCatchUp is the most lateness made up for, so that a long pause ends in no flood.
const maxCatchUp = 10 * time.Millisecond

// firstFit is the earliest instant, at most late ago, at which a cost that fits now did.
func firstFit(c *state.Counter, l *spec.Limit, cost int64, late time.Duration, now state.Now) time.Duration {
	at := now.Mono - min(late, maxCatchUp)
	for w := range c.Windows {
		at = max(at, w.At)
	}
	return min(spec.Plus(at, waitBucket(c, l, 0, cost, at)), now.Mono)
}

func addLevel(cell *state.Cell, a level, per time.Duration) {
	sum := level{cell.Units, cell.Part}.plus(a, per)
	cell.Units, cell.Part = sum.whole, sum.part
}

// chargeBucket adds units at an instant, whether or not they fit.
func chargeBucket(c *state.Counter, l *spec.Limit, fresh state.Stamp, units int64, at time.Duration, now state.Now) *state.Cell {
	n := rate(c, l)
	var open state.Window
	for w := range c.Windows {
		if windowLevel(w, n, l.Per, at) != (level{}) {
			open = w
		}
	}
	var cell *state.Cell
	if open.ID != 0 {
		cell = c.Write(open.ID, at, now)
		addLevel(cell, drained(at-open.At, n, l.Per).negated(l.Per), l.Per)
		if at = max(at, open.At); cell.Span > 0 {
			cell.Span = spec.Plus(cell.Span, at-open.At)
		} else {
			cell.Span = min(spec.Plus(cell.Span, cell.At-open.At), 0)
		}
	} else {
		// A cell below zero is a refund that waits for its charge.
		refunded := func(last state.Window) bool { return last.Cells[0].Keep > 0 && last.Cells[0].Units >= 0 }
		cell = c.Write(reusable(c, fresh, refunded, now), at, now)
		if cell.Units, cell.Part = 0, 0; cell.Window == fresh {
			cell.Span = 0
		}
	}
	cell.Units, cell.At, cell.Keep = spec.Plus(cell.Units, units), at, max(cell.Keep-(at-cell.At), 0)
	return cell
}

// adjustBucket gives back, or for positive units takes again, no more than a charge still adds
// to the level. Once the bucket might have run dry, time has refunded the rest already.
func adjustBucket(cell *state.Cell, l *spec.Limit, r *state.Receipt, backlog time.Duration, cost, units int64, now state.Now) {
	age := time.Duration(max(now.Wall-r.Wall, 0))
	change := level{whole: max(cost, -cost)}.minus(drained(age, l.N, l.Per), l.Per)
	if left := drained(backlog-age, l.N, l.Per); change.less(left) {
		change = left
	}
	if most := (level{whole: max(units, -units)}); most.less(change) {
		change = most
	}
	if units < 0 {
		change = change.negated(l.Per)
	}
	addLevel(cell, change, l.Per)
}

// outlast has a bucket's cell kept for as long as a copy that lacks a refund could have a level.
func outlast(cell *state.Cell, w state.Window, l *spec.Limit, backlog time.Duration) {
	before := level{w.Units, w.Part}.drainTime(l.N, l.Per)
	cell.Keep = max(cell.Keep, spec.Plus(max(before, backlog), max(w.At-cell.At, 1)))
}
