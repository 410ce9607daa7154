// Package share divides one key among its tenants. It has no clock and no lock, and what it knows
// stays on the key's primary: shares start afresh when a key moves.
//
// Each tenant has a virtual counter, as in fair queueing: its settled cost over its weight. A tenant that
// has asked for little is lifted to the table's level, so that idleness saves nothing up. How far its counter
// is above that level is its lead. A line serves the lowest counter first. [Table.Wait] makes a tenant with a
// lead leave some of each limit to those with none, who may be yet to ask.
package share

import (
	"container/heap"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/line"
)

const (
	// MaxTenants bounds those of one key that neither wait nor hold slots. Half of them may have a lead.
	// Past that the least lead is forgiven, which keeps the heavy tenants however many light ones there are.
	MaxTenants = 2048

	minHalfLife, maxHalfLife = 10 * time.Second, 10 * time.Minute
	// A key on which no call has named a tenant for so long is no longer shared.
	sharedFor = 2 * maxHalfLife
)

// Tenant is what a Table knows of one tenant. It is good until the next Find, or while it waits.
type Tenant struct {
	line.Rank
	Waiting int

	name           string
	weight         float64
	at             int // in the Table's heap, or -1 with no lead
	slots          int64
	asked, settled float64 // of late
}

// Table is the tenants of one key. The zero value has none.
type Table struct {
	byName map[string]*Tenant
	all    []*Tenant
	hand   int // in all: the next to be looked at for reuse
	pinned int // waiters, and holders of slots

	level   float64
	top     float64 // the greatest counter
	ahead   counters
	weights float64 // of those ahead
	leads   float64 // their sum, in cost
	memory  float64 // the most that they may come to

	roomShort bool // the latest request did not fit some limit

	recent
	saving
	slots
}

// recent figures are halved once in each half life.
type recent struct {
	halfLife, since, last time.Duration
	asked, greediest      float64 // in all, and by one tenant
	settled, admitted     float64
	contendedUntil        time.Duration
	classes               map[string]float64 // the cost that each has been admitted, for its weight
	namedAt               time.Duration      // when a call last named a tenant
}

// Len is the number of tenants that are remembered.
func (t *Table) Len() int { return len(t.all) }

// Idle reports whether nothing that the table knows can matter any longer.
func (t *Table) Idle(now time.Duration) bool {
	return t.pinned == len(t.holders) && now > max(min(t.last+2*t.halfLife, t.namedAt+sharedFor), t.heldUntil)
}

// Find gives a tenant, and adds it if need be. With a weight of 0 it keeps the one that it has.
func (t *Table) Find(name string, weight int, now time.Duration) *Tenant {
	if t.age(now); name != "" {
		t.namedAt = now
	}
	n := t.byName[name]
	if n == nil {
		n = t.spare()
		*n = Tenant{name: strings.Clone(name), weight: 1, at: -1}
		t.byName[n.name] = n
	}
	if n.at < 0 && n.Waiting == 0 {
		n.Served = t.level
	}
	if w := float64(weight); weight > 0 && w != n.weight {
		if n.at >= 0 { // it keeps its lead
			t.weights += w - n.weight
			t.move(n, t.level+t.lead(n)/w)
			heap.Fix(&t.ahead, n.at)
		}
		n.weight, n.Held = w, float64(n.slots)/w
	}
	return n
}

// spare gives a record that is not in use: past the bound, that of a tenant with nothing to remember.
func (t *Table) spare() *Tenant {
	if t.byName == nil {
		t.byName = map[string]*Tenant{}
	}
	if len(t.all) < MaxTenants+t.pinned {
		t.all = append(t.all, new(Tenant))
		return t.all[len(t.all)-1]
	}
	for {
		t.hand = (t.hand + 1) % len(t.all)
		if n := t.all[t.hand]; n.at < 0 && n.Waiting == 0 && n.slots == 0 {
			delete(t.byName, n.name)
			return n
		}
	}
}

func (t *Table) age(now time.Duration) {
	if t.last = now; t.halfLife == 0 {
		t.halfLife, t.since = minHalfLife, now
	}
	if now-t.since < 2*t.halfLife {
		return
	}
	t.since += (now - t.since) / 2
	t.asked, t.greediest, t.settled, t.admitted = t.asked/2, t.greediest/2, t.settled/2, t.admitted/2
	for class := range t.classes {
		if t.classes[class] /= 2; t.classes[class] < 1e-6 {
			delete(t.classes, class)
		}
	}
	for _, n := range t.all {
		n.asked, n.settled, n.Served = n.asked/2, n.settled/2, n.Served-t.level
	}
	// Counters that grew for ever would lose their precision, and sums that are kept step by step would drift.
	t.level, t.top, t.weights, t.leads = 0, 0, 0, 0
	for _, n := range t.ahead {
		t.top, t.weights, t.leads = max(t.top, n.Served), t.weights+n.weight, t.leads+t.lead(n)
	}
}

