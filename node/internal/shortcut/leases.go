package shortcut

import (
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire"
)

const (
	leasePlaces = 1024
	// A key is hot once it has had hotCalls within demandWindow. Each lease then asks for
	// twice what was called for since the last, so leases grow and shrink with demand.
	hotCalls = 4
	// On the key's own primary a lease saves no network, only contention for the key's lock.
	hotCallsAtPrimary = 2000
	demandWindow      = 2 * rule.MaxLease
	maxDemand         = 1 << 61
)

// Leases holds budget that primaries have charged already, for this member to spend.
// It is safe for concurrent use.
type Leases struct {
	// GiveBack has unspent budget returned. It must not block.
	GiveBack func(*wire.Policy, store.Call)

	open   atomic.Int64 // places with a lease
	places [leasePlaces]place
}

// place has one key's lease, and measures the demand for the next.
type place struct {
	lease atomic.Pointer[lease] // written under mu

	mu sync.Mutex
	subject
	calls, demand int64 // since demandSince, besides what the lease served
	demandSince   time.Duration
	filling       bool // one caller is fetching a lease; the others ask only for themselves
}

// lease never changes but for left, so that spending takes no lock.
type lease struct {
	subject
	key       string
	at, until time.Duration
	result    store.Result // that came with it

	_    [64]byte // every core writes left, and reads the rest
	left atomic.Int64
	_    [56]byte
}

func (l *Leases) place(id store.KeyID) *place { return &l.places[id.Secret%leasePlaces] }

// Spend admits a question from a lease, if it can.
func (l *Leases) Spend(q *Question) bool {
	held := l.place(q.ID).lease.Load()
	if held == nil || q.At >= held.until || !held.is(q) {
		return false
	}
	for cost := q.Call.Ask.Cost; ; {
		left := held.left.Load()
		if left < max(cost, 1) {
			return false
		}
		if held.left.CompareAndSwap(left, left-cost) {
			held.describe(q, left-cost)
			return true
		}
	}
}

// Want notes a question that Spend could not admit, and says how large a lease to ask for
// with it. Unless that is 0, the caller must pass the outcome to Fill.
func (l *Leases) Want(q *Question, atPrimary bool) int64 {
	p, cost := l.place(q.ID), q.Call.Ask.Cost
	p.mu.Lock()
	defer p.mu.Unlock()
	held := p.lease.Load()
	if !p.is(q) && (p.filling || held != nil && held.left.Load() > 0) {
		return 0
	}
	if !p.is(q) || q.At-p.demandSince > demandWindow {
		l.end(p)
		p.subject, p.calls, p.demand, p.demandSince = subject{q.ID, q.Policy}, 0, 0, q.At
	}
	p.count(1, cost)
	// A lease may have arrived since Spend looked.
	if held = p.lease.Load(); held != nil && q.At < held.until && held.left.Load() >= cost {
		return 0
	}
	l.end(p)
	if p.filling || cost == 0 || p.calls < hotCalls || atPrimary && p.calls < hotCallsAtPrimary {
		return 0
	}
	want := 2 * p.demand
	p.filling, p.calls, p.demand, p.demandSince = true, 0, 0, q.At
	return want
}

func (p *place) count(calls, units int64) {
	p.calls = min(p.calls+min(calls, maxDemand), maxDemand)
	p.demand = min(p.demand+min(units, maxDemand), maxDemand)
}

// Fill keeps the lease in the call's answer, if it has one, and leaves that as the
// caller's own share.
func (l *Leases) Fill(q *Question) {
	p, v := l.place(q.ID), &q.Call.Verdict
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.filling = false; v.Leased == 0 {
		return
	}
	held := &lease{subject: p.subject, key: strings.Clone(q.Call.Key), at: q.At, until: q.At + v.LeasedFor, result: q.Call.Result}
	held.left.Store(v.Leased)
	held.describe(q, v.Leased)
	p.lease.Store(held)
	l.open.Add(1)
}

// describe counts what is left of the lease as remaining.
func (held *lease) describe(q *Question, left int64) {
	q.Call.Result = held.result
	v := &q.Call.Verdict
	v.Admission.Cost, v.Admission.Attempt = q.Call.Ask.Cost, newShare()
	v.Usage.Used, v.Usage.Remaining = max(v.Usage.Used-left, 0), spec.Plus(v.Usage.Remaining, left)
	v.Usage.ResetAfter = aged(v.Usage.ResetAfter, q.At-held.at)
}

// end gives back what is left of a place's lease, and counts the rest as demand. mu is held.
func (l *Leases) end(p *place) {
	held := p.lease.Swap(nil)
	if held == nil {
		return
	}
	l.open.Add(-1)
	rest := held.result.Verdict.Admission
	rest.Cost, rest.Attempt = held.left.Swap(0), newShare()
	spent := held.result.Verdict.Leased - rest.Cost
	p.count(spent, spent)
	if rest.Cost > 0 {
		l.GiveBack(held.policy, store.Call{Op: store.OpGiveBack, Key: held.key, More: &store.More{Admission: rest}})
	}
}

// End gives a key's lease back now.
func (l *Leases) End(id store.KeyID) {
	p := l.place(id)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.id == id {
		l.end(p)
	}
}

// Expire gives back what is left of the leases that have run out.
func (l *Leases) Expire(now time.Duration) {
	for i := 0; i < leasePlaces && l.open.Load() > 0; i++ {
		p := &l.places[i]
		p.mu.Lock()
		if held := p.lease.Load(); held != nil && now >= held.until {
			l.end(p)
		}
		p.mu.Unlock()
	}
}

// newShare names one part of a lease, which is settled by itself.
func newShare() uint64 { return rand.Uint64() | rule.FirstAttempt }
