package gossip

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"time"
)

const (
	startupPeriod = 5 * time.Second
	retryAlone    = 150 * time.Millisecond // during startupPeriod
	retryStarting = time.Second            // during startupPeriod, in company
	retrySteady   = 5 * time.Second
	joinGrace     = 250 * time.Millisecond
	lookupTimeout = 10 * time.Second

	maxParallelJoins = 64
	maxPendingJoins  = 1024
)

// A joiner looks for members outside the view, for ever: memberlist by itself
// never heals a long split. Its rounds overlap, so that a name or an address
// that does not answer holds up nothing else.
type joiner struct {
	entries  []endpoint
	resolver *net.Resolver
	location location
	view     *view
	journal  *journal
	exchange func(addr string) error // swaps views with the member at addr

	solo    latch         // Join names nobody else
	settled latch         // the first round has ended, or had its grace
	succeed func()        // starts the grace
	slots   chan struct{} // a semaphore on exchanges

	refusals refusals

	mu        sync.Mutex
	lookingUp map[endpoint]bool
	onlySelf  map[endpoint]bool // by the latest lookup
	pending   map[string]bool
	hungUp    map[string]bool // by the latest exchange
	failure   error           // the latest
}

func newJoiner(s settings, l location, v *view, log *journal, exchange func(string) error) *joiner {
	j := &joiner{
		entries:   s.join,
		resolver:  s.resolver,
		location:  l,
		view:      v,
		journal:   log,
		exchange:  exchange,
		solo:      newLatch(),
		settled:   newLatch(),
		slots:     make(chan struct{}, maxParallelJoins),
		lookingUp: make(map[endpoint]bool),
		onlySelf:  make(map[endpoint]bool),
		pending:   make(map[string]bool),
		hungUp:    make(map[string]bool),
		refusals:  refusals{at: make(map[string]time.Time)},
	}
	j.succeed = sync.OnceFunc(func() { time.AfterFunc(joinGrace, j.settled.open) })
	if len(j.entries) == 0 {
		j.solo.open()
	}
	return j
}

// run returns when ctx has ended, and every round with it.
func (j *joiner) run(ctx context.Context) {
	var rounds sync.WaitGroup
	defer rounds.Wait()
	rounds.Go(func() {
		j.round(ctx)
		j.settled.open()
	})

	began, warned := time.Now(), false
	for {
		select {
		case <-time.After(retryDelay(time.Since(began), j.view.met.isOpen())):
		case <-ctx.Done():
			return
		}
		if !warned && time.Since(began) >= startupPeriod && !j.view.met.isOpen() && j.namesOthers() {
			warned = true
			j.journal.warn(warnAlone, j.lastFailure())
		}
		rounds.Go(func() { j.round(ctx) })
	}
}

func retryDelay(age time.Duration, met bool) time.Duration {
	delay := retrySteady
	if age < startupPeriod {
		delay = retryAlone
		if met {
			delay = retryStarting
		}
	}
	return delay*4/5 + rand.N(delay*2/5)
}

func (j *joiner) round(ctx context.Context) {
	var tasks sync.WaitGroup
	try := func(addr string) {
		if j.claim(addr) {
			tasks.Go(func() { j.finish(addr, j.join(ctx, addr)) })
		}
	}
	for _, entry := range j.entries {
		tasks.Go(func() {
			for _, addr := range j.lookup(ctx, entry) {
				if j.accepts(addr) {
					j.succeed()
				} else {
					try(addr)
				}
			}
		})
	}
	for _, addr := range j.view.latelyLost(time.Now()) {
		try(addr)
	}
	tasks.Wait()
}

// lookup returns the addresses of entry besides our own, or nothing if an
// earlier round is still asking.
func (j *joiner) lookup(ctx context.Context, entry endpoint) []string {
	j.mu.Lock()
	busy := j.lookingUp[entry]
	j.lookingUp[entry] = true
	j.mu.Unlock()
	if busy {
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, err := entry.lookup(ctx, j.resolver)
	if err != nil {
		j.journal.log(slog.LevelDebug, "gossip: cannot resolve a Join entry", err.Error())
	}
	var addrs []string
	for _, addr := range j.location.others(found) {
		addrs = append(addrs, addr.String())
	}

	j.mu.Lock()
	delete(j.lookingUp, entry)
	j.onlySelf[entry] = err == nil && len(addrs) == 0
	if err != nil {
		j.failure = err
	}
	j.mu.Unlock()
	if !j.namesOthers() {
		j.solo.open()
	}
	return addrs
}

// namesOthers counts a name that has not resolved as naming others.
func (j *joiner) namesOthers() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, entry := range j.entries {
		if !j.onlySelf[entry] {
			return true
		}
	}
	return false
}

// claim reports whether the caller should try addr, and then call finish.
func (j *joiner) claim(addr string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.pending[addr] || len(j.pending) >= maxPendingJoins {
		return false
	}
	j.pending[addr] = true
	return true
}

func (j *joiner) join(ctx context.Context, addr string) error {
	select {
	case j.slots <- struct{}{}:
		defer func() { <-j.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !j.accepts(addr) { // another exchange may have brought it meanwhile
		if err := j.exchange(addr); err != nil {
			return err
		}
	}
	if j.view.met.isOpen() { // memberlist counts reaching ourselves as a success
		j.succeed()
	}
	return nil
}

func (j *joiner) finish(addr string, err error) {
	j.refusals.note(addr, err)
	// One hang-up may be a member that is just stopping.
	hungUp := isHangUp(err)
	j.mu.Lock()
	again := hungUp && j.hungUp[addr]
	delete(j.pending, addr)
	delete(j.hungUp, addr)
	if hungUp {
		if len(j.hungUp) >= maxPendingJoins {
			clear(j.hungUp)
		}
		j.hungUp[addr] = true
	}
	if err != nil {
		j.failure = err
	}
	j.mu.Unlock()
	if again {
		j.journal.warn(warnHangUp, err.Error())
	}
}

// isHangUp reports whether the other side took our call and then dropped it,
// which is all that a member of another cluster does. memberlist gives its
// errors only as text.
func isHangUp(err error) bool {
	if err == nil {
		return false
	}
	for _, sign := range []string{"EOF", ": read: ", ": write: ", ": wsarecv: ", ": wsasend: "} {
		if strings.Contains(err.Error(), sign) {
			return true
		}
	}
	return false
}

func (j *joiner) lastFailure() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.failure == nil {
		return "no answer"
	}
	return j.failure.Error()
}
