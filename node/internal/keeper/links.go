package keeper

import (
	"errors"
	"slices"
	"time"

	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/peer"
)

// redialDirect is how often a member that is reached through a third is tried directly.
const redialDirect = 5 * time.Second

var errNoAnswer = errors.New("no answer in time")

// contact is the links between this member and one other. Either may dial, directly or
// through a third, so there are at most four; mostly there is one.
type contact struct {
	links    []*peer.Link
	asking   *peer.Link // carried our latest leadership request
	dialedAt time.Duration
	failure  error // why the last of them ended
	suspect  bool
}

// add puts l in the place of any link that was made the same way.
func (c *contact) add(l *peer.Link) {
	if slices.Contains(c.links, l) {
		return
	}
	c.links = append(slices.DeleteFunc(c.links, func(old *peer.Link) bool {
		replaced := old.Dialed == l.Dialed && old.Relayed == l.Relayed
		if replaced {
			old.Close()
		}
		return replaced
	}), l)
}

func (c *contact) remove(l *peer.Link) {
	c.links = slices.DeleteFunc(c.links, func(other *peer.Link) bool { return other == l })
}

// best gives the link to ask on, or nil. Both members prefer the same one, so that their
// calls and their answers share frames.
func (c *contact) best(self string) (best *peer.Link) {
	top := -1
	for _, l := range c.links {
		rank := 0
		for _, merit := range [...]bool{l.Open() && !l.Suspected(), !l.Relayed, l.Dialed == (self < l.To.Name)} {
			if rank *= 2; merit {
				rank++
			}
		}
		// A relay that has yet to open is no way at all.
		if (l.Open() || !l.Relayed) && rank > top {
			best, top = l, rank
		}
	}
	return best
}

// seeksRelay reports whether a new relay could help.
func (c *contact) seeksRelay() bool {
	return !slices.ContainsFunc(c.links, func(l *peer.Link) bool {
		return l.Relayed && l.Open() && !l.Suspected()
	})
}

// Link gives the link to call a member on, or nil if there is none.
func (k *Keeper) Link(name string) *peer.Link { return k.routes.Load().best[name] }

// routes is the links as callers see them.
type routes struct {
	best map[string]*peer.Link
	all  []*peer.Link
}

// EndWaits has every wait at another member answered at once. It reports whether no
// call is under way.
func (k *Keeper) EndWaits() (idle bool) {
	idle = true
	for _, link := range k.routes.Load().all {
		idle = link.EndWaits() && idle
	}
	return idle
}

func (k *Keeper) contact(name string) *contact {
	c := k.contacts[name]
	if c == nil {
		c = &contact{}
		k.contacts[name] = c
	}
	return c
}

// act carries out the machine's output. roster is nil if it has not changed.
func (k *Keeper) act(out leadership.Output, roster []leadership.Standing) {
	for _, name := range out.HangUps {
		if c := k.contact(name); c.asking != nil {
			c.asking.Close()
			c.remove(c.asking)
			c.asking, c.failure, k.rerouted = nil, errNoAnswer, true
		}
	}
	for _, name := range out.Forgotten {
		for _, l := range k.contact(name).links {
			l.Close()
		}
		delete(k.contacts, name)
	}
	if roster != nil {
		k.takeRoster(roster)
	}
	if k.rerouted {
		k.reroute()
	}
	for _, o := range out.Requests {
		c := k.contact(o.To.Name)
		if c.asking = c.best(k.name); c.asking == nil {
			c.asking = k.transport.Dial(o.To)
			c.add(c.asking)
		}
		c.asking.Send(o.Request, k.replica.Feed(o.To.Name))
	}
	for _, d := range out.Relays {
		if c := k.contact(d.To.Name); c.seeksRelay() {
			c.add(k.transport.DialVia(d.To, d.Via))
		}
	}
}

func (k *Keeper) takeRoster(roster []leadership.Standing) {
	k.roster.Store(&roster)
	k.rerouted = true
	for _, s := range roster[1:] {
		c := k.contacts[s.Name]
		if c == nil || c.suspect == s.Suspect {
			continue
		}
		if c.suspect = s.Suspect; c.suspect {
			for _, l := range c.links {
				l.Suspect()
			}
		}
		k.logSuspicion(s, c.failure)
	}
}

// reroute publishes the best link to each member that answers, and moves its changes there.
func (k *Keeper) reroute() {
	k.rerouted = false
	next := routes{best: make(map[string]*peer.Link, len(k.contacts))}
	for _, s := range k.Roster() {
		c := k.contacts[s.Name]
		if c == nil || s.Suspect {
			continue
		}
		next.all = append(next.all, c.links...)
		if l := c.best(k.name); l != nil && l.Open() {
			next.best[s.Name] = l
			l.Carry(k.replica.Feed(s.Name))
		}
	}
	k.routes.Store(&next)
}

func (k *Keeper) asksOn(l *peer.Link) bool {
	c := k.contacts[l.To.Name]
	return c != nil && c.asking == l
}

// watch has the members that callers or changes depend on watched: closely for an answer
// that is due, and loosely for a place in line, at either end.
func (k *Keeper) watch(now time.Duration) {
	for name, a := range k.transport.Check(now, k.asksOn) {
		switch {
		case a.Heard:
			k.machine.Heard(now, name)
		case a.Calling:
			k.machine.Expect(now, name, 0)
		case a.Waiting:
			k.machine.Expect(now, name, k.cfg.Timing.PeerTimeout)
		}
		c := k.contacts[name]
		if !a.Relayed || c == nil {
			continue
		}
		if l := c.best(k.name); l != nil && l.Relayed && !c.suspect && now-c.dialedAt >= redialDirect {
			c.dialedAt = now
			c.add(k.transport.Dial(l.To))
		}
	}
}
