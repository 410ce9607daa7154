package server

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/internal/policyset"
	"github.com/ringfence/ringfence/limiter"
)

const (
	apiOf100 = "policies:\n  api:\n    limits: [100/day]\n"
	apiOf10  = "policies:\n  api:\n    limits: [10/day]\n"
	penalty  = "    penalty: {lock: 1m}\n"
	login    = "  login:\n    limits: [5/day]\n"
	original = apiOf100 + penalty + login
)

// watched is a reloader on a file laid out as Kubernetes does it: through a link to a directory.
type watched struct {
	*testing.T
	dir, path string
	live      *policies.Live
	hangUp    chan os.Signal

	mu    sync.Mutex
	log   strings.Builder
	stale bool
}

func (w *watched) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(p)
}

func (w *watched) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *watched) write(text string) { w.must(os.WriteFile(w.path, []byte(text), 0o600)) }

func (w *watched) rename(text string) {
	w.must(os.WriteFile(w.path+".new", []byte(text), 0o600))
	w.must(os.Rename(w.path+".new", w.path))
}

func (w *watched) swapLink(text string) {
	version, err := os.MkdirTemp(w.dir, "version")
	w.must(err)
	w.must(os.WriteFile(filepath.Join(version, "r.yaml"), []byte(text), 0o600))
	w.must(os.Symlink(version, filepath.Join(w.dir, "next")))
	w.must(os.Rename(filepath.Join(w.dir, "next"), filepath.Join(w.dir, "data")))
}

func watch(t *testing.T, test func(*watched)) {
	synctest.Test(t, func(t *testing.T) {
		w := &watched{T: t, dir: t.TempDir(), hangUp: make(chan os.Signal)}
		w.path = filepath.Join(w.dir, "r.yaml")
		w.swapLink(original)
		w.must(os.Symlink("data/r.yaml", w.path))
		r := &reloader{Options: Options{File: w.path, Override: func(p *config.Process) { p.Admin = config.Off }, Reload: w.hangUp, Log: slog.New(slog.NewTextHandler(w, nil))}}
		cfg, err := r.load()
		w.must(err)
		w.live, err = policies.New(limiter.NewLocal(limiter.LocalConfig{}), cfg.Rules)
		w.must(err)
		go r.watch(t.Context(), w.live, func(err error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.stale = err != nil
		})
		w.want(99, 2, "")
		test(w)
	})
}

// want lets the watcher settle, spends one of api's quota, and checks what was logged meanwhile.
func (w *watched) want(remaining int64, policyCount int, logged string) {
	w.Helper()
	time.Sleep(10*policyset.PollInterval + policyset.PollInterval/2)
	synctest.Wait()
	set := w.live.Current()
	tier, err := set.Pick("api", "", "k")
	w.must(err)
	d, err := tier.Allow(w.Context(), "k")
	w.must(err)
	if d.Remaining != remaining || len(set.Policies) != policyCount {
		w.Errorf("%d remain, with %d policies; want %d and %d", d.Remaining, len(set.Policies), remaining, policyCount)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if log := w.log.String(); strings.Count(log, logged) != 1 || w.stale != strings.Contains(log, "refused") {
		w.Errorf("stale is %v and the log is %q; want %q once", w.stale, log, logged)
	}
	if refusal := w.live.Refusal(); (refusal != nil) != w.stale || w.stale && logged != "config refused" && !strings.Contains(refusal.Cause, logged) {
		w.Errorf("the page would show the refusal %v; want %q", refusal, logged)
	}
	w.log.Reset()
}

func TestReloadKeepsUsage(t *testing.T) {
	for name, edit := range map[string]func(*watched, string){
		"in place": (*watched).write, "by rename": (*watched).rename, "by a swapped link": (*watched).swapLink,
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(w *watched) {
				edit(w, apiOf10+login)
				w.want(8, 2, "config reloaded")
				w.want(7, 2, "")
			})
		})
	}
}

func TestABadFileChangesNothing(t *testing.T) {
	for text, why := range map[string]string{
		"":                         "r.yaml:1:1: the file is empty",
		apiOf10 + "  login: [":     "r.yaml:4:10: bad YAML",
		apiOf10 + login + "htp: 1": "r.yaml:6:1: unknown field",
		apiOf10:                    "lacks the policy",
	} {
		watch(t, func(w *watched) {
			w.write(text)
			w.want(98, 2, why)
			w.write(apiOf10 + login)
			w.want(7, 2, "config reloaded")
		})
	}
	watch(t, func(w *watched) {
		w.must(os.Remove(w.path))
		w.want(98, 2, "config refused")
	})
}

func TestNoPartOfAFileIsTakenForTheWhole(t *testing.T) {
	watch(t, func(w *watched) {
		whole := original + penalty
		w.write(whole)
		w.want(98, 2, "config reloaded")
		inForce := w.live.Current()
		for n := range len(strings.TrimSpace(whole)) {
			w.write(whole[:n])
			if time.Sleep(3 * policyset.PollInterval); w.live.Current() != inForce {
				t.Fatalf("%q was put in force", whole[:n])
			}
		}
	})
}

func TestAWarningIsLoggedAndTheFileApplied(t *testing.T) {
	watch(t, func(w *watched) {
		w.write(apiOf10 + "    tiers: {a: {}}\n    keys: {10.0.0.0/33: a}\n" + login)
		w.want(8, 2, "r.yaml:5:12: keys: ")
	})
}

func TestRemovingAPolicy(t *testing.T) {
	watch(t, func(w *watched) {
		w.write(apiOf100)
		w.want(98, 2, "send SIGHUP")
		w.hangUp <- syscall.SIGHUP
		w.want(97, 1, "config reloaded")
	})
	watch(t, func(w *watched) {
		w.swapLink(apiOf100)
		w.want(98, 1, "config reloaded")
	})
}

func TestSettingsThatNeedARestart(t *testing.T) {
	watch(t, func(w *watched) {
		// A flag decides admin, so the file's is no change.
		w.write(apiOf10 + login + "http: off\nadmin: localhost:0\ncluster: {max_keys: 5}\n")
		w.want(8, 2, "need a restart\" fields=cluster.max_keys,http\n")
	})
}
