package leadership

import (
	"iter"
	"math/bits"

	"github.com/ringfence/ringfence/ring"
)

// set is a set of partitions.
type set struct {
	words  [ring.Partitions / 64]uint64
	len    int
	cursor int
}

func (s *set) has(p int) bool { return s.words[p/64]&(1<<(p%64)) != 0 }

func (s *set) add(p int) {
	if !s.has(p) {
		s.words[p/64] |= 1 << (p % 64)
		s.len++
	}
}

func (s *set) remove(p int) bool {
	if !s.has(p) {
		return false
	}
	s.words[p/64] &^= 1 << (p % 64)
	s.len--
	return true
}

// drain removes and yields members. It resumes past where it stopped, so that
// stopping early starves nobody.
func (s *set) drain() iter.Seq[int] {
	return func(yield func(int) bool) {
		for s.len > 0 {
			rest := s.words[s.cursor/64] >> (s.cursor % 64)
			if rest == 0 {
				s.cursor = (s.cursor/64 + 1) * 64 % ring.Partitions
				continue
			}
			p := s.cursor + bits.TrailingZeros64(rest)
			s.cursor = (p + 1) % ring.Partitions
			s.remove(p)
			if !yield(p) {
				return
			}
		}
	}
}
