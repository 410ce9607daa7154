package gossip

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// refusalLife outlasts two rounds, so it ends only the refusals of addresses that Join no longer names.
const refusalLife = 3 * retrySteady

// refusals is the addresses whose latest exchange failed for want of a common key, and when.
type refusals struct {
	mu sync.Mutex
	at map[string]time.Time
}

func (r *refusals) note(addr string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.at, addr)
	if err != nil && diagnose(err.Error()) == warnKey {
		r.expire()
		if len(r.at) < maxPendingJoins {
			r.at[addr] = time.Now()
		}
	}
}

func (r *refusals) expire() {
	maps.DeleteFunc(r.at, func(_ string, at time.Time) bool { return time.Since(at) > refusalLife })
}

func (r *refusals) addresses() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expire()
	return slices.Sorted(maps.Keys(r.at))
}

// accepts reports whether the member at addr is known, and takes our key. One whose key we take
// gets into the view even if it does not, so the first round asks as many as it has slots for.
func (j *joiner) accepts(addr string) bool {
	if !j.settled.isOpen() && len(j.slots) < cap(j.slots) {
		return false
	}
	j.refusals.mu.Lock()
	_, refused := j.refusals.at[addr]
	j.refusals.mu.Unlock()
	return !refused && j.view.hasMemberAt(addr)
}

// Refused gives an error while the members at Join that refuse our key are at least as many as
// the other members, this one included. Newcomers that have only met each other are thus still
// refused, and one newcomer with a wrong key does not make a cluster so.
func (g *Group) Refused() error {
	refusers := g.joiner.refusals.addresses()
	friends := slices.DeleteFunc(g.Members(), func(m Member) bool { return slices.Contains(refusers, m.Addr) })
	if len(refusers) < max(len(friends), 1) {
		return nil
	}
	return fmt.Errorf("the member at %s refuses this one's secret (%d in all do)", refusers[0], len(refusers))
}
