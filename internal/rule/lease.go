package rule

import (
	"math"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

const (
	// MaxLease is the longest that leased units may be spent for.
	MaxLease = 100 * time.Millisecond
	// leaseShare is the part of what remains that one lease may take, so that leases shrink to
	// nothing before the quota does.
	leaseShare = 8
)

// spare is the most that may be leased along with cost. Usage that is billed is never leased.
func spare(s *state.State, meters []*spec.Meter, cost int64, now state.Now) int64 {
	least := int64(math.MaxInt64)
	for _, m := range meters {
		c := s.Find(&m.Limit, false)
		if w, open := openWindow(c, &m.Limit, now); m.Kind == spec.Leaky || m.Kind == spec.Concurrent || m.PerCall || m.Kind == spec.Calendar && open && isBilled(w) {
			return 0
		}
		used, _ := read(c, &m.Limit, now)
		least = min(least, max(m.Quota()-used, 0))
	}
	return max(least-cost, 0) / leaseShare
}

// coverLease says how long units charged just now may be spent for: never past the window that
// counts them. A sliding window dates them at that end.
func coverLease(s *state.State, meters []*spec.Meter, r *state.Receipt, now state.Now) time.Duration {
	life := MaxLease
	for i, m := range meters {
		c := s.Find(&m.Limit, false)
		switch w, _ := c.Window(r.Windows.At(i)); m.Kind {
		case spec.Fixed, spec.Calendar:
			life = min(life, windowLasts(&m.Limit, w.At, now))
		case spec.Sliding:
			life = min(life, now.Until(lastJoin(&m.Limit, w)))
			cell, later := c.Write(w.ID, w.At, now), max(now.Mono+life-w.At, 0)
			cell.At, cell.Part = w.At+later, w.Part+int64(later)
		}
	}
	return life
}
