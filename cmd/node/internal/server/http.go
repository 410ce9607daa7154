package server

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/api"
)

// A request's weight is about the memory that it takes: its bytes, and more for each
// header, since a header of four bytes still needs an entry in a map.
const (
	lineWeight = 128
	// Requests up to this weight are bounded by the number of connections alone.
	smallWeight = 4 << 10
	// No route holds more of a body than this at once.
	maxBodyWeight = 64 << 10
)

const (
	// lastAnswers is how long cancelled requests get to say so. Thousands may end at once.
	lastAnswers   = 5 * time.Second
	sweepInterval = 50 * time.Millisecond
)

// serveHTTP serves HTTP/1.1 until stop, which lets requests finish for drain. Those still
// in line by then are told that the daemon is going.
func (l listener) serveHTTP(h http.Handler, failed chan<- error) (stop func(drain time.Duration)) {
	if l.socket == nil {
		return func(time.Duration) {}
	}
	requests, cancelRequests := context.WithCancel(context.Background())
	s := &http.Server{
		Handler:     admit(h, &budget{most: l.socket.large}),
		BaseContext: func(net.Listener) context.Context { return requests },
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, httpConnKey{}, c)
		},
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateIdle {
				c.(*httpConn).rest()
			}
		},
		MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout:    l.socket.readTimeout,
		WriteTimeout:   api.MaxWait + 2*l.socket.readTimeout,
		IdleTimeout:    idleTimeout,
		ErrorLog:       slog.NewLogLogger(l.log.Handler(), slog.LevelWarn),
	}
	wait := l.start(s.Serve, func(socket *connection, plain net.Conn) net.Conn {
		return &httpConn{Conn: plain, socket: socket}
	}, failed)
	return func(drain time.Duration) {
		defer wait()
		defer cancelRequests()
		if shutDownWithin(s, drain) {
			return
		}
		cancelRequests()
		for end := time.Now().Add(lastAnswers); time.Now().Before(end); {
			if l.socket.closeUnused(); shutDownWithin(s, sweepInterval) {
				return
			}
		}
		_ = s.Close()
	}
}

func shutDownWithin(s *http.Server, d time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	return s.Shutdown(ctx) == nil
}

// admit keeps a connection from giving way while its request is served, and refuses a
// large request when too many others are being served.
func admit(next http.Handler, large *budget) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := r.Context().Value(httpConnKey{}).(*httpConn)
		c.socket.keep()
		defer c.socket.yieldIn(c.socket.owner.grace)
		c.arrived()
		if weight := weightOf(r); weight > smallWeight {
			if !large.take(weight) {
				refuseLarge(w)
				return
			}
			defer large.give(weight)
		}
		next.ServeHTTP(w, r)
	}
}

func weightOf(r *http.Request) int64 {
	weight := len(r.RequestURI) + len(r.Host)
	for name, values := range r.Header {
		for _, value := range values {
			weight += lineWeight + len(name) + len(value)
		}
	}
	if r.ContentLength < 0 {
		return int64(weight) + maxBodyWeight
	}
	return int64(weight) + min(r.ContentLength, maxBodyWeight)
}

func refuseLarge(w http.ResponseWriter) {
	h := w.Header()
	h.Set("Content-Type", "application/json")
	h.Set("Cache-Control", "no-store")
	h.Set("Connection", "close")
	w.WriteHeader(http.StatusServiceUnavailable)
	_, _ = io.WriteString(w, `{"error":"the listener is at its limit of requests with large headers or bodies","code":"unavailable"}`+"\n")
}

type httpConnKey struct{}

// httpConn weighs a request while its headers arrive, which no handler can see.
type httpConn struct {
	net.Conn
	socket *connection
	idle   atomic.Bool
}

func (c *httpConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n == 0 || c.socket.yieldsAt() == never {
		return n, err
	}
	cs := c.socket.owner
	if c.idle.Swap(false) {
		c.socket.yieldIn(cs.grace)
	}
	weight := int64(n + lineWeight*bytes.Count(p[:n], []byte{'\n'}))
	c.socket.pending.Add(weight)
	// A sound request arrives in one piece, so the oldest unfinished one is the one to go.
	for total := cs.arrivingWeight.Add(weight); total > cs.arriving; total = cs.arrivingWeight.Load() {
		oldest := cs.firstToYield(func(c *connection) bool { return c.pending.Load() > 0 })
		if oldest == nil {
			break
		}
		_ = oldest.Close()
	}
	return n, err
}

func (c *httpConn) arrived() { c.socket.owner.arrivingWeight.Add(-c.socket.pending.Swap(0)) }

// rest marks the time between two requests, in which a connection gives way at once.
func (c *httpConn) rest() {
	c.arrived()
	c.idle.Store(true)
	c.socket.yieldIn(0)
}

// CloseWrite is how net/http gets a 431 or a 413 to a caller that is still sending.
func (c *httpConn) CloseWrite() error { return c.socket.closeWrite() }
