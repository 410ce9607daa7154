package server

import (
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	never        = time.Duration(math.MaxInt64)
	roomInterval = 5 * time.Millisecond
)

// connections is a net.Listener with a bound on its open connections. At the bound, the
// one that has been of no use for longest gives way to the new one.
type connections struct {
	net.Listener
	bounds
	born           time.Time
	arrivingWeight atomic.Int64 // the sum of every connection's pending

	mu   sync.Mutex
	open map[*connection]struct{}
}

func newConnections(socket net.Listener, b bounds) *connections {
	return &connections{Listener: socket, bounds: b, born: time.Now(), open: map[*connection]struct{}{}}
}

func (cs *connections) now() time.Duration { return time.Since(cs.born) }

// accept is Accept with the precise type. It closes a connection for which it finds no room.
func (cs *connections) accept() (*connection, error) {
	for {
		socket, err := cs.Accept()
		if err != nil {
			return nil, err
		}
		if !cs.makeRoom() {
			_ = socket.Close()
			continue
		}
		c := &connection{Conn: socket, owner: cs}
		c.yieldIn(cs.grace)
		cs.mu.Lock()
		cs.open[c] = struct{}{}
		cs.mu.Unlock()
		return c, nil
	}
}

// makeRoom reports whether one more connection fits. In a burst the others are too young
// to give way, and it waits for them to be answered or to come of age, for one grace at most.
func (cs *connections) makeRoom() bool {
	for deadline := cs.now() + cs.grace; cs.count() >= cs.connections; {
		c, now := cs.firstToYield(nil), cs.now()
		switch {
		case c != nil && c.yieldsAt() <= now:
			_ = c.Close()
		case c == nil || now > deadline:
			return cs.count() < cs.connections
		default:
			time.Sleep(roomInterval)
		}
	}
	return true
}

func (cs *connections) count() int {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return len(cs.open)
}

// firstToYield gives the connection whose turn to give way comes first, of those that are
// eligible or, if that is nil, of all. It is nil if every one is in use. It runs only at
// a bound, so that a request need keep no list in order.
func (cs *connections) firstToYield(eligible func(*connection) bool) (first *connection) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	earliest := never
	for c := range cs.open {
		if at := c.yieldsAt(); at < earliest && (eligible == nil || eligible(c)) {
			first, earliest = c, at
		}
	}
	return first
}

// closeUnused closes every connection whose time to give way has come.
func (cs *connections) closeUnused() {
	var unused []*connection
	cs.mu.Lock()
	for c := range cs.open {
		if c.yieldsAt() <= cs.now() {
			unused = append(unused, c)
		}
	}
	cs.mu.Unlock()
	for _, c := range unused {
		_ = c.Close()
	}
}

// connection is a socket that knows from when it may be closed to make room.
type connection struct {
	net.Conn
	owner   *connections
	yields  atomic.Int64 // a time on the owner's clock, or never
	pending atomic.Int64 // the weight of the HTTP request that is arriving
}

func (c *connection) yieldsAt() time.Duration { return time.Duration(c.yields.Load()) }

func (c *connection) yieldIn(d time.Duration) { c.yields.Store(int64(c.owner.now() + d)) }

// keep marks c as in use, until the next yieldIn.
func (c *connection) keep() { c.yields.Store(int64(never)) }

func (c *connection) Close() error {
	cs := c.owner
	cs.arrivingWeight.Add(-c.pending.Swap(0))
	cs.mu.Lock()
	delete(cs.open, c)
	cs.mu.Unlock()
	return c.Conn.Close()
}

// closeWrite lets a refusal reach a caller that is still sending.
func (c *connection) closeWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}
