package keeper

import (
	"time"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/peer"
	"github.com/ringfence/ringfence/node/internal/wire"
)

// host is the keeper as its links see it: the peer.Host that turns their news into inputs.
type host struct{ *Keeper }

func (h host) Opened(l *peer.Link) {
	h.tell(func(now time.Duration) {
		c := h.contact(l.To.Name)
		if !l.Dialed {
			c.add(l)
		}
		if l.Relayed {
			c.dialedAt = now
		}
		h.reached(now, l)
	})
}

func (h host) Recovered(l *peer.Link) { h.tell(func(now time.Duration) { h.reached(now, l) }) }

// reached takes the news that a link works.
func (h host) reached(now time.Duration, l *peer.Link) {
	h.rerouted = true
	if c := h.contacts[l.To.Name]; c != nil && l != c.asking && l == c.best(h.name) {
		h.machine.Reached(now, l.To.Name)
	}
}

func (h host) Broken(l *peer.Link, cause error) {
	h.tell(func(now time.Duration) {
		name := l.To.Name
		c := h.contacts[name]
		if c == nil {
			return
		}
		c.remove(l)
		switch {
		case l == c.asking:
			c.asking, c.failure, h.rerouted = nil, cause, true
			h.machine.Broken(now, name)
		case !l.Open():
		case !h.machine.Knows(name) && len(c.links) == 0:
			delete(h.contacts, name)
		default:
			h.rerouted = true
			h.machine.Ping(now, name)
		}
	})
}

func (h host) Requested(from leadership.Member, req leadership.Request, respond func(leadership.Response)) {
	h.tell(func(now time.Duration) { respond(h.machine.Handle(now, from, req)) })
}

func (h host) Answered(l *peer.Link, resp leadership.Response) {
	h.tell(func(now time.Duration) { h.machine.Answered(now, l.To.Name, resp) })
}

func (h host) Copied(from string, partitions []int) {
	h.tell(func(now time.Duration) { h.machine.Copied(now, from, partitions) })
}

func (h host) Unwanted(p *wire.Policy, c store.Call) { h.cfg.GiveBack(p, c) }

func (h host) Locate(name string) (leadership.Member, bool) {
	if l := h.Link(name); l != nil && !l.Relayed {
		return l.To, true
	}
	return leadership.Member{}, false
}
