package server

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/logtest"
	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
)

const noticing = `
cluster: {bind: "127.0.0.1:0", state_dir: state}
http: 127.0.0.1:0
admin: 127.0.0.1:0
grpc: off
webhook: {url: "%s/hunter2", secret_file: secret}
policies:
  api: {limits: [100/10 years from 2020-01-01 overage 50], durable: true, notify_at: [80]}
`

func TestANoticeOutlastsTheReceiversOutageAndARestart(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	key := []byte("twenty-four bytes of key")
	var up atomic.Bool
	var book, heard logtest.Book
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(r.Header.Get("webhook-id") + "." + r.Header.Get("webhook-timestamp") + "." + string(body)))
		if !up.Load() || r.Header.Get("webhook-signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintf(&heard, "%s %s\n", r.Header.Get("webhook-id"), body)
	}))
	defer receiver.Close()
	dir, secret := t.TempDir(), base64.StdEncoding.EncodeToString(key)
	file := filepath.Join(dir, "r.yaml")
	check(t, os.WriteFile(file, fmt.Appendf(nil, noticing, receiver.URL), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "secret"), []byte("whsec_"+secret+"\n"), 0o600))

	serving := regexp.MustCompile(`msg=serving .* http=(\S+) .* admin=(\S+)`)
	start := func() (decisions, admin string, stop func()) {
		ctx, cancel := context.WithCancel(t.Context())
		log, ended := book.Logger(slog.LevelDebug), make(chan error)
		go func() {
			ended <- Run(ctx, Options{File: file, Override: func(*config.Process) {}, Log: log, NodeLog: log})
		}()
		stop = sync.OnceFunc(func() { cancel(); check(t, <-ended) })
		t.Cleanup(stop)
		poll.Until(t, "the daemon serves", func() bool { return serving.MatchString(book.String()) })
		addrs := serving.FindStringSubmatch(book.String())
		return "http://" + addrs[1], "http://" + addrs[2], stop
	}
	call := func(method, url, request string) string {
		r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(request))
		check(t, err)
		resp, err := http.DefaultClient.Do(r)
		check(t, err)
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return string(body)
	}
	spend := func(addr string, cost int) {
		request := fmt.Sprintf(`{"policy":"api","key":"acme","cost":%d}`, cost)
		if answer := call(http.MethodPost, addr+"/v1/check", request); !strings.Contains(answer, `"allowed":true`) {
			t.Fatalf("a cost of %d got %s", cost, answer)
		}
	}

	decisions, admin, stop := start()
	spend(decisions, 79)
	spend(decisions, 2)
	poll.Until(t, "the notice fails, and is counted as queued", func() bool {
		return strings.Contains(book.String(), "the webhook failed") &&
			strings.Contains(call(http.MethodGet, admin+"/metrics", ""), `ringfence_webhook_queued{kind="threshold"} 1`)
	})
	stop()
	log := book.Take()
	id := regexp.MustCompile(`"threshold reached" policy=api key=acme percent=80 id=(\w+)`).FindStringSubmatch(log)
	if id == nil || strings.Contains(log, "hunter2") || strings.Contains(log, secret) {
		t.Fatalf("the log is:\n%s", log)
	}

	up.Store(true)
	decisions, _, stop = start()
	spend(decisions, 60)
	stop()
	if got := heard.String(); strings.Count(got, "\n") != 1 || !strings.HasPrefix(got, id[1]+` {"type":"threshold"`) ||
		!strings.Contains(got, `"key":"acme","percent":80,"used":81,"quota":100`) {
		t.Errorf("the receiver heard:\n%s", got)
	}
}
