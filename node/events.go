package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/limiter"
)

const (
	// keptEvents is of each kind, so that a flood of penalties or pauses pushes out nothing else.
	keptEvents     = 25
	maxCallerBytes = 256
)

// Event is a lock that a key earned, or a change that was made to it by hand. The key's
// primary tells of the first, and the member through which it was made of the second.
type Event struct {
	Kind        EventKind
	Policy, Key string
	At          time.Time
	For         time.Duration // of a lock, a pause or a key's own limits; it may be limiter.Forever
	Detail      string        // the limits and figures of the change, for a person to read
	Caller      string        // from [WithCaller]
}

// EventKind says what happened.
type EventKind string

// The kinds of Event. But for the first, each is a call of the limiter's method of that name.
const (
	EventPenalty     EventKind = "penalty" // a lock was earned
	EventLock        EventKind = "lock"
	EventUnlock      EventKind = "unlock"
	EventReset       EventKind = "reset"
	EventSetLimits   EventKind = "set_limits"
	EventClearLimits EventKind = "clear_limits"
	EventSetUsed     EventKind = "set_used"
	EventGrant       EventKind = "grant"
	EventPause       EventKind = "pause"
	EventUnpause     EventKind = "unpause"
	EventRefund      EventKind = "refund" // Charge, with a negative cost
)

var eventKinds = map[store.Op]EventKind{
	store.OpLock:   EventLock,
	store.OpUnlock: EventUnlock,
	store.OpReset:  EventReset,

	store.OpSetLimits:   EventSetLimits,
	store.OpClearLimits: EventClearLimits,
	store.OpSetUsed:     EventSetUsed,
	store.OpGrant:       EventGrant,
	store.OpPause:       EventPause,
	store.OpUnpause:     EventUnpause,
	store.OpCharge:      EventRefund,
}

type callerKey struct{}

// WithCaller names who makes the changes that are made with the returned context, such as
// a client's address or a user. Their Events carry the first 256 bytes.
func WithCaller(ctx context.Context, caller string) context.Context {
	return context.WithValue(ctx, callerKey{}, strings.Clone(caller[:min(len(caller), maxCallerBytes)]))
}

// events tells the host's hooks what happens, and keeps the latest for Survey.
type events struct {
	onLock  *reporter[limiter.LockedKey]
	onEvent *reporter[Event]

	mu     sync.Mutex
	latest map[EventKind][]Event // oldest first
}

func newEvents(cfg Config) *events {
	return &events{
		onLock:  newReporter("OnLock", "locks", cfg.OnLock, cfg.Logger),
		onEvent: newReporter("OnEvent", "events", cfg.OnEvent, cfg.Logger),
		latest:  map[EventKind][]Event{},
	}
}

// locked hears from a store of a lock that began or grew.
func (e *events) locked(l store.Lock) {
	key := strings.Clone(l.Key) // it may be a view of a network buffer
	e.onLock.report(limiter.LockedKey{Policy: l.Policy, Key: key, LockedFor: l.For})
	if l.Earned {
		e.add(Event{Kind: EventPenalty, Policy: l.Policy, Key: key, For: l.For})
	}
}

// changed hears of a call that was made through this member, and succeeded.
func (e *events) changed(ctx context.Context, c *store.Call) {
	if kind, ok := eventKinds[c.Op]; ok && (kind != EventRefund || c.More.Amount < 0) {
		caller, _ := ctx.Value(callerKey{}).(string)
		e.add(Event{Kind: kind, Policy: c.Policy.Name, Key: strings.Clone(c.Key), For: c.For, Detail: eventDetail(c), Caller: caller})
	}
}

func eventDetail(c *store.Call) string {
	switch c.Op {
	case store.OpCharge:
		return fmt.Sprintf("%d given back", uint64(-c.More.Amount))
	case store.OpSetUsed:
		return fmt.Sprintf("%d used of %v", c.More.Amount, c.More.Limits.Limits[0])
	case store.OpGrant:
		return fmt.Sprintf("%d more on %v", c.More.Amount, c.More.Limits.Limits[0])
	case store.OpSetLimits:
		var texts []string
		for _, l := range c.More.Limits.Limits {
			texts = append(texts, l.String())
		}
		return cmp.Or(strings.Join(texts, ", "), "unlimited")
	}
	return ""
}

func (e *events) add(event Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	event.At = time.Now()
	kept := append(e.latest[event.Kind], event)
	e.latest[event.Kind] = kept[max(len(kept)-keptEvents, 0):]
	e.onEvent.report(event)
}

// recent gives the latest events of each kind, oldest first.
func (e *events) recent() []Event {
	e.mu.Lock()
	all := slices.Concat(slices.Collect(maps.Values(e.latest))...)
	e.mu.Unlock()
	slices.SortStableFunc(all, func(a, b Event) int { return a.At.Compare(b.At) })
	return all
}

func (e *events) stop(ctx context.Context) {
	var stopping sync.WaitGroup
	stopping.Go(func() { e.onLock.stop(ctx) })
	stopping.Go(func() { e.onEvent.stop(ctx) })
	stopping.Wait()
}
