package share

import (
	"time"

	"github.com/ringfence/ringfence/internal/line"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// claimLife is how long slots are left free for a tenant that was denied them and does not wait.
const claimLife = time.Second

// slots is who holds a key's Concurrent slots.
type slots struct {
	holders              map[admission]holder
	nextLapse, heldUntil time.Duration
	slotsShort           bool // the latest request found too few
	claim                struct {
		held  float64 // by the claimant, for its weight
		cost  int64
		until time.Duration
	}
}

type admission struct{ writer, number uint64 }

type holder struct {
	*Tenant
	units     int64
	ttl, ends time.Duration
}

// Order says who is to go next: while slots are what is short, the tenant that holds fewest.
func (t *Table) Order() line.Order {
	if t.slotsShort {
		return line.ByHeld
	}
	return line.ByServed
}

// Hold notes that an admission has taken slots of the first of some limits that has any.
func (t *Table) Hold(n *Tenant, r *state.Receipt, meters []*spec.Meter) {
	for _, m := range meters {
		if m.Kind != spec.Concurrent || len(t.holders) >= spec.MaxSlots {
			continue
		}
		if t.holders == nil {
			t.holders = map[admission]holder{}
		}
		h := holder{Tenant: n, units: m.Counted(r.Cost), ttl: m.Per}
		t.keep(admission{r.Writer, r.Number}, h)
		t.pinned++
		n.hold(h.units)
		return
	}
}

func (n *Tenant) hold(units int64) {
	n.slots += units
	n.Held = float64(n.slots) / n.weight
}

func (t *Table) keep(a admission, h holder) {
	if h.ends = t.last + h.ttl; len(t.holders) == 0 || h.ends < t.nextLapse {
		t.nextLapse = h.ends
	}
	t.holders[a], t.heldUntil = h, max(t.heldUntil, h.ends)
}

// Renew notes that an admission's slots have their whole ttl again.
func (t *Table) Renew(r *state.Receipt) {
	a := admission{r.Writer, r.Number}
	if h, ok := t.holders[a]; ok {
		t.keep(a, h)
	}
}

// Release notes that an admission's slots have been freed, and tells changed whose they were.
func (t *Table) Release(r *state.Receipt, changed func(*Tenant)) {
	t.release(admission{r.Writer, r.Number}, changed)
}

func (t *Table) release(a admission, changed func(*Tenant)) {
	if h, ok := t.holders[a]; ok {
		delete(t.holders, a)
		t.pinned--
		h.hold(-h.units)
		changed(h.Tenant)
	}
}

// Lapse is Release for the slots whose ttl has run out.
func (t *Table) Lapse(now time.Duration, changed func(*Tenant)) {
	if len(t.holders) == 0 || now < t.nextLapse {
		return
	}
	t.nextLapse = spec.Forever
	for a, h := range t.holders {
		if h.ends <= now {
			t.release(a, changed)
		} else {
			// Not at each one's own instant, since every look takes in all of them.
			t.nextLapse = min(t.nextLapse, max(h.ends, now+h.ttl/16))
		}
	}
}

func (t *Table) wantSlots(n *Tenant, cost int64) {
	if c := &t.claim; n.Waiting == 0 && (t.last >= c.until || n.Held <= c.held) {
		c.held, c.cost, c.until = n.Held, cost, t.last+claimLife
	}
}

// waitForSlots has a tenant leave room for one that holds fewer.
func (t *Table) waitForSlots(n *Tenant, l *limit) time.Duration {
	c := &t.claim
	if l.room < l.cost {
		t.slotsShort = true
	} else if t.last < c.until && n.Held > c.held+1/n.weight && l.room < l.cost+float64(l.Counted(c.cost)) {
		t.slotsShort = true
		return c.until - t.last
	}
	return 0
}
