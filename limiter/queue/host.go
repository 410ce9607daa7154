package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/limiter"
)

const (
	// fetchAtOnce bounds the requests that a worker holds before it has merged them.
	fetchAtOnce = 64
	// fetchTimeout is for all the parts of a request. Those that have not come by then go to another host.
	fetchTimeout = 10 * time.Second
)

// guest is a caller that waits at this host, from any member.
type guest[Req any] struct {
	from   string
	ticket uint64
	began  time.Time

	// The worker sets these, and the guest reads them once it is answered.
	req     Req
	fetched bool
	err     error // its request could not be read
}

// answer serves the questions of the members that have the queue, this one included.
func (m *member[Req, Resp]) answer(ctx context.Context, from string, encoded []byte) ([]byte, bool) {
	var q question
	if json.Unmarshal(encoded, &q) != nil {
		return nil, false
	}
	if q.Fetch {
		return m.handOver(q.Ticket)
	}
	m.mu.Lock()
	welcome := !m.closed || m.tickets[q.Ticket] != nil
	m.mu.Unlock()
	c := m.engine.plan.find(string(q.Class)) // during a deploy, the caller may know a class that is not known here
	if !welcome || c == nil {
		return nil, false
	}
	g := &guest[Req]{from: from, ticket: q.Ticket, began: time.Now().Add(-q.Age)}
	answer, err := m.engine.do(ctx, c, q.Object, g)
	switch {
	case ctx.Err() != nil:
		return nil, true
	case g.err != nil: // a host of the caller's release may be able to read it
		return marshal(declined(g.err)), true
	case errors.Is(err, limiter.ErrInDoubt): // the limiter's charge is in doubt, but the request was not handled
		return marshal(declined(limiter.ErrUnavailable)), true
	case errors.Is(err, limiter.ErrUnavailable), errors.Is(err, limiter.ErrClosed):
		return marshal(declined(err)), true
	case err != nil:
		return marshal(outcome{Failure: describe(err)}), true
	case !g.fetched && !m.cfg.Reads:
		return marshal(declined(errNoParts)), true
	}
	return answer, true
}

// gather fetches the requests of the guests who are still there, and merges them into a guest of its own.
// It merges in the order in which their calls began, since guests from a lost host arrive in any order.
func (m *member[Req, Resp]) gather(ctx context.Context, guests []*guest[Req]) (*guest[Req], error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	slices.SortStableFunc(guests, func(a, b *guest[Req]) int { return a.began.Compare(b.began) })
	var parts []Req
	for group := range slices.Chunk(guests, fetchAtOnce) {
		reqs := make([]Req, len(group))
		var fetching sync.WaitGroup
		for i, g := range group {
			fetching.Go(func() { m.fetch(ctx, g, &reqs[i]) })
		}
		fetching.Wait()
		for i, g := range group {
			if g.fetched {
				parts = append(parts, reqs[i])
			}
		}
		if len(parts) > 1 {
			merged, err := m.cfg.merge(ctx, parts)
			if err != nil {
				return nil, err
			}
			parts = []Req{merged}
		}
	}
	if len(parts) == 0 {
		return nil, errNoParts
	}
	return &guest[Req]{req: parts[0]}, nil
}

func (m *member[Req, Resp]) fetch(ctx context.Context, g *guest[Req], req *Req) {
	request, err := m.topics.Ask(ctx, g.from, m.topic, marshal(question{Ticket: g.ticket, Fetch: true}))
	if err != nil {
		return
	}
	if err := decode(request, req); err != nil {
		g.err = fmt.Errorf("%w request: %w", spec.ErrInvalid, err)
	}
	g.fetched = g.err == nil
}

// handle encodes the outcome that all the guests get. Handle's error goes inside it, so that answer
// cannot take that for the engine's own, and have the request handled again elsewhere.
func (m *member[Req, Resp]) handle(ctx context.Context, merged *guest[Req]) ([]byte, error) {
	resp, err := m.cfg.Handle(ctx, merged.req)
	if err != nil && ctx.Err() != nil {
		// A caller who is still there did not end the context, and must not be told that it did.
		err = fmt.Errorf("%w: %s", errInDoubt, err.Error())
	}
	response, unusable := encode(resp)
	if err == nil && unusable != nil {
		err = unusableResponse(unusable)
	}
	return marshal(outcome{Response: response, Failure: describe(err)}), nil
}
