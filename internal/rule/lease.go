package rule

import (
	"math"
	"time"
)

const (
	// MaxLease is the longest that leased units may be spent for.
	MaxLease = 100 * time.Millisecond
	// leaseShare is the part of what remains that one lease may take, so that
	// leases shrink to nothing before the quota does.
	leaseShare = 8
)

// spare is the most that may be leased along with cost.
func (s *State) spare(p *Policy, meters []*Meter, cost int64, now Now) int64 {
	least := int64(math.MaxInt64)
	for _, m := range meters {
		if m.Kind == Leaky || m.Kind == Concurrent || s.usesLedger(p, m, now) {
			return 0
		}
		least = min(least, s.Find(&m.Limit).read(&m.Limit, now).remaining)
	}
	return max(least-cost, 0) / leaseShare
}

// coverLease says how long units charged just now may be spent for: never past
// the window that counts them. A sliding window dates them at that end.
func (s *State) coverLease(meters []*Meter, now Now) time.Duration {
	life := MaxLease
	for _, m := range meters {
		switch c := s.Find(&m.Limit); m.Kind {
		case Fixed, Calendar:
			_, left := c.readWindow(now)
			life = min(life, left)
		case Sliding:
			life = min(life, now.Until(c.lastJoin()))
			newest := &c.detail.batches[len(c.detail.batches)-1]
			newest.At = max(newest.At, now.Mono+life)
		}
	}
	return life
}
