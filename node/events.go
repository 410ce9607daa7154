package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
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

// Event is a lock that a key earned, a threshold that it reached, or a change that was made by hand to it
// or to its policy. The key's primary tells of the first two, and the member through which it was made of the last.
type Event struct {
	// ID is 26 letters and digits. It is the same if a fault makes a threshold, or the adding or voiding of a
	// credit, be told twice.
	ID          string
	Kind        EventKind
	Policy, Key string
	At          time.Time
	For         time.Duration // of a lock, a pause, a key's own limits or an override; it may be limiter.Forever
	Detail      string        // the limits and figures of the change, for a person to read
	Caller      string        // from [WithCaller]

	Threshold Threshold        // of an EventThreshold
	Override  limiter.Override // of an EventOverride
}

// Threshold is how a key stood when it reached one of its policy's NotifyAt.
type Threshold struct {
	Percent     int
	Used, Quota int64
	End         time.Time // of the window
}

// EventKind says what happened.
type EventKind string

// The kinds of Event. But for the first two, each is a call of the limiter's method of that name.
const (
	EventPenalty     EventKind = "penalty"   // a lock was earned
	EventThreshold   EventKind = "threshold" // usage reached one of the policy's NotifyAt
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
	EventAddCredit   EventKind = "add_credit"
	EventVoidCredit  EventKind = "void_credit"

	EventOverride      EventKind = "override" // these two have no Key
	EventClearOverride EventKind = "clear_override"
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
	store.OpAddCredit:   EventAddCredit,
	store.OpVoidCredit:  EventVoidCredit,

	store.OpOverride:      EventOverride,
	store.OpClearOverride: EventClearOverride,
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

// reached hears from a store of a threshold.
func (e *events) reached(t store.Threshold) {
	event := Event{
		Kind: EventThreshold, Policy: t.Policy, Key: t.Key, Detail: fmt.Sprintf("%d%% of %v", t.Percent, t.Limit),
		Threshold: Threshold{t.Percent, t.Used, t.Quota, time.Unix(0, t.End).UTC()},
	}
	event.identify(fmt.Sprint(t.End, t.Percent))
	e.add(event)
}

// changed hears of a call that was made through this member, and succeeded.
func (e *events) changed(ctx context.Context, c *store.Call) {
	if kind, ok := eventKinds[c.Op]; ok && (kind != EventRefund || c.More.Amount < 0) {
		caller, _ := ctx.Value(callerKey{}).(string)
		event := Event{Kind: kind, Policy: c.Policy.Name, Key: strings.Clone(c.Key), For: c.For, Detail: eventDetail(c), Caller: caller}
		if kind == EventOverride {
			event.Override = overrideOf(c.More.Override, c.For)
		}
		if c.More.Credit != "" {
			event.identify(c.More.Credit)
		}
		e.add(event)
	}
}

// identify gives an event the ID that every member gives it. what tells it from the key's others of its kind.
func (e *Event) identify(what string) {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", e.Kind, e.Policy, e.Key, what))
	e.ID = base32.StdEncoding.EncodeToString(sum[:])[:26]
}

func eventDetail(c *store.Call) string {
	switch c.Op {
	case store.OpCharge:
		return fmt.Sprintf("%d given back", uint64(-c.More.Amount))
	case store.OpSetUsed:
		return fmt.Sprintf("%d used of %v", c.More.Amount, c.More.Limits.Limits[0])
	case store.OpGrant:
		return fmt.Sprintf("%d more on %v", c.More.Amount, c.More.Limits.Limits[0])
	case store.OpAddCredit:
		if c.More.Until == math.MaxInt64 {
			return fmt.Sprintf("%d as %q", c.More.Amount, c.More.Credit)
		}
		return fmt.Sprintf("%d as %q, until %s", c.More.Amount, c.More.Credit, time.Unix(0, c.More.Until).UTC().Format(time.RFC3339))
	case store.OpOverride:
		return overrideDetail(c.More.Override)
	case store.OpVoidCredit:
		return strconv.Quote(c.More.Credit)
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
	if event.ID == "" {
		event.ID = rand.Text()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	event.At = time.Now()
	kept := append(e.latest[event.Kind], event)
	e.latest[event.Kind] = kept[max(len(kept)-keptEvents, 0):]
	if event.Kind == EventThreshold {
		e.onEvent.reportApart(event)
	} else {
		e.onEvent.report(event)
	}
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
