package rule

import (
	"math"
	"time"
)

// Forever is the duration, and the instant, that never comes.
const Forever time.Duration = math.MaxInt64

// Now is one reading of a member's clocks.
type Now struct {
	// Mono is the time since an arbitrary moment. Every instant that a State
	// holds as a Duration is on this scale.
	Mono time.Duration
	// Wall is Unix time in nanoseconds. It may be left 0 for a decision that neither
	// its Policy nor its State needs it for: stored calendar windows then count as still open.
	Wall int64
	// Term names the unbroken run of holding in which the key is being changed. It is 0
	// where a key has no copies, and so needs no tombstones.
	Term uint64
}

// termRandomBits is the part of a term that tells apart those begun in one millisecond.
const termRandomBits = 22

// NewTerm names a term that begins at wall. Terms are never 0, and a later one is greater.
func NewTerm(wall int64, random uint64) uint64 {
	began := min(max(wall/int64(time.Millisecond), 1), 1<<(64-termRandomBits)-1)
	return uint64(began)<<termRandomBits | random&(1<<termRandomBits-1)
}

// plus adds a non-negative b, and stops at the largest value. That value stands for
// no end, so adding it gives no end even from an instant before zero.
func plus[T ~int64](a, b T) T {
	if sum := a + b; sum >= a && b != math.MaxInt64 {
		return sum
	}
	return math.MaxInt64
}

// times multiplies non-negative values, and stops at Forever.
func times(n int64, d time.Duration) time.Duration {
	if d > 0 && n > int64(Forever/d) {
		return Forever
	}
	return time.Duration(n) * d
}

// After is the instant d from now.
func (now Now) After(d time.Duration) time.Duration { return plus(now.Mono, d) }

// Until is how long remains before the instant t.
func (now Now) Until(t time.Duration) time.Duration {
	switch {
	case t == Forever:
		return Forever
	case t <= now.Mono:
		return 0
	}
	return t - now.Mono
}

// Ahead is how far now's Mono is ahead of that of another member or run, whose clocks once read
// then. The wall clock says how long ago that was, and it is taken to be no later than now.
func (now Now) Ahead(then Now) time.Duration {
	age := min(time.Duration(now.Wall-min(max(then.Wall, 0), now.Wall)), MaxPeriod)
	return now.Mono - age - then.Mono
}

// untilWall is Until for a wall-clock time.
func (now Now) untilWall(t int64) time.Duration {
	return Now{Mono: time.Duration(now.Wall)}.Until(time.Duration(t))
}
