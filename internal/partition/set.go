package partition

import (
	"math/bits"
	"sync/atomic"
)

// Set is a set of partitions, to which any goroutine may add while one takes.
type Set struct {
	words [Count / 64]atomic.Uint64
	next  int // the word that Take goes on from
}

// Add puts p in the set.
func (s *Set) Add(p int) {
	if word, bit := &s.words[p/64], uint64(1)<<(p%64); word.Load()&bit == 0 {
		word.Or(bit)
	}
}

// Take removes and yields the members, each once. If it is stopped, it resumes further on
// the next time, so that stopping early starves nobody.
func (s *Set) Take(yield func(int) bool) {
	for range s.words {
		i := s.next
		s.next = (i + 1) % len(s.words)
		if s.words[i].Load() == 0 {
			continue
		}
		for word := s.words[i].Swap(0); word != 0; {
			bit := bits.TrailingZeros64(word)
			if word &= word - 1; !yield(64*i + bit) {
				s.words[i].Or(word)
				return
			}
		}
	}
}
