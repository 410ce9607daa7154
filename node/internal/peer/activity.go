package peer

import (
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/store"
)

// Activity is what the links to a member have been doing.
type Activity struct {
	Heard   bool // an answer came since the last Check, on the link that counts
	Calling bool // an answer is due
	Waiting bool // a caller of one member waits in a line of the other, or for the answer to a question
	Relayed bool // one of them goes through a third member
}

// activeLinks are those that may have some Activity. To look at every link on each tick
// would be a third of what an idle member of a large cluster does.
type activeLinks struct {
	mu    sync.Mutex
	links []*Link
}

// markActive has the next Check look at l. It comes after the change that it tells of.
func (l *Link) markActive() {
	if !l.listed.Load() && !l.listed.Swap(true) {
		s := &l.t.listed
		s.mu.Lock()
		defer s.mu.Unlock()
		s.links = append(s.links, l)
	}
}

// Check ends the calls whose deadline has come, on the clock that their deadlines are on. It
// gives the activity of each member that has any. Only a link that counts can make its member Heard.
func (t *Transport) Check(now time.Duration, counts func(*Link) bool) map[string]Activity {
	t.recalls.expire(now)
	t.listed.mu.Lock()
	links := t.listed.links
	t.listed.links = nil
	t.listed.mu.Unlock()
	if len(links) == 0 {
		return nil
	}
	members := make(map[string]Activity, len(links))
	for _, l := range links {
		l.listed.Store(false)
		a, b := l.check(now), members[l.To.Name]
		if a.Calling || a.Waiting || a.Relayed {
			l.markActive()
		}
		members[l.To.Name] = Activity{a.Heard && counts(l) || b.Heard, a.Calling || b.Calling, a.Waiting || b.Waiting, a.Relayed || b.Relayed}
	}
	return members
}

func (l *Link) check(now time.Duration) Activity {
	waiters := l.hasWaiters()
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) == len(l.free) {
		l.pending, l.free = l.pending[:0], l.free[:0]
	}
	calling := l.active.Load() > 0
	for i := 0; calling && i < len(l.pending); i++ {
		if c := l.pending[i]; c != nil && c.done != nil && c.Op != store.OpWait && now >= c.deadline {
			l.giveUp(c)
		}
	}
	return Activity{
		Heard: l.heard.Swap(false), Calling: calling, Waiting: waiters || l.waits > 0 || len(l.awaited)+len(l.serving) > 0, Relayed: l.Relayed && !l.ended,
	}
}
