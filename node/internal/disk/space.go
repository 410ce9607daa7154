package disk

// space bounds a file. Batches can only be deleted from the oldest on, so once they take more than
// twice the state, shelves are rewritten whole, in turn, at twice the pace of the changes.
type space struct {
	slack   int
	shelves []shelf
	turn    int // the shelf to rewrite next

	first uint64 // the oldest batch in the file
	costs []int  // of each batch from that on
	needs []int  // how many shelves have each of those, and the next, as their oldest
	taken int    // the sum of costs
	state int    // the sum of the shelves' latest whole pieces
	debt  int    // bytes of changes in the last batch
}

type shelf struct {
	needs        uint64 // the oldest batch that it cannot do without, or 0
	whole, since int    // bytes of its latest whole piece, and of those after it
	rewriting    bool
}

func newSpace(slack int) space {
	return space{slack: slack, shelves: make([]shelf, shelfCount), first: 1, needs: []int{0}}
}

func (s *space) number() uint64 { return s.first + uint64(len(s.costs)) }

// add notes a piece of the next batch.
func (s *space) add(p *piece, size int) {
	sh := &s.shelves[p.shelf]
	if p.whole {
		if sh.rewriting {
			s.debt -= size
		}
		if s.state -= sh.whole; sh.needs != 0 {
			s.needs[sh.needs-s.first]--
		}
		if *sh = (shelf{}); len(p.records) == 0 && p.began == 0 {
			return
		}
		sh.whole = size
		s.state += size
	} else {
		sh.since += size
	}
	if sh.needs == 0 {
		sh.needs = s.number()
		s.needs[len(s.costs)]++
	}
}

// endBatch gives the number of the batch that has been added to, and of the oldest still needed.
func (s *space) endBatch(size int) (number, first uint64) {
	cost := size + pageBytes
	number, s.costs, s.needs = s.number(), append(s.costs, cost), append(s.needs, 0)
	s.taken, s.debt = s.taken+cost, s.debt+cost
	for ; s.first < number && s.needs[0] == 0; s.first++ {
		s.taken, s.costs, s.needs = s.taken-s.costs[0], s.costs[1:], s.needs[1:]
	}
	return number, s.first
}

// reclaim names the shelves to rewrite in the next batch.
func (s *space) reclaim(rewrite func(shelf int)) {
	owed := 2 * s.debt
	if s.debt = 0; s.taken <= 2*s.state+s.slack {
		return
	}
	for n := 0; n < shelfCount && owed > 0; n, s.turn = n+1, (s.turn+1)%shelfCount {
		if sh := &s.shelves[s.turn]; sh.needs != 0 {
			sh.rewriting, owed = true, owed-sh.whole-sh.since
			rewrite(s.turn)
		}
	}
}
