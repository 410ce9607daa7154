package state

import (
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

// Stamp orders the changes to a key. It is Unix time in nanoseconds, or as much later as it
// takes to follow all that its writer had seen.
type Stamp int64

// StampStep is the least gap between two changes. It leaves each window that one change opens
// a stamp of its own.
const StampStep = 16

// StampAfter gives the stamp of a change made at a wall time by somebody who has seen another.
func StampAfter(seen Stamp, wall int64) Stamp {
	return max(Stamp(wall), spec.Plus(seen, StampStep)) &^ (StampStep - 1)
}

// The writers that are no run of deciding.
const (
	Folded   uint64 = iota // stands for the cells that were added up to make room
	ByHand                 // SetUsed
	Imported               // usage that was stored without its writer
	FirstWriter
)

// Now is one reading of a member's clocks, and who is making a change then.
type Now struct {
	// Mono is the time since an arbitrary moment. Every instant that is a Duration is on this
	// scale, but for the end of a calendar window.
	Mono time.Duration
	Wall int64 // Unix time in nanoseconds

	Writer uint64
	Stamp  Stamp // later than the Clock of the key that is being changed
	Alone  bool  // the key has no copies, so nothing is kept only to overrule one
	// Fallback means that the writer is no primary, and may lack any of the key's state.
	Fallback bool
	Primary  bool // this member leads the key's partition, or is being handed it
	// AsIssued means that a change by hand keeps the date that its caller gave it, even behind others.
	AsIssued bool
}

// After is the instant d from now.
func (now Now) After(d time.Duration) time.Duration { return spec.Plus(now.Mono, d) }

// Before is the reading of d earlier.
func (now Now) Before(d time.Duration) Now {
	now.Mono, now.Wall = now.Mono-d, now.Wall-int64(d)
	return now
}

// Until is how long remains before the instant t.
func (now Now) Until(t time.Duration) time.Duration {
	switch {
	case t == spec.Forever:
		return t
	case t <= now.Mono:
		return 0
	}
	return spec.Plus(t, -now.Mono)
}

// Instant is what Mono read, or will read, at a wall time.
func (now Now) Instant(wall int64) time.Duration {
	return now.Mono + min(max(time.Duration(max(wall, 0)-now.Wall), -spec.MaxPeriod), spec.MaxPeriod)
}
