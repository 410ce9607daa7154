package shortcut

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

const (
	denialPlaces = 4096
	// maxRemembered is how late a change made through another member is noticed.
	maxRemembered = 250 * time.Millisecond
)

// Denials remembers denials, so that a client in a tight loop costs no network.
// The zero value is ready, and is safe for concurrent use.
type Denials struct {
	// gates are apart from the places so that a call that is not denied touches little memory.
	gates  [denialPlaces]gate
	places [denialPlaces]denial
}

type gate struct {
	until atomic.Int64
	epoch atomic.Uint64 // rises with each Forget, to stop an answer that was already on its way
}

type denial struct {
	mu sync.Mutex
	subject
	cost    int64
	heardAt time.Duration
	result  store.Result
}

func (d *Denials) place(id store.KeyID) (*gate, *denial) {
	i := id.Secret % denialPlaces
	return &d.gates[i], &d.places[i]
}

// Recall writes the remembered answer to the very same question, if there is one. For a
// probe, that is the charge that it looks ahead of.
func (d *Denials) Recall(q *Question) bool {
	g, place := d.place(q.ID)
	q.epoch = g.epoch.Load()
	if int64(q.At) >= g.until.Load() {
		return false
	}
	place.mu.Lock()
	defer place.mu.Unlock()
	if int64(q.At) >= g.until.Load() || !place.is(q) || place.cost != max(q.Call.Ask.Cost, q.Call.Probe) {
		return false
	}
	q.Call.Result = place.result
	v, age := &q.Call.Verdict, q.At-place.heardAt
	v.RetryAfter, v.Usage.ResetAfter = aged(v.RetryAfter, age), aged(v.Usage.ResetAfter, age)
	return true
}

// Remember keeps the answer to a question that Recall missed, if the primary said that
// it stands. One with NoOffence is not kept, as the same denial of an Allow could be an offence.
func (d *Denials) Remember(q *Question, now time.Duration) {
	v := &q.Call.Verdict
	if v.Reason == rule.OK || v.RepeatsFor == 0 || q.Call.Ask.NoOffence {
		return
	}
	g, place := d.place(q.ID)
	place.mu.Lock()
	defer place.mu.Unlock()
	if g.epoch.Load() == q.epoch {
		place.subject, place.cost, place.heardAt, place.result = subject{q.ID, q.Policy}, q.Call.Ask.Cost, now, q.Call.Result
		g.until.Store(int64(q.At + min(v.RepeatsFor, maxRemembered)))
	}
}

// Forget drops what is remembered of a key, under any tier.
func (d *Denials) Forget(id store.KeyID) {
	g, place := d.place(id)
	place.mu.Lock()
	defer place.mu.Unlock()
	g.epoch.Add(1)
	g.until.Store(0)
}
