package body

import (
	"math"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/limiter"
)

// Share says on whose behalf a check is made.
type Share struct {
	Tenant *string     `json:"tenant,omitempty" minLength:"1" maxLength:"128" doc:"On whose behalf. While the key is contended, its tenants share it by weight."`
	Weight *rest.Whole `json:"weight,omitempty" minimum:"1" maximum:"1000000" doc:"The tenant's; 1 by default."`
}

// For gives a check the tenant, if there is one.
func (s Share) For(c limiter.Check) (limiter.Check, error) {
	switch {
	case s.Tenant != nil:
		return c.For(*s.Tenant, int(max(min(s.Weight.Or(1), math.MaxInt), math.MinInt))), nil
	case s.Weight != nil:
		return c, rest.BadRequest(`"weight" needs a "tenant"`)
	}
	return c, nil
}

// Sharing is who shares a key.
type Sharing struct {
	Contended bool     `json:"contended" doc:"The tenants want more than the key has, and are held to their shares."`
	Count     int      `json:"count" doc:"Of all the tenants that have asked of late."`
	Tenants   []Tenant `json:"tenants" doc:"The 20 that have had most of late, most first."`
}

// TenantName converts to and from a Key, since it too may be any bytes.
type TenantName struct {
	Text    string `json:"name,omitempty" doc:"If it is UTF-8. The calls that name no tenant have neither field."`
	Escaped string `json:"name_escaped,omitempty" doc:"Unless it is one plain word: its bytes, percent-encoded after \"esc:\"."`
}

// Tenant is one tenant's part in a key.
type Tenant struct {
	TenantName
	Weight  int     `json:"weight"`
	Share   float64 `json:"share" doc:"Of the cost that has been settled of late, from 0 to 1."`
	Waiting int     `json:"waiting"`
	Slots   int64   `json:"slots" doc:"Those that it holds of a concurrent limit."`
}
