package share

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
