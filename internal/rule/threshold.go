package rule

import (
	"math/bits"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// Threshold is a percentage of its quota that a period's usage has reached.
type Threshold struct {
	Limit       spec.Limit
	End         int64
	Percent     int
	Used, Quota int64
}

// NewThresholds gives the thresholds that a key which has been pruned has reached, and notes them, so that each is given
// once. A bill has its policy's percentages, so this serves after a merge as after a call.
func NewThresholds(s *state.State, now state.Now) (reached []Threshold) {
	for a, i := s.Account(), 0; a != nil && i < len(a.Bills); i++ {
		b := &a.Bills[i]
		if n := len(b.NotifyAt); n == 0 || b.Notified >= b.NotifyAt[n-1] || b.Role != state.InForce || b.IsClosed(now.Wall) {
			continue
		}
		_, used := b.Sums()
		quota := spec.Plus(spec.Plus(b.Limit.N, rolledOver(b, b.Limit)), grantsOf(s, b))
		for _, percent := range b.NotifyAt {
			if percent > b.Notified && quota > 0 && reaches(used, quota, percent) {
				b.Notified, reached = percent, append(reached, Threshold{*b.Limit, b.End, percent, used, quota})
			}
		}
	}
	return reached
}

func reaches(used, quota int64, percent int) bool {
	usedHigh, usedLow := bits.Mul64(uint64(used), 100)
	high, low := bits.Mul64(uint64(quota), uint64(percent))
	return usedHigh > high || usedHigh == high && usedLow >= low
}
