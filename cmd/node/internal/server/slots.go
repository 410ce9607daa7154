package server

import (
	"slices"
	"sync"
)

// sweepEvery is how many calls may take slots between two sweeps, beyond as many as the last one left.
const sweepEvery = 64

// slots bounds the calls under way. It finds those that have ended by sweeping, since to be
// told of each end would cost a call a goroutine and six allocations.
type slots struct {
	most int64

	mu      sync.Mutex
	calls   []slotted
	taken   int64
	sweepAt int
}

type slotted struct {
	n     int64
	ended <-chan struct{}
}

// take takes n slots until ended is closed, or reports that too few are left.
func (s *slots) take(n int64, ended <-chan struct{}) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taken+n > s.most || len(s.calls) >= s.sweepAt {
		s.sweep()
	}
	if s.taken+n > s.most {
		return false
	}
	s.calls, s.taken = append(s.calls, slotted{n, ended}), s.taken+n
	return true
}

func (s *slots) sweep() {
	s.calls = slices.DeleteFunc(s.calls, func(c slotted) bool {
		select {
		case <-c.ended:
			s.taken -= c.n
			return true
		default:
			return false
		}
	})
	s.sweepAt = 2*len(s.calls) + sweepEvery
}
