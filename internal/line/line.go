// Package line orders the waiters for one key: classes by weight and cost, the tenants in
// a class by what they have had, and each tenant first in, first out. It has no clock and no lock.
//
// Among classes it is self-clocked fair queueing. The head of each class has a price, its cost over
// the class's weight, and the head with least left to pay goes next. Whatever it paid
// is credited to every other class that was waiting, so none starves, and a class
// that was idle has saved nothing up. Each step costs the same however many wait for one tenant.
package line

import (
	"math"
	"slices"
)

// priceScale is divisible by 1 to 16, which keeps the prices of usual weights exact.
const priceScale = 720720

// Line is a weighted queue. The zero value is empty.
type Line[T any] struct {
	Order   Order
	classes []*class[T] // only those with waiters
	len     int
	joined  uint64
}

// Place is one waiter's place in a Line.
type Place[T any] struct {
	Value      T
	cost       int64
	number     uint64
	lane       *lane[T] // nil once it has left
	prev, next *Place[T]
}

// Rank is the one that the waiter joined with.
func (p *Place[T]) Rank() *Rank { return p.lane.rank }

// Class is the one that the waiter joined.
func (p *Place[T]) Class() string { return p.lane.class.name }

type class[T any] struct {
	name   string
	weight int
	credit float64
	plain  lane[T] // those with no Rank, who go first
	ranked map[*Rank]*lane[T]
	heaps  [orders]lanes[T]
}

func (c *class[T]) head(o Order) *Place[T] {
	if c.plain.head != nil {
		return c.plain.head
	}
	return c.heaps[o].all[0].head
}

func (c *class[T]) owes(p *Place[T]) float64 {
	return float64(p.cost)*priceScale/float64(c.weight) - c.credit
}

// Len is the number waiting.
func (l *Line[T]) Len() int { return l.len }

// Classes is the number of classes that have waiters.
func (l *Line[T]) Classes() int { return len(l.classes) }

// Cost gives the number and the total cost of those waiting with no Rank.
func (l *Line[T]) Cost() (waiting int, cost int64) {
	var sum float64
	for _, c := range l.classes {
		waiting, sum = waiting+c.plain.len, sum+c.plain.cost
	}
	return waiting, whole(waiting, sum)
}

// Lane gives the number and the total cost of those waiting in one class with one rank, which may be nil.
func (l *Line[T]) Lane(className string, rank *Rank) (waiting int, cost int64) {
	if c := l.find(className); c != nil {
		if n := c.laneOf(rank); n != nil {
			return n.len, whole(n.len, n.cost)
		}
	}
	return 0, 0
}

// HasClass reports whether anybody waits in a class.
func (l *Line[T]) HasClass(name string) bool { return l.find(name) != nil }

func whole(waiting int, cost float64) int64 {
	return int64(min(max(cost, float64(min(waiting, 1))), math.MaxInt64/2))
}

func (l *Line[T]) find(name string) *class[T] {
	for _, c := range l.classes {
		if c.name == name {
			return c
		}
	}
	return nil
}

// Join adds a waiter of positive cost, whose rank may be nil. A class has the weight that its latest waiter gave.
func (l *Line[T]) Join(value T, className string, weight int, cost int64, rank *Rank) *Place[T] {
	c := l.find(className)
	if c == nil {
		c = &class[T]{name: className}
		c.plain.class = c
		l.classes = append(l.classes, c)
	}
	c.weight = weight
	l.len++
	l.joined++
	p := &Place[T]{Value: value, cost: cost, number: l.joined}
	c.add(p, rank)
	return p
}

// Next is the waiter whose turn it is, or nil. The heavier class wins a tie.
func (l *Line[T]) Next() (next *Place[T]) {
	least := 0.0
	for _, c := range l.classes {
		head := c.head(l.Order)
		if owes := c.owes(head); next == nil || owes < least || owes == least && c.weight > next.lane.class.weight {
			next, least = head, owes
		}
	}
	return next
}

// Heads yields the next waiter of each class.
func (l *Line[T]) Heads(yield func(*Place[T]) bool) {
	for _, c := range l.classes {
		if !yield(c.head(l.Order)) {
			return
		}
	}
}

// Serve removes a waiter that Next, Heads or Overtaker gave, and counts its turn.
func (l *Line[T]) Serve(p *Place[T]) {
	paid := p.lane.class.owes(p)
	for _, c := range l.classes {
		c.credit += max(paid, 0)
	}
	p.lane.class.credit = max(-paid, 0)
	l.Leave(p)
}

// Leave removes a waiter without counting a turn. It reports whether p was still in line.
func (l *Line[T]) Leave(p *Place[T]) bool {
	if p.lane == nil {
		return false
	}
	c := p.lane.class
	l.len--
	if c.remove(p); c.plain.len+len(c.ranked) == 0 {
		l.classes = slices.DeleteFunc(l.classes, func(other *class[T]) bool { return other == c })
	}
	return true
}
