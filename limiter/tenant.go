package limiter

import "github.com/ringfence/ringfence/internal/share"

// Tenant is one tenant's part in a key. See [Check.For].
type Tenant struct {
	Name    string // "" stands for the calls that name no tenant
	Weight  int
	Share   float64 // its part of the cost that has been settled of late, from 0 to 1
	Waiting int     // its callers in line
	Slots   int64   // the Concurrent slots that it holds
}

func (st *Status) setShares(from *share.Status) {
	st.TenantCount, st.Contended = from.Count, from.Contended
	for _, t := range from.Tenants {
		st.Tenants = append(st.Tenants, Tenant(t))
	}
}
