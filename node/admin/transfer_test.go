package admin_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/node/admin"
)

func exportOf(t *testing.T, c admin.Config) string {
	var out strings.Builder
	if err := c.Node.Export(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestImportRefusesWhatIsNoExport(t *testing.T) {
	from := service(t, "secret")
	expect(t, listen(t, admin.Handler(from))+"/v1/lock", "secret", lockEve, 200, "")
	whole, base := exportOf(t, from), listen(t, admin.Handler(service(t, "secret")))
	for _, bad := range []string{"\n", lockEve, "policy,key\n", whole[:len(whole)/2]} {
		expect(t, base+"/v1/import", "secret", bad, 400, "line")
	}
	expect(t, base+"/v1/import", "secret", whole, 200, fmt.Sprintf(`{"bytes":%d}`, len(whole)))
	expect(t, base+"/v1/locks?policy=api", "secret", "", 200, `"key":"eve"`)
}

func TestImportsAreBounded(t *testing.T) {
	c := service(t, "secret")
	h, whole := admin.Handler(c), exportOf(t, c)
	post := func(from io.Reader, want int) {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/v1/import", from)
		r.Header.Set("Authorization", "Bearer secret")
		if h.ServeHTTP(w, r); w.Code != want {
			t.Errorf("got %d %s, want %d", w.Code, w.Body, want)
		}
	}
	var running sync.WaitGroup
	var senders []*io.PipeWriter
	for range 2 {
		from, sender := io.Pipe()
		running.Go(func() { post(from, 400) })
		_, _ = io.WriteString(sender, whole[:1]) // It returns once the import is reading.
		senders = append(senders, sender)
	}
	post(strings.NewReader(whole), 503)
	for _, sender := range senders {
		sender.CloseWithError(io.ErrUnexpectedEOF)
	}
	running.Wait()
	post(strings.NewReader(whole), 200)
}

// oneConn is a listener with one connection.
type oneConn chan net.Conn

func (l oneConn) Accept() (net.Conn, error) {
	if c, ok := <-l; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}
func (l oneConn) Close() error { close(l); return nil }
func (oneConn) Addr() net.Addr { return &net.TCPAddr{} }

func TestAnImportOutlastsTheServersTimeoutsUnlessItStalls(t *testing.T) {
	c := service(t, "secret")
	whole := exportOf(t, c)
	for gap, want := range map[time.Duration]string{50 * time.Second: "200 OK", 70 * time.Second: "reading the body"} {
		synctest.Test(t, func(t *testing.T) {
			client, conn := net.Pipe()
			l := make(oneConn, 1)
			l <- conn
			server := &http.Server{Handler: admin.Handler(c), ReadTimeout: time.Second, WriteTimeout: time.Second}
			var running sync.WaitGroup
			running.Go(func() { _ = server.Serve(l) })
			running.Go(func() {
				fmt.Fprintf(client, "POST /v1/import HTTP/1.0\r\nAuthorization: Bearer secret\r\nContent-Length: %d\r\n\r\n", len(whole))
				for _, piece := range []string{whole[:1], whole[1:2], whole[2:3], whole[3:]} {
					time.Sleep(gap)
					_, _ = io.WriteString(client, piece)
				}
			})
			if answer, _ := io.ReadAll(client); !strings.Contains(string(answer), want) {
				t.Errorf("with gaps of %v, got %q", gap, answer)
			}
			_ = server.Close()
			running.Wait()
		})
	}
}
