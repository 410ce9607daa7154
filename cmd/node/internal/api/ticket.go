package api

import (
	"context"
	"net/http"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
)

func (s *decisions) resume(r *http.Request, ticket string) (limiter.Decision, error) {
	if ticket == "" {
		return limiter.Decision{}, body.Required("ticket")
	}
	ticket, genuine := s.seal.open(ticket)
	// Whoever may refund gains nothing by a forgery, and so can settle what an embedded member issued.
	if !genuine && !rest.RightOf(r).Has(rest.Write) {
		return limiter.Decision{}, rest.BadRequest("ticket: it was altered or cut short, or was not made by a daemon with this admin token")
	}
	return limiter.Resume(s.live.Current().Backend, ticket)
}

func (s *decisions) settle(r *http.Request, req body.SettleRequest) (rest.None, error) {
	d, err := s.resume(r, req.Ticket)
	if err != nil {
		return rest.None{}, err
	}
	var costs []int64
	for _, cost := range req.Costs {
		costs = append(costs, int64(cost))
	}
	// The cost is spent, whether or not the caller stays for the answer. The node's own deadline bounds the call.
	return rest.None{}, d.Settle(context.WithoutCancel(r.Context()), costs...)
}

func (s *decisions) release(r *http.Request, req body.ReleaseRequest) (rest.None, error) {
	d, err := s.resume(r, req.Ticket)
	if err != nil {
		return rest.None{}, err
	}
	return rest.None{}, d.Release(r.Context())
}

func (s *decisions) renew(r *http.Request, req body.ReleaseRequest) (rest.None, error) {
	d, err := s.resume(r, req.Ticket)
	if err != nil {
		return rest.None{}, err
	}
	// With a short ttl, the caller may not stay for the answer.
	return rest.None{}, d.Renew(context.WithoutCancel(r.Context()))
}
