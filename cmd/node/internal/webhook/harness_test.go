package webhook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/ringfence/ringfence/internal/logtest"
	"github.com/ringfence/ringfence/node"
)

const testKey = "a key of twenty-four bytes"

// A site is a receiver behind pipes, so that a test's time is synctest's.
type site struct {
	*testing.T
	book   logtest.Book
	conns  chan net.Conn
	sent   int
	sender *Sender

	mu       sync.Mutex
	answer   http.HandlerFunc // nil: it takes no connection
	attempts int
	taken    map[string]string // bodies, by id
}

func (s *site) Accept() (net.Conn, error) {
	if conn, ok := <-s.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (s *site) Close() error   { close(s.conns); return nil }
func (s *site) Addr() net.Addr { return &net.TCPAddr{} }

func accept(http.ResponseWriter, *http.Request) {}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done(); panic(http.ErrAbortHandler) }

type statusWriter struct {
	http.ResponseWriter
	refused bool
}

func (w *statusWriter) WriteHeader(code int) {
	w.refused = code >= 300
	w.ResponseWriter.WriteHeader(code)
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	id, timestamp := r.Header.Get("webhook-id"), r.Header.Get("webhook-timestamp")
	_, password, _ := r.BasicAuth()
	if r.Method != http.MethodPost || r.Host+r.RequestURI != "billing.test/hunter2?hunter2" || password != "hunter2" ||
		timestamp != fmt.Sprint(time.Now().Unix()) || r.Header.Get("webhook-signature") != sign([][]byte{[]byte(testKey)}, id, timestamp, body) {
		s.Errorf("the receiver got %+v", r)
	}
	s.mu.Lock()
	s.attempts++
	answer := s.answer
	s.mu.Unlock()
	watched := &statusWriter{ResponseWriter: w}
	if answer(watched, r); !watched.refused {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.taken[id] = string(body)
	}
}

func (s *site) dial(context.Context, string, string) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.answer == nil {
		s.attempts++
		return nil, errors.New("connection refused")
	}
	near, far := net.Pipe()
	s.conns <- far
	return near, nil
}

// start makes a new Sender, as a restart does.
func (s *site) start() {
	r := NewReceiver(&url.URL{
		Scheme: "http", User: url.UserPassword("u", "hunter2"), Host: "billing.test", Path: "/hunter2", RawQuery: "hunter2",
	}, [][]byte{[]byte(testKey)})
	r.transport.Proxy, r.transport.DialContext = nil, s.dial
	s.sender = New(r, s.book.Logger(slog.LevelDebug))
}

func (s *site) stop() {
	if s.sender != nil {
		s.sender.Close()
		s.sender = nil
	}
}

func withSite(t *testing.T, answer http.HandlerFunc, test func(*site)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{T: t, conns: make(chan net.Conn), answer: answer, taken: map[string]string{}}
		server := &http.Server{Handler: s}
		go func() { _ = server.Serve(s) }()
		defer server.Close()
		s.start()
		defer s.stop()
		synctest.Wait()
		test(s)
	})
}

func (s *site) answerWith(answer http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer = answer
}

// send gives n events ids that start with their kind.
func (s *site) send(kind node.EventKind, key string, n int) {
	began := time.Now()
	for range n {
		s.sent++
		s.sender.Send(node.Event{ID: fmt.Sprint(kind, s.sent), Kind: kind, Policy: "api", Key: key, At: began})
	}
	if took := time.Since(began); took > 0 {
		s.Errorf("Send took %v", took)
	}
}

// after lets time pass, and gives how many events the receiver has taken, and how many attempts it has seen.
func (s *site) after(d time.Duration) (taken, attempts int) {
	time.Sleep(d)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.taken), s.attempts
}

func (s *site) expectTaken(within time.Duration, want int) {
	s.Helper()
	if taken, _ := s.after(within); taken != want {
		s.Fatalf("after %v the receiver has %d events, want %d", within, taken, want)
	}
}

func valueOf(m prometheus.Metric) int {
	var out dto.Metric
	_ = m.Write(&out)
	return int(out.GetCounter().GetValue() + out.GetGauge().GetValue())
}
