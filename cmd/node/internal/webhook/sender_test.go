package webhook

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// comeback is the bound in docs/daemon.md.
const comeback = 45 * time.Second

// The vector is the one that the libraries of Standard Webhooks test with.
func TestSignature(t *testing.T) {
	key, _ := base64.StdEncoding.DecodeString("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	const want = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
	if got := sign([][]byte{key, key}, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`)); got != want+" "+want {
		t.Errorf("got %s, want %s twice", got, want)
	}
}

func TestPayloads(t *testing.T) {
	withSite(t, accept, func(s *site) {
		s.sender.Send(node.Event{
			ID: "A", Kind: node.EventThreshold, Policy: "api", Key: `a "b"`, At: time.Now(),
			Threshold: node.Threshold{Percent: 80, Used: 801, Quota: 1000, End: time.Now().AddDate(0, 1, 0)},
		})
		s.sender.Send(node.Event{ID: "B", Kind: node.EventLock, Policy: "api", Key: "\xff", At: time.Now(), For: limiter.Forever, Caller: "ada"})
		s.expectTaken(0, 2)
		for id, want := range map[string]string{
			"A": `{"type":"threshold","timestamp":"2000-01-01T00:00:00Z","data":{"policy":"api","key":"a \"b\"",` +
				`"percent":80,"used":801,"quota":1000,"window_end":"2000-02-01T00:00:00Z"}}`,
			"B": `{"type":"lock","timestamp":"2000-01-01T00:00:00Z","data":{"policy":"api","key":"esc:%FF","key_escaped":true,"for":"forever","caller":"ada"}}`,
		} {
			if s.taken[id] != want {
				s.Errorf("got %s, want %s", s.taken[id], want)
			}
		}
	})
}

func TestEveryEventArrivesOnceTheReceiverIsBack(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{
		"down": nil, "slow": hang, "failing": status(500), "refusing": status(401), "gone": status(410),
		"moved": http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP,
	} {
		t.Run(name, func(t *testing.T) {
			withSite(t, answer, func(s *site) {
				s.send(node.EventThreshold, "acme", 500)
				if taken, attempts := s.after(10 * time.Minute); taken > 0 || attempts > 2*width*45 {
					s.Errorf("meanwhile it took %d events, and saw %d attempts", taken, attempts)
				}
				s.answerWith(accept)
				s.expectTaken(comeback, 500)
				counts := s.sender.tally
				if valueOf(counts.delivered.WithLabelValues("threshold")) != 500 || valueOf(counts.waiting.WithLabelValues("threshold")) != 0 ||
					valueOf(counts.failures.WithLabelValues("threshold")) == 0 {
					s.Error("the metrics do not say so")
				}
				if log := s.book.String(); strings.Contains(log, "hunter2") || strings.Count(log, "\n") > 11 || !strings.Contains(log, "failed") {
					s.Errorf("the log is:\n%s", log)
				}
			})
		})
	}
}

func TestRetryAfterIsHeededUpToItsBound(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"120": 2 * time.Minute, "Sat, 01 Jan 2000 00:01:00 GMT": time.Minute, "99999999999999999999": maxRetryAfter, "soon": firstPause,
	} {
		withSite(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", header)
			w.WriteHeader(http.StatusTooManyRequests)
		}, func(s *site) {
			s.send(node.EventThreshold, "acme", 1)
			s.expectTaken(0, 0)
			s.answerWith(accept)
			s.expectTaken(want-time.Millisecond, 0)
			s.expectTaken(time.Millisecond, 1)
		})
	}
}

func TestAnEventThatIsAlwaysRefusedHoldsUpNoOtherAndExpires(t *testing.T) {
	withSite(t, status(400), func(s *site) {
		s.send(node.EventThreshold, "acme", 1)
		s.after(time.Minute)
		s.answerWith(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("webhook-id") == "threshold1" {
				w.WriteHeader(http.StatusBadRequest)
			}
		})
		s.send(node.EventThreshold, "acme", 20)
		s.expectTaken(0, 20)
		s.answerWith(nil)
		s.sender.receiver.close()
		s.after(maxAge)
		if dropped := valueOf(s.sender.tally.drops.WithLabelValues("threshold", dropExpired)); dropped != 1 || !s.sender.idle() ||
			!strings.Contains(s.book.String(), "kind=threshold cause=expired events=1") {
			s.Errorf("%d were dropped", dropped)
		}
	})
}

func TestAFloodPushesOutNoNotice(t *testing.T) {
	withSite(t, nil, func(s *site) {
		const flood = 5000
		s.send(node.EventThreshold, "acme", 1)
		s.send(node.EventPenalty, strings.Repeat("k", 1024), flood)
		s.send(node.EventThreshold, "acme", 1)
		s.after(time.Minute)
		s.answerWith(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.Header.Get("webhook-id"), "penalty") {
				hang(w, r)
			}
		})
		s.expectTaken(comeback, 2)

		counts := s.sender.tally
		queued, dropped := valueOf(counts.waiting.WithLabelValues("penalty")), valueOf(counts.drops.WithLabelValues("penalty", dropFull))
		if queued+dropped != flood || queued*1024 > maxKindBytes || queued*1024 < maxKindBytes/2 {
			s.Errorf("%d are queued, and %d dropped", queued, dropped)
		}
		s.stop()
		if log := s.book.String(); !strings.Contains(log, "cause=full events=1\n") || !strings.Contains(log, fmt.Sprint("cause=full events=", dropped-1)) ||
			!strings.Contains(log, fmt.Sprint("cause=stopped events=", queued-1)) {
			s.Errorf("the log is:\n%s", log)
		}
	})
}

func TestAStopDeliversWhatIsQueued(t *testing.T) {
	withSite(t, status(503), func(s *site) {
		s.send(node.EventThreshold, "acme", 200)
		s.after(time.Minute)
		s.answerWith(accept)
		s.stop()
		s.expectTaken(0, 200)
	})
}

func TestTheQueueOutlivesTheProcess(t *testing.T) {
	withSite(t, hang, func(s *site) {
		stopped, crashed := s.TempDir(), s.TempDir()
		s.sender.Spool(stopped)
		s.send(node.EventThreshold, "<acme>", 20)
		s.after(spoolInterval)
		if err := os.CopyFS(crashed, os.DirFS(stopped)); err != nil {
			s.Fatal(err)
		}
		s.send(node.EventLock, "acme", 1)
		began := time.Now()
		if s.stop(); time.Since(began) > stopGrace {
			s.Errorf("the stop took %v", time.Since(began))
		}

		s.answerWith(accept)
		for dir, want := range map[string]int{stopped: 21, crashed: 20} {
			clear(s.taken)
			s.start()
			s.sender.Spool(dir)
			s.expectTaken(0, want)
			s.stop()
			if files, err := os.ReadDir(dir); len(files) > 0 || err != nil {
				s.Errorf("%v are left, %v", files, err)
			}
		}
		if log := s.book.String(); strings.Contains(log, "dropped") {
			s.Errorf("the log is:\n%s", log)
		}
	})
}

func TestASpoolThatCannotBeWrittenSaysSo(t *testing.T) {
	withSite(t, nil, func(s *site) {
		s.sender.Spool(filepath.Join(s.TempDir(), "gone"))
		s.send(node.EventThreshold, "acme", 1)
		s.stop()
		if log := s.book.String(); !strings.Contains(log, "cannot be saved") || !strings.Contains(log, "cause=stopped events=1") {
			s.Errorf("the log is:\n%s", log)
		}
	})
}

func TestADamagedSpoolGivesWhatItCan(t *testing.T) {
	withSite(t, accept, func(s *site) {
		dir := s.TempDir()
		lines := `{"id":"A","kind":"lock","at":"2000-01-01T00:00:00Z","body":{}}` + "\n" + `{"id":"B","ki`
		if err := os.WriteFile(filepath.Join(dir, spoolName), []byte(lines), 0o600); err != nil {
			s.Fatal(err)
		}
		s.sender.Spool(dir)
		s.expectTaken(0, 1)
		if log := s.book.String(); !strings.Contains(log, "damaged") {
			s.Errorf("the log is:\n%s", log)
		}
	})
}
