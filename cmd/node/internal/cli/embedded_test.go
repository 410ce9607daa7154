package cli

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/admin"
)

// embedder serves package admin under a prefix, through wrap, and gives its URL.
func embedder(t *testing.T, wrap func(*node.Node, http.ResponseWriter) http.ResponseWriter) (string, *limiter.Limiter) {
	n, err := node.Start(t.Context(), node.Config{Bind: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.Close() })
	l, err := limiter.New(n, limiter.Policy{Name: "api", Limits: []limiter.Limit{limiter.FixedWindow(10, time.Hour)}})
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("RINGFENCE_ADMIN_TOKEN", "admin-0123456789")
	h := admin.Handler(admin.Config{Node: n, Limiters: []*limiter.Limiter{l}, Token: "admin-0123456789"})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.ServeHTTP(wrap(n, w), r) }))
	t.Cleanup(server.Close)
	return server.URL + "/ops/ringfence/", l
}

func TestCommandsCallAServicesOwnHandler(t *testing.T) {
	url, _ := embedder(t, func(_ *node.Node, w http.ResponseWriter) http.ResponseWriter { return w })
	for _, c := range [][2]string{{"used api acme 7", "10/h   7"}, {"top api --json", `"used": 7`}, {"export", "acme"}} {
		var out strings.Builder
		if status := Run(append(strings.Fields(c[0]), "--admin", url), &out, &out); status != 0 || !strings.Contains(out.String(), c[1]) {
			t.Errorf("%s gave %d %s, want %s", c[0], status, &out, c[1])
		}
	}
}

// closing closes a node once its answer has begun. Like much middleware, it hides the server's deadlines.
type closing struct {
	http.ResponseWriter
	node *node.Node
}

func (c closing) Write(p []byte) (int, error) {
	_ = c.node.Close()
	return c.ResponseWriter.Write(p)
}

type unwrappable struct{ closing }

func (u unwrappable) Unwrap() http.ResponseWriter { return u.ResponseWriter }

func failingExport(t *testing.T, hideDeadlines bool) string {
	url, l := embedder(t, func(n *node.Node, w http.ResponseWriter) http.ResponseWriter {
		if hideDeadlines {
			return closing{w, n}
		}
		return unwrappable{closing{w, n}}
	})
	for i := range 2000 {
		if _, err := l.Allow(t.Context(), fmt.Sprintf("%0200d", i)); err != nil {
			t.Fatal(err)
		}
	}
	return url
}

func TestAnExportThatBreaksOffFailsWithItsCause(t *testing.T) {
	for _, hideDeadlines := range []bool{false, true} {
		var stderr strings.Builder
		status := Run([]string{"export", "--admin", failingExport(t, hideDeadlines)}, io.Discard, &stderr)
		if status != exitError || !strings.Contains(stderr.String(), "the export is not whole") || !strings.Contains(stderr.String(), "node closed") {
			t.Errorf("with deadlines hidden %v, got %d %s", hideDeadlines, status, &stderr)
		}
	}
}

func TestAnExportThatBreaksOffFailsForAnyClient(t *testing.T) {
	resp, err := daemon{Admin: failingExport(t, false)}.send(t.Context(), request{path: "/v1/export"})
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if n, err := io.Copy(io.Discard, resp.Body); resp.StatusCode != http.StatusOK || err == nil {
		t.Errorf("got %s and %d bytes, with %v", resp.Status, n, err)
	}
}

func TestAnExportThatAProxyEndsEarlyFails(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", body.ExportType)
		fmt.Fprintln(w, `{"ringfence_export":1}`)
	}))
	defer proxy.Close()
	var stderr strings.Builder
	if status := Run([]string{"export", "--admin", proxy.URL}, io.Discard, &stderr); status != exitError || !strings.Contains(stderr.String(), "last line is missing") {
		t.Errorf("got %d %s", status, &stderr)
	}
}
