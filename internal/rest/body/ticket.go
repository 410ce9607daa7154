package body

import "github.com/ringfence/ringfence/internal/rest"

// ReleaseRequest is the body of POST /v1/release and POST /v1/renew.
type ReleaseRequest struct {
	Ticket string `json:"ticket" doc:"From the answer to a check."`
}

// MaxBytes makes room for a ticket, which is larger than the request that earned it.
func (ReleaseRequest) MaxBytes() int64 { return 4 * rest.MaxBodyBytes }

// SettleRequest is the body of POST /v1/settle.
type SettleRequest struct {
	ReleaseRequest
	Costs []rest.Whole `json:"costs" doc:"The true cost so far of each check, in order."`
}
