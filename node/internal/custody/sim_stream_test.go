package custody_test

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/route"
	"github.com/ringfence/ringfence/node/internal/wire"
)

// stream carries one member's calls, changes and requests to another, and their answers back.
type stream struct {
	w         *world
	from, via *member
	to        string
	out, back pipe
	feed      *replica.Feed
	cutAt     time.Duration // when the feed is next looked at, if that is to come
	closed    bool
	asking    bool // it carried the latest custody request
	doubted   bool
	heard     bool // since the last tick
	proven    bool // a custody request has been answered on it
	calls     []*call
	failures  int // of its calls, whose answers then count for nothing
}

// best gives the stream to ask a member on, or nil.
func (m *member) best(to string) (best *stream) {
	for _, s := range m.streams {
		if s.to == to && (best == nil || best.doubted && !s.doubted || best.doubted == s.doubted && s.via == nil) {
			best = s
		}
	}
	return best
}

func (m *member) reroute(to string) {
	if s := m.best(to); s != nil && !m.silent[to] {
		s.feed = m.store.Feed(to)
		s.feed.Attach(s)
	}
}

func (m *member) reached(s *stream, now time.Duration) {
	if m.reroute(s.to); !s.asking && m.best(s.to) == s {
		m.machine.Reached(now, s.to)
	}
}

func (w *world) doubt(m *member, name string) {
	for _, s := range m.streams {
		if s.to == name {
			s.doubted = true
			w.failCalls(s, route.ErrNoAnswer)
		}
	}
}

func (w *world) failCall(c *call, err error) {
	w.after(0, func() { w.on(c.via, func(time.Duration) { w.answered(c, err) }) })
}

func (w *world) failCalls(s *stream, err error) {
	for _, c := range s.calls {
		w.failCall(c, err)
	}
	s.calls = nil
	s.failures++
}

func (w *world) expireCalls(s *stream) {
	s.calls = slices.DeleteFunc(s.calls, func(c *call) bool {
		late := w.now >= c.search.Deadline
		if late {
			w.failCall(c, route.ErrNoAnswer)
		}
		return late
	})
}

func (w *world) detour(m *member, d custody.Detour) {
	via := w.find(d.Via.Name)
	if best := m.best(d.To.Name); via == nil || via.silent[d.To.Name] || best != nil && best.via != nil && !best.doubted {
		return
	}
	s := &stream{w: w, from: m, via: via, to: d.To.Name}
	w.exchange(s, func(_ *member, _ time.Duration, reply answer) {
		reply(func(now time.Duration) {
			w.closeStreams(m, func(old *stream) bool { return old.to == s.to && old.via != nil && !old.asking })
			m.streams = append(m.streams, s)
			m.reached(s, now)
		})
	})
}

func (w *world) request(m *member, o custody.Outgoing) {
	if m.best(o.To.Name) == nil {
		m.streams = append(m.streams, &stream{w: w, from: m, to: o.To.Name})
		m.reroute(o.To.Name)
	}
	s := m.best(o.To.Name)
	for _, other := range m.streams {
		other.asking = other == s || other.asking && other.to != s.to
	}
	o.Leaving = o.Leaving && w.flaw != noLeavingFlag
	encoded := wire.WriteRequest(&o.Request, m.store.Feed(s.to).Pack(o.Gifts), w.now+m.skew)
	w.exchange(s, func(to *member, now time.Duration, reply answer) {
		req, err := wire.ReadRequest(encoded, now)
		if err != nil {
			w.failf("a request cannot be read: %v", err)
		}
		resp := to.machine.Handle(now, m.Member, req)
		resp.Leaving = resp.Leaving && w.flaw != noLeavingFlag
		if w.flaw == noMemberLists {
			resp.Members = nil
		}
		if resp, _, err = wire.ReadResponse(wire.WriteResponse(&resp, nil)); err != nil {
			w.failf("a response cannot be read: %v", err)
		}
		reply(func(now time.Duration) {
			s.proven = true
			m.machine.Answered(now, to.Name, resp)
		})
	})
}

// Wake implements replica.Carrier.
func (s *stream) Wake() { s.cutAfter(s.w.upTo(s.w.maxDelay / 4)) }

func (s *stream) cutAfter(d time.Duration) {
	w := s.w
	if at := w.now + d; s.cutAt == 0 || at < s.cutAt {
		s.cutAt = at
		w.after(d, func() {
			if s.cutAt == at {
				s.cutAt = 0
				w.on(s.from, s.cut)
			}
		})
	}
}

// cut sends the feed's next batch, if it is due.
func (s *stream) cut(now time.Duration) {
	w, feed := s.w, s.feed
	if s.closed {
		return
	}
	var batch []byte
	number := feed.Next(s, now, func(p *store.Piece) { batch = wire.AppendPiece(batch, p) })
	if due := feed.Due(s, now); due != rule.Forever {
		s.cutAfter(due)
	}
	if number == 0 {
		return
	}
	batch = wire.EndBatch(batch, number, now)
	w.exchange(s, func(to *member, now time.Duration, reply answer) {
		var applied replica.Applied
		if _, err := wire.ReadBatch(batch, now, func(p *replica.Parcel) { to.store.Apply(s.from.Name, p, to.store.Now(false), &applied) }); err != nil {
			w.failf("a batch cannot be read: %v", err)
		}
		if len(applied.Filled) > 0 {
			to.machine.Copied(now, s.from.Name, applied.Filled)
		}
		reply(func(now time.Duration) { feed.Answered(number, applied.Rejected, now) })
	})
}
