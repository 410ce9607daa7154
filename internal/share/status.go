package share

import (
	"cmp"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/least"
)

// MaxListed bounds the tenants that a Status names.
const MaxListed = 20

// Status is how a key is shared. The zero value is a key with no tenants.
type Status struct {
	Tenants   []TenantStatus // those that have had most of late, most first
	Count     int            // of all that have asked of late
	Contended bool
}

// TenantStatus is one tenant's part in a key.
type TenantStatus struct {
	Name    string
	Weight  int
	Share   float64 // its part of the cost that has been settled of late
	Waiting int
	Slots   int64
}

// Status describes the table.
func (t *Table) Status(now time.Duration) Status {
	st := Status{Contended: now < t.contendedUntil}
	most := least.New(MaxListed, func(a, b *Tenant) int {
		return cmp.Or(cmp.Compare(b.settled, a.settled), strings.Compare(a.name, b.name))
	})
	for _, n := range t.all {
		if n.asked >= 0.5 || n.Waiting > 0 || n.slots > 0 {
			st.Count++
			most.Add(n)
		}
	}
	listed, _ := most.Sorted()
	for _, n := range listed {
		share := min(max(n.settled, 0)/max(t.settled, 1e-9), 1)
		st.Tenants = append(st.Tenants, TenantStatus{Name: n.name, Weight: int(n.weight), Share: share, Waiting: n.Waiting, Slots: n.slots})
	}
	return st
}
