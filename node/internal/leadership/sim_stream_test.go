package leadership_test

import (
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/leadership"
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
	asking    bool // it carried the latest leadership request
	suspected bool
	heard     bool // since the last tick
	proven    bool // a leadership request has been answered on it
	fenced    bool // its far end has been asked for a lost answer, and decides no more of its calls
	writer    wire.CallWriter
	reader    wire.CallReader
	tries     []*try
}

// best gives the stream to ask a member on, or nil.
func (m *member) best(to string) (best *stream) {
	for _, s := range m.streams {
		if s.to == to && (best == nil || best.suspected && !s.suspected || best.suspected == s.suspected && s.via == nil) {
			best = s
		}
	}
	return best
}

func (m *member) reroute(to string) {
	if s := m.best(to); s != nil && !m.suspect[to] {
		s.feed = m.store.Feed(to)
		s.feed.Attach(s)
		s.w.recall(s)
	}
}

func (m *member) reached(s *stream, now time.Duration) {
	if m.reroute(s.to); !s.asking && m.best(s.to) == s {
		m.machine.Reached(now, s.to)
	}
}

func (w *world) suspectStreams(m *member, name string) {
	for _, s := range m.streams {
		if s.to == name {
			s.suspected = true
			for _, t := range s.tries {
				w.abandon(t, route.ErrNoAnswer)
			}
		}
	}
}

func (w *world) expireTries(s *stream) {
	for _, t := range s.tries {
		if w.now >= t.search.Deadline {
			w.abandon(t, route.ErrNoAnswer)
		}
	}
}

func (w *world) relay(m *member, d leadership.Relay) {
	via := w.find(d.Via.Name)
	if best := m.best(d.To.Name); via == nil || via.suspect[d.To.Name] || best != nil && best.via != nil && !best.suspected {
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

func (w *world) request(m *member, o leadership.Outgoing) {
	if m.best(o.To.Name) == nil {
		m.streams = append(m.streams, &stream{w: w, from: m, to: o.To.Name})
		m.reroute(o.To.Name)
	}
	s := m.best(o.To.Name)
	for _, other := range m.streams {
		other.asking = other == s || other.asking && other.to != s.to
	}
	o.Leaving = o.Leaving && w.flaw != noLeavingFlag
	encoded := wire.WriteRequest(&o.Request, m.store.Feed(s.to).Pack(o.HandOffs, w.now+m.skew))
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
		if resp, err = wire.ReadResponse(wire.WriteResponse(&resp)); err != nil {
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
	number := feed.Next(s, now, func(d *store.Delta) { batch = wire.AppendDelta(batch, d) })
	if due := feed.Due(s, now); due != spec.Forever {
		s.cutAfter(due)
	}
	if number == 0 {
		return
	}
	batch = wire.EndBatch(batch, number)
	w.exchange(s, func(to *member, now time.Duration, reply answer) {
		var applied replica.Applied
		if _, err := wire.ReadBatch(batch, func(d *store.Delta) { to.store.Apply(s.from.Name, d, to.store.Now(false), &applied) }); err != nil {
			w.failf("a batch cannot be read: %v", err)
		}
		if len(applied.Filled) > 0 {
			to.machine.Copied(now, s.from.Name, applied.Filled)
		}
		reply(func(now time.Duration) { feed.Answered(number, applied.Rejected, now) })
	})
}
