package peer

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// A call without an id leaves no record in the store, so one whose answer is lost with its stream,
// and that is made again, would count twice. Instead the member that answered keeps its latest
// admission for each of the caller's slots. On the next stream the caller asks for those that it
// never got, and gives them back.

const (
	// recallFor is how long both ends remember a stream that has broken.
	recallFor = 10 * time.Minute
	// maxEnded and maxLost bound the streams, and the calls, that are remembered.
	maxEnded = 4 * leadership.MaxMembers
	maxLost  = 1 << 16
)

// origin names a call among all that have been made.
type origin struct{ stream, id uint64 }

// admitted is what was granted on one stream. A caller uses a slot again only once it has had the
// answer, so this never outgrows the calls that it had in flight at one time.
type admitted struct {
	link     atomic.Pointer[Link] // nil once it has ended
	endedAt  time.Duration
	deciding sync.Mutex // held through a frame's calls, so outside the store's locks
	fenced   bool

	mu     sync.Mutex // taken inside them
	bySlot []admission
}

type admission struct {
	id uint64
	state.Admission
}

// enter reports whether the stream's calls may still be decided. If so, leave must follow.
func (a *admitted) enter() bool {
	a.deciding.Lock()
	if a.fenced {
		a.deciding.Unlock()
		return false
	}
	return true
}

func (a *admitted) leave() { a.deciding.Unlock() }

func (a *admitted) note(results []result) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := range results {
		if r := &results[i]; r.err == nil && r.Verdict.Admission.Writer != 0 {
			slot := slotOf(r.id)
			if slot >= len(a.bySlot) {
				a.bySlot = append(a.bySlot, make([]admission, slot+1-len(a.bySlot))...)
			}
			a.bySlot[slot] = admission{r.id, r.Verdict.Admission}
		}
	}
}

// find gives what a call was granted. The stream may still have calls unread, so it is ended first.
func (a *admitted) find(id uint64) (granted state.Admission) {
	a.deciding.Lock()
	a.fenced = true
	a.deciding.Unlock()
	if l := a.link.Load(); l != nil {
		l.Close()
		l.dismissWaiters()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if slot := slotOf(id); slot < len(a.bySlot) && a.bySlot[slot].id == id {
		return a.bySlot[slot].Admission
	}
	return granted
}

// recalls is what a member remembers of its streams, for either end's part.
type recalls struct {
	mu       sync.Mutex
	admitted map[uint64]*admitted // by stream
	over     []uint64             // those that have ended, oldest first
	lost     []lostCall           // likewise
}

type lostCall struct {
	to string
	at time.Duration
	*call
}

func (r *recalls) open(l *Link) *admitted {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.admitted == nil {
		r.admitted = map[uint64]*admitted{}
	}
	a := &admitted{}
	a.link.Store(l)
	r.admitted[l.name] = a
	return a
}

func (r *recalls) ended(l *Link, now time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := l.admitted; a != nil {
		a.link.Store(nil)
		a.endedAt, r.over = now, append(r.over, l.name)
	}
}

// lose notes a call whose stream has ended, if it may have been charged.
func (r *recalls) lose(l *Link, c *call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.Op.Admits() && c.Ask.Cost > 0 && len(r.lost) < maxLost {
		again := &call{Call: detach(c.Call), policy: c.policy, cancelled: true, lostOn: cmp.Or(c.lostOn, origin{l.name, c.id})}
		r.lost = append(r.lost, lostCall{l.To.Name, l.t.now(), again})
	}
}

func (r *recalls) expire(now time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.over) > 0 {
		if a := r.admitted[r.over[0]]; a != nil && len(r.over) <= maxEnded && now-a.endedAt < recallFor {
			break
		}
		delete(r.admitted, r.over[0])
		r.over = r.over[1:]
	}
	if len(r.lost) > 0 && now-r.lost[0].at >= recallFor {
		r.lost = slices.DeleteFunc(r.lost, func(c lostCall) bool { return now-c.at >= recallFor })
	}
}

// recallLost asks for the answers that were lost on earlier streams to l's member. Nobody waits for
// them, so whatever was granted is given back.
func (l *Link) recallLost() {
	r := &l.t.recalls
	var ours []lostCall
	r.mu.Lock()
	r.lost = slices.DeleteFunc(r.lost, func(c lostCall) bool {
		if c.to == l.To.Name {
			ours = append(ours, c)
		}
		return c.to == l.To.Name
	})
	r.mu.Unlock()
	for _, c := range ours {
		if !l.start(c.call) {
			r.lose(l, c.call)
		}
	}
}

func (l *Link) answerRecalls(recalls []*pb.Recall) {
	for _, m := range recalls {
		l.t.recalls.mu.Lock()
		a := l.t.recalls.admitted[m.Stream]
		l.t.recalls.mu.Unlock()
		r := result{id: m.Id}
		if r.Verdict.Meter = rule.NoMeter; a != nil {
			r.Verdict.Admission = a.find(m.Call)
		}
		l.reply(r)
	}
}
