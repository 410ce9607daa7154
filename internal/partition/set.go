package partition

import (
	"math/bits"
	"sync/atomic"
)

// Set is a set of partitions, to which any goroutine may add while one takes.
type Set struct {
	words [Count / BlockSize]atomic.Uint64
	next  int // the word that Take goes on from
}

// Add puts p in the set.
func (s *Set) Add(p int) {
	if word, bit := &s.words[p/BlockSize], uint64(1)<<(p%BlockSize); word.Load()&bit == 0 {
		word.Or(bit)
	}
}

// Take removes and yields the members, each once.
func (s *Set) Take(yield func(int) bool) {
	s.TakeBlocks(func(b Block) (Block, bool) {
		for b.Bits != 0 {
			if !yield(b.Pop()) {
				return b, false
			}
		}
		return b, true
	})
}

// BlockSize is how many neighbouring partitions a Block covers.
const BlockSize = 64

// Block is some of the partitions from First on.
type Block struct {
	First int
	Bits  uint64
}

// Pop removes the least, of a block that has one.
func (b *Block) Pop() int {
	p := b.First + bits.TrailingZeros64(b.Bits)
	b.Bits &= b.Bits - 1
	return p
}

// TakeBlocks removes the members a block at a time, and puts back those that take leaves. If take
// stops it, it resumes further on the next time, so that stopping early starves nobody.
func (s *Set) TakeBlocks(take func(Block) (left Block, more bool)) {
	for range s.words {
		i := s.next
		s.next = (i + 1) % len(s.words)
		if s.words[i].Load() == 0 {
			continue
		}
		left, more := take(Block{BlockSize * i, s.words[i].Swap(0)})
		if left.Bits != 0 {
			s.words[i].Or(left.Bits)
		}
		if !more {
			return
		}
	}
}