// Ask notes a request, whatever its answer.
func (t *Table) Ask(n *Tenant, cost int64) { t.ask(n, float64(cost)) }

func (t *Table) ask(n *Tenant, cost float64) {
	n.asked, t.asked = n.asked+cost, t.asked+cost
	t.greediest = max(t.greediest, n.asked)
}

// Join notes that one of a tenant's callers waits, among tenants whose lowest counter is least.
//
// The counters of a class that is served slowly fall ever further below the level. A tenant that comes to
// such a class is set back as far, or it would have to wait until they had caught up.
func (t *Table) Join(n *Tenant, least float64) {
	if n.Waiting == 0 && least < t.level {
		t.charge(n, (least-t.level)*n.weight)
	}
	n.Waiting, t.pinned = n.Waiting+1, t.pinned+1
}

// Leave notes that one of a tenant's callers has stopped waiting.
func (t *Table) Leave(n *Tenant) { n.Waiting, t.pinned = n.Waiting-1, t.pinned-1 }

// Admit notes an admission.
func (t *Table) Admit(n *Tenant, cost int64) {
	t.admitted++
	t.save(float64(cost), t.rank(n))
	t.count(n, float64(cost))
}

// Settle notes that a tenant's cost has turned out to be so much more, or less.
func (t *Table) Settle(n *Tenant, units int64) {
	// A debt far beyond the table's memory would be forgiven at once, and would swamp its other figures.
	more := min(max(float64(units), -n.settled), 16*max(t.memory, t.mean()))
	t.ask(n, max(more, -n.asked))
	t.count(n, more)
}

func (t *Table) count(n *Tenant, units float64) {
	n.settled, t.settled = n.settled+units, t.settled+units
	t.charge(n, units)
	t.raise()
}

// mean is the cost of a usual request.
func (t *Table) mean() float64 {
	if t.admitted == 0 {
		return 1
	}
	return max(t.settled/t.admitted, 1)
}

// lead is in cost.
func (t *Table) lead(n *Tenant) float64 { return max(n.Served-t.level, 0) * n.weight }

// rank is a tenant's lead for its weight, from 0 to 1 for the greatest.
func (t *Table) rank(n *Tenant) float64 {
	if n.at < 0 || t.top <= t.level {
		return 0
	}
	return min((n.Served-t.level)/(t.top-t.level), 1)
}

func (t *Table) charge(n *Tenant, units float64) {
	t.leads -= t.lead(n)
	t.move(n, n.Served+units/n.weight)
	t.leads += t.lead(n)
	switch isAhead := n.Served > t.level; {
	case isAhead && n.at >= 0:
		heap.Fix(&t.ahead, n.at)
	case isAhead:
		t.weights += n.weight
		heap.Push(&t.ahead, n)
	case n.at >= 0:
		t.weights -= n.weight
		heap.Remove(&t.ahead, n.at)
	}
}

// move sets a counter. If the top one falls, another may be the top, and its next charge says so.
func (t *Table) move(n *Tenant, served float64) {
	if n.Served >= t.top || served > t.top {
		t.top = served
	}
	n.Served = served
}

// raise forgives every tenant alike, for its weight, until the leads are within the table's memory.
// That is how a fluid server would have drained them.
func (t *Table) raise() {
	for len(t.ahead) > 0 {
		least, crowded := t.ahead[0], len(t.ahead) > MaxTenants/2
		step, excess := least.Served-t.level, t.leads-max(t.memory, 4*t.mean()*float64(len(t.ahead)))
		if !crowded && excess < step*t.weights {
			if excess > 0 {
				t.level, t.leads = min(t.level+excess/t.weights, least.Served), t.leads-excess
			}
			return
		}
		t.level, t.leads, t.weights = least.Served, t.leads-step*t.weights, t.weights-least.weight
		heap.Pop(&t.ahead)
	}
	t.leads, t.weights = 0, 0
}

// counters is a heap of tenants, the least served first.
type counters []*Tenant

func (h counters) Len() int           { return len(h) }
func (h counters) Less(i, j int) bool { return h[i].Served < h[j].Served }

func (h counters) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].at, h[j].at = i, j
}

func (h *counters) Push(x any) {
	n := x.(*Tenant)
	n.at, *h = len(*h), append(*h, n)
}

func (h *counters) Pop() any {
	last := len(*h) - 1
	(*h)[last].at, *h = -1, (*h)[:last]
	return nil
}
