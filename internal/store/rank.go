package store

import (
	"container/heap"
	"math"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ringfence/ringfence/internal/rule"
)

// rank orders keys by how much evicting one would lose.
type rank uint8

const (
	seenOnce rank = iota
	seenAgain
	protected // never evicted
)

func rankOf(e *entry, now rule.Now) rank {
	switch {
	case e.state.Protected(now):
		return protected
	case e.repeated:
		return seenAgain
	}
	return seenOnce
}

// group is one policy's keys in one shard that may be evicted.
type group struct {
	policy string
	// order also has keys that came to be protected, until eviction meets them, so that a
	// lock begins and ends without allocating.
	order     *simplelru.LRU[*entry, struct{}]
	size      int // without those
	newcomers int // of rank seenOnce
	place     int // in the heap
}

// groups is a heap, with the largest group on top.
type groups struct {
	byPolicy map[string]*group
	heap     []*group
}

func (g *groups) Len() int           { return len(g.heap) }
func (g *groups) Less(i, j int) bool { return g.heap[i].size > g.heap[j].size }

func (g *groups) Swap(i, j int) {
	g.heap[i], g.heap[j] = g.heap[j], g.heap[i]
	g.heap[i].place, g.heap[j].place = i, j
}

func (g *groups) Push(x any) { g.heap = append(g.heap, x.(*group)) }

func (g *groups) Pop() any {
	last := len(g.heap) - 1
	gone := g.heap[last]
	g.heap[last], g.heap = nil, g.heap[:last]
	return gone
}

func (g *groups) open(policy string) *group {
	if found := g.byPolicy[policy]; found != nil {
		return found
	}
	// The bound is on all groups together, and evict chooses the victim, so this one never
	// fills. A positive size cannot fail.
	order, _ := simplelru.NewLRU[*entry, struct{}](math.MaxInt, nil)
	made := &group{policy: strings.Clone(policy), order: order, place: len(g.heap)}
	if g.byPolicy == nil {
		g.byPolicy = map[string]*group{}
	}
	g.byPolicy[made.policy] = made
	heap.Push(g, made)
	return made
}

// enrol gives a rank to a key that has none.
func (sh *shard) enrol(e *entry, r rank) {
	if e.rank = r; r == protected {
		sh.store.protected.Add(1)
		return
	}
	g := sh.groups.open(e.policy())
	g.order.Add(e, struct{}{})
	if g.size++; r == seenOnce {
		g.newcomers++
	}
	heap.Fix(&sh.groups, g.place)
	sh.evictable.Add(1)
}

// withdraw takes a key's rank away. It keeps its place in the order.
func (sh *shard) withdraw(e *entry) {
	if e.rank == protected {
		sh.store.protected.Add(-1)
		return
	}
	g := sh.groups.byPolicy[e.policy()]
	if g.size--; e.rank == seenOnce {
		g.newcomers--
	}
	heap.Fix(&sh.groups, g.place)
	sh.evictable.Add(-1)
}

// unlist takes a key that no group counts out of the order, if it is there.
func (g *groups) unlist(e *entry) {
	if found := g.byPolicy[e.policy()]; found != nil && found.order.Remove(e) && found.order.Len() == 0 {
		heap.Remove(g, found.place)
		delete(g.byPolicy, found.policy)
	}
}

func (sh *shard) rerank(e *entry, now rule.Now) {
	switch r := rankOf(e, now); {
	case r == e.rank:
	case e.rank == seenOnce && r == seenAgain:
		sh.groups.byPolicy[e.policy()].newcomers--
		e.rank = r
	default:
		sh.withdraw(e)
		sh.enrol(e, r)
	}
}
