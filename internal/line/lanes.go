package line

import (
	"cmp"
	"container/heap"
	"math"
)

// Order says which tenant of a class goes first.
type Order uint8

// The orders.
const (
	ByServed Order = iota
	ByHeld         // and then by Served
	orders
)

// maxOvertaken bounds the search for an Overtaker.
const maxOvertaken = 64

// Rank is what a tenant has had, for its weight. After a change, call [Line.Reorder].
type Rank struct{ Served, Held float64 }

// lane is the waiters of one tenant in one class.
type lane[T any] struct {
	class      *class[T]
	rank       *Rank
	head, tail *Place[T]
	len        int
	cost       float64     // of all its waiters; an int64 could overflow
	at         [orders]int // in its class's heaps
}

func (n *lane[T]) before(o *lane[T], order Order) bool {
	if order == ByHeld && n.rank.Held != o.rank.Held {
		return n.rank.Held < o.rank.Held
	}
	return cmp.Or(cmp.Compare(n.rank.Served, o.rank.Served), cmp.Compare(n.head.number, o.head.number)) < 0
}

// lanes is a heap.
type lanes[T any] struct {
	order Order
	all   []*lane[T]
}

func (h *lanes[T]) Len() int           { return len(h.all) }
func (h *lanes[T]) Less(i, j int) bool { return h.all[i].before(h.all[j], h.order) }

func (h *lanes[T]) Swap(i, j int) {
	h.all[i], h.all[j] = h.all[j], h.all[i]
	h.all[i].at[h.order], h.all[j].at[h.order] = i, j
}

func (h *lanes[T]) Push(x any) {
	n := x.(*lane[T])
	n.at[h.order], h.all = len(h.all), append(h.all, n)
}

func (h *lanes[T]) Pop() any {
	last := len(h.all) - 1
	h.all[last], h.all = nil, h.all[:last]
	return nil
}

func (c *class[T]) laneOf(rank *Rank) *lane[T] {
	if rank == nil {
		return &c.plain
	}
	return c.ranked[rank]
}

func (c *class[T]) add(p *Place[T], rank *Rank) {
	n := c.laneOf(rank)
	if n == nil {
		n = &lane[T]{class: c, rank: rank}
	}
	if p.lane, p.prev = n, n.tail; n.tail == nil {
		n.head = p
	} else {
		n.tail.next = p
	}
	n.tail, n.len, n.cost = p, n.len+1, n.cost+float64(p.cost)
	if rank == nil || n.len > 1 {
		return
	}
	if c.ranked == nil {
		c.ranked = map[*Rank]*lane[T]{}
	}
	c.ranked[rank] = n
	for order := range orders {
		c.heaps[order].order = order
		heap.Push(&c.heaps[order], n)
	}
}

func (c *class[T]) remove(p *Place[T]) {
	n := p.lane
	if n.rank != nil && n.len == 1 {
		delete(c.ranked, n.rank)
		for order := range orders {
			heap.Remove(&c.heaps[order], n.at[order])
		}
	}
	if p.prev == nil {
		n.head = p.next
	} else {
		p.prev.next = p.next
	}
	if p.next == nil {
		n.tail = p.prev
	} else {
		p.next.prev = p.prev
	}
	p.lane, p.prev, p.next = nil, nil, nil
	if n.len, n.cost = n.len-1, n.cost-float64(p.cost); n.len == 0 {
		n.cost = 0
	} else if n.rank != nil {
		c.fix(n)
	}
}

func (c *class[T]) fix(n *lane[T]) {
	for order := range orders {
		heap.Fix(&c.heaps[order], n.at[order])
	}
}

// Reorder moves the waiters of a rank that has changed.
func (l *Line[T]) Reorder(rank *Rank) {
	for _, c := range l.classes {
		if n := c.ranked[rank]; n != nil {
			c.fix(n)
		}
	}
}

// LeastServed is the least that a tenant has had among those waiting in a class, or +Inf if none is.
func (l *Line[T]) LeastServed(className string) float64 {
	if c := l.find(className); c != nil && len(c.ranked) > 0 {
		return c.heaps[ByServed].all[0].rank.Served
	}
	return math.Inf(1)
}

// Overtaker gives the first waiter of p's class that costs at most so much and heads its tenant's lane, or nil.
func (l *Line[T]) Overtaker(p *Place[T], most int64) *Place[T] {
	h := &p.lane.class.heaps[l.Order]
	var best *lane[T]
	for next, seen := append(make([]int, 0, 2*maxOvertaken+1), 0), 0; seen < min(len(next), maxOvertaken); seen++ {
		switch i := next[seen]; {
		case i >= len(h.all):
		case h.all[i].head.cost > most:
			next = append(next, 2*i+1, 2*i+2)
		case best == nil || h.all[i].before(best, l.Order):
			best = h.all[i]
		}
	}
	if best == nil {
		return nil
	}
	return best.head
}
