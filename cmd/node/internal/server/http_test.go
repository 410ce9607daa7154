package server

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/poll"
)

func cookie(bytes int) string { return "Cookie: " + strings.Repeat("a", bytes) + "\r\n" }

// tinyHeaders take far more memory than they have bytes.
func tinyHeaders(n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, "%x:\r\n", i)
	}
	return b.String()
}

func TestHeadersPastTheLimitAreRefusedBeforeTheyEnd(t *testing.T) {
	s := startSite(t, config.TLS{}, patient(httpBounds()))
	wantStatus(t, "what Envoy passes on", s.dial().get(cookie(60<<10)), http.StatusOK)
	wantStatus(t, "more", s.dial().send(head("/", cookie(80<<10))).status(), http.StatusRequestHeaderFieldsTooLarge)
}

func TestUnfinishedHeadersGiveWayOldestFirst(t *testing.T) {
	for name, headers := range map[string]string{"long": cookie(40_000), "many": tinyHeaders(300)} {
		t.Run(name, func(t *testing.T) {
			b := patient(httpBounds())
			b.arriving = 100_000
			s := startSite(t, config.TLS{}, b)
			var callers []caller
			for i := range int64(2) {
				callers = append(callers, s.dial().send(head("/", headers)))
				poll.Until(t, "the headers are read", func() bool { return s.socket.arrivingWeight.Load() > (i+1)*39_000 })
			}
			wantStatus(t, "a whole request", s.dial().get(headers), http.StatusOK)
			wantStatus(t, "the oldest", callers[0].status(), closed)
			wantStatus(t, "the next", callers[1].send("\r\n").status(), http.StatusOK)
			poll.Equal(t, "the weight of unfinished requests", s.socket.arrivingWeight.Load, 0)
		})
	}
}

func TestLargeRequestsHaveABoundOfTheirOwn(t *testing.T) {
	b := patient(httpBounds())
	b.large = 50_000
	s := startSite(t, config.TLS{}, b)
	first := s.wait(cookie(40_000))
	for _, large := range []string{cookie(20_000), tinyHeaders(200), "Content-Length: 20000\r\n", "Transfer-Encoding: chunked\r\n"} {
		wantStatus(t, large[:10], s.dial().get(large), http.StatusServiceUnavailable)
	}
	wantStatus(t, "a small request", s.dial().get(""), http.StatusOK)
	check(t, first.Close())
	poll.Equal(t, "a large request's status", func() int { return s.dial().get(cookie(20_000)) }, http.StatusOK)
}

func TestIdleConnectionsGiveWayOldestFirst(t *testing.T) {
	b := patient(httpBounds())
	b.connections = 3
	s := startSite(t, config.TLS{}, b)
	waiter := s.wait("")
	older, newer := s.dial(), s.dial()
	wantStatus(t, "the older", older.get(""), http.StatusOK)
	poll.Until(t, "it is idle", func() bool { return s.socket.firstToYield(nil).yieldsAt() <= s.socket.now() })
	wantStatus(t, "the newer", newer.get(""), http.StatusOK)

	wantStatus(t, "a fourth", s.dial().get(""), http.StatusOK)
	wantStatus(t, "the older", older.status(), closed)
	wantStatus(t, "the newer", newer.get(""), http.StatusOK)
	s.stop()
	wantStatus(t, "the waiter", waiter.status(), http.StatusServiceUnavailable)
}

func TestASilentConnectionGivesWayAfterItsGrace(t *testing.T) {
	b := patient(httpBounds())
	b.connections, b.grace = 1, 50*time.Millisecond
	s := startSite(t, config.TLS{}, b)
	silent := s.dial().send("GET /")
	wantStatus(t, "the next", s.dial().get(""), http.StatusOK)
	wantStatus(t, "the silent one", silent.status(), closed)
}

func TestABurstPastTheBoundIsServedInTurn(t *testing.T) {
	b := patient(httpBounds())
	b.connections = 2
	s := startSite(t, config.TLS{}, b)
	var callers []caller
	for range 50 {
		callers = append(callers, s.dial().send(head("/", "")+"\r\n"))
	}
	for _, c := range callers {
		wantStatus(t, "one of the burst", c.status(), http.StatusOK)
	}
}

func TestAListenerFullOfRequestsRefusesAtOnce(t *testing.T) {
	b := patient(httpBounds())
	b.connections = 1
	s := startSite(t, config.TLS{}, b)
	s.wait("")
	wantStatus(t, "a second", s.dial().get(""), closed)
}

func TestEveryWaiterIsAnsweredAtAStop(t *testing.T) {
	s := startSite(t, config.TLS{}, patient(httpBounds()))
	var waiters []caller
	for range 100 {
		waiters = append(waiters, s.wait(""))
	}
	s.stop()
	for _, c := range waiters {
		wantStatus(t, "a waiter", c.status(), http.StatusServiceUnavailable)
	}
}
