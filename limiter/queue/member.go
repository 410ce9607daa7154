package queue

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/topic"
	"github.com/ringfence/ringfence/limiter"
)

// member is one Queue's part in a queue with a Name.
//
// A caller keeps its request, and sends only a ticket to the object's host. The host's worker fetches the
// request just before Handle. So when a host is lost, each caller knows for itself whether to go to another.
// This file is the caller's side, and host.go the other.
type member[Req, Resp any] struct {
	cfg         Config[Req, Resp]
	topics      *topic.Table
	topic       string
	engine      *engine[*guest[Req], []byte]
	stopServing func()
	ctx         context.Context // ends when Shutdown gives up
	giveUp      context.CancelFunc
	idle        chan struct{} // closed once it has shut down and has no callers

	mu      sync.Mutex // taken outside the engine's
	tickets map[uint64]*ticket
	callers int
	closed  bool
}

// ticket is a request that is waiting at a host.
type ticket struct {
	request []byte
	fetched bool
}

func newMember[Req, Resp any](s settings, cfg Config[Req, Resp]) (_ *member[Req, Resp], err error) {
	if err := cmp.Or(checkFields("Req", reflect.TypeFor[Req]()), checkFields("Resp", reflect.TypeFor[Resp]())); err != nil {
		return nil, err
	}
	b := backend.Of(s.limiter)
	if s.slots, err = newSlots(b); err != nil {
		return nil, err
	}
	m := &member[Req, Resp]{
		cfg: cfg, topics: backend.TopicsOf(b), topic: "queue/" + cfg.Name,
		idle: make(chan struct{}), tickets: map[uint64]*ticket{},
	}
	m.ctx, m.giveUp = context.WithCancel(context.Background())
	m.engine = newEngine(s, work[*guest[Req], []byte]{m.gather, m.handle})
	m.mu.Lock() // a node that is leaving may call Leave at once
	defer m.mu.Unlock()
	m.stopServing = m.topics.Serve(m.topic, topic.Server{
		Answer: m.answer,
		Leave:  func(ctx context.Context) { _ = m.shutdown(ctx) }, // each caller is told
	})
	return m, nil
}

func (m *member[Req, Resp]) do(ctx context.Context, c *class, object string, req Req) (resp Resp, err error) {
	request, err := encode(req)
	if err != nil {
		return resp, fmt.Errorf("%w request: %w", spec.ErrInvalid, err)
	}
	if !m.admit() {
		return resp, errShutDown
	}
	defer m.depart()
	if object != "" {
		object = fmt.Sprintf("%s/%.16x", m.cfg.Name, sha256.Sum256([]byte(object)))
	}
	out := m.seek(ctx, question{Object: object, Class: []byte(c.name)}, request)
	if err := ctx.Err(); err != nil {
		return resp, err
	}
	if len(out.Response) > 0 {
		if err := decode(out.Response, &resp); err != nil && out.Failure == nil {
			return resp, unusableResponse(err)
		}
	}
	if out.Failure != nil {
		return resp, out.Failure
	}
	return resp, nil
}

// seek offers a request to one member after another, until one may have handled it or has refused it for good.
func (m *member[Req, Resp]) seek(caller context.Context, q question, request []byte) outcome {
	// The caller's values cannot reach another member, so a Handle on this one does not get them either.
	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	defer context.AfterFunc(caller, cancel)()
	began := time.Now()
	for tried := map[string]bool{}; ; {
		host, last := m.nextHost(q.Object, tried)
		tried[host], q.Age = true, time.Since(began)
		if out := m.visit(ctx, host, q, request); !out.Declined || last {
			return out
		}
	}
}

// nextHost ranks the members by rendezvous hashing, so that all choose alike among those that have the
// queue. When all have been tried it gives this member, as the last. A member that is shutting down
// is not among those ranked by its own callers.
func (m *member[Req, Resp]) nextHost(object string, tried map[string]bool) (host string, last bool) {
	self, hosts := m.topics.Self(), m.topics.Members()
	m.mu.Lock()
	closed := m.closed
	m.mu.Unlock()
	hosts = slices.DeleteFunc(hosts, func(h string) bool {
		return tried[h] || h == self && closed || h != self && object == ""
	})
	if len(hosts) == 0 {
		return self, true
	}
	return slices.MaxFunc(hosts, func(a, b string) int {
		return cmp.Compare(xxhash.Sum64String(a+object), xxhash.Sum64String(b+object))
	}), false
}

func (m *member[Req, Resp]) visit(ctx context.Context, host string, q question, request []byte) (out outcome) {
	t := &ticket{request: request}
	q.Ticket = rand.Uint64()
	m.mu.Lock()
	m.tickets[q.Ticket] = t
	m.mu.Unlock()

	answer, err := m.topics.Ask(ctx, host, m.topic, marshal(q))

	m.mu.Lock()
	delete(m.tickets, q.Ticket) // from here on it cannot be fetched
	m.mu.Unlock()
	switch {
	case err == nil && json.Unmarshal(answer, &out) == nil:
		return out
	case t.fetched:
		return outcome{Failure: describe(errInDoubt)}
	case ctx.Err() == nil:
		return declined(limiter.ErrUnavailable)
	}
	return outcome{Failure: describe(errShutDown)} // or else the caller has left, and does not read it
}

// handOver gives a host the request of a ticket, unless its caller has gone.
func (m *member[Req, Resp]) handOver(id uint64) (request []byte, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.tickets[id]
	if t == nil {
		return nil, false
	}
	t.fetched = true
	return t.request, true
}

func (m *member[Req, Resp]) admit() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.callers++
	}
	return !m.closed
}

func (m *member[Req, Resp]) depart() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.callers--; m.callers == 0 && m.closed {
		close(m.idle)
	}
}

// shutdown keeps the engine open for as long as it has callers of its own, who may find no other host.
func (m *member[Req, Resp]) shutdown(ctx context.Context) (err error) {
	m.mu.Lock()
	defer m.stopServing()
	if !m.closed {
		m.closed = true
		m.engine.locked(m.engine.dismiss)
		if m.callers == 0 {
			close(m.idle)
		}
	}
	busy := m.callers > 0
	m.mu.Unlock()
	if busy {
		select {
		case <-m.idle:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	m.giveUp()
	return cmp.Or(m.engine.shutdown(ctx), err)
}
