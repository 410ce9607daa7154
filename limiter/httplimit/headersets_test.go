package httplimit_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/limiter/httplimit"
)

// quotaHeaders serves one request with h, and gives every value of the three headers.
func quotaHeaders(t *testing.T, h http.Handler) string {
	t.Helper()
	server := httptest.NewServer(h)
	defer server.Close()
	resp, err := server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	return fmt.Sprint(resp.Header["X-Ratelimit-Limit"], resp.Header["X-Ratelimit-Remaining"], resp.Header["X-Ratelimit-Reset"])
}

func addQuota(h http.Header, values ...string) {
	for i, value := range values {
		h.Add("X-RateLimit-"+[]string{"Limit", "Remaining", "Reset"}[i], value)
	}
}

func TestOneSetOfHeadersBeforeAReverseProxy(t *testing.T) {
	const ours = "[10] [9] [3600]"
	for _, tc := range []struct {
		upstream []string
		want     string
	}{
		{[]string{"60", "2", "30"}, "[60] [2] [30]"},
		{[]string{"60", "2"}, "[60] [2] []"},
		{[]string{"60", "59", "30"}, ours},
		{[]string{"60", "plenty", "30"}, ours},
		{[]string{"-1", "-1", "-1"}, ours},
		{[]string{"60"}, ours},
		{nil, ours},
	} {
		for _, interim := range []bool{false, true} {
			upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if interim {
					w.WriteHeader(http.StatusEarlyHints)
				}
				addQuota(w.Header(), tc.upstream...)
			}))
			proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream.Listener.Addr().String()})
			h := limited(httplimit.ByIP(hourly(t, 20)), limited(httplimit.ByIP(hourly(t, 10)), proxy))
			if got := quotaHeaders(t, h); got != tc.want {
				t.Errorf("upstream %v, interim %v: got %s, want %s", tc.upstream, interim, got, tc.want)
			}
			upstream.Close()
		}
	}
}

func TestOneSetOfHeadersHoweverTheAnswerStarts(t *testing.T) {
	for name, start := range map[string]func(http.ResponseWriter){
		"return":      func(http.ResponseWriter) {},
		"Write":       func(w http.ResponseWriter) { _, _ = w.Write([]byte("x")) },
		"WriteString": func(w http.ResponseWriter) { _, _ = io.WriteString(w, "x") },
		"ReadFrom":    func(w http.ResponseWriter) { _, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("x")) },
		"Flush":       func(w http.ResponseWriter) { w.(http.Flusher).Flush() },
		"FlushError":  func(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() },
	} {
		got := quotaHeaders(t, limited(httplimit.ByIP(hourly(t, 10)), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if _, ok := w.(http.Hijacker); !ok {
				t.Error("the handler cannot hijack its connection")
			}
			addQuota(w.Header(), "60", "2", "30")
			start(w)
		})))
		if got != "[60] [2] [30]" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
