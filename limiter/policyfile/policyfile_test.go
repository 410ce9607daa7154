package policyfile_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/policyfile"
)

const (
	api   = "policies:\n  api:\n    limits: [100/day]\n    tiers: {gold: {limits: [500/day]}}\n"
	login = "  login: {limits: [5/day]}\n"
)

type file struct {
	*testing.T
	*policyfile.Set
	path string
	stop context.CancelFunc
}

func withFile(t *testing.T, test func(file)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		f := file{T: t, path: filepath.Join(t.TempDir(), "p.yaml"), stop: stop}
		f.edit(api + login)
		var err error
		if f.Set, err = policyfile.Open(ctx, limiter.NewLocal(limiter.LocalConfig{}), f.path); err != nil {
			t.Fatal(err)
		}
		f.wantRemaining(99)
		test(f)
	})
}

func (f file) edit(text string) {
	if err := os.WriteFile(f.path, []byte(text), 0o600); err != nil {
		f.Fatal(err)
	}
	time.Sleep(time.Second)
	synctest.Wait()
}

// wantRemaining spends one of acme's quota.
func (f file) wantRemaining(want int64) {
	f.Helper()
	l, ok := f.Limiter("api", "acme")
	if !ok {
		f.Fatal("the policy is gone")
	}
	if d, err := l.Allow(f.Context(), "acme"); err != nil || d.Remaining != want {
		f.Errorf("%d remain (%v), want %d", d.Remaining, err, want)
	}
}

func (f file) wantRefused(want string) {
	f.Helper()
	if err := f.Refused(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		f.Errorf("the refusal is %v, want %q", err, want)
	}
}

func TestAnEditIsInForceWithUsageKept(t *testing.T) {
	withFile(t, func(f file) {
		f.edit(strings.Replace(api, "100/day", "10/day", 1) + login)
		f.wantRemaining(8)
		f.edit(api + "    keys: {acme: gold}\n" + login)
		f.wantRemaining(497)
		if p := f.Policies()[0]; p.TierOf("acme") != "gold" || len(p.Tiers) != 1 || p.Tiers["gold"] == p.Limiter {
			f.Errorf("the policy is listed as %+v", p)
		}
	})
}

func TestABrokenEditKeepsTheLastGoodPolicies(t *testing.T) {
	withFile(t, func(f file) {
		f.edit(strings.Replace(api, "100/day", "10/fortnight", 1) + login)
		f.wantRefused("p.yaml:3:14: limits: ")
		f.wantRemaining(98)
		f.edit(api + login)
		f.wantRefused("")
	})
}

func TestAPolicyIsRemovedOnlyByARename(t *testing.T) {
	withFile(t, func(f file) {
		f.edit(api)
		f.wantRefused(`lacks the policy "login", so it may be half-written; if it is whole, copy it`)
		if _, ok := f.Limiter("login", "k"); !ok {
			f.Error("the policy was removed")
		}
		if err := errors.Join(os.WriteFile(f.path+".new", []byte(api), 0o600), os.Rename(f.path+".new", f.path)); err != nil {
			f.Fatal(err)
		}
		time.Sleep(2 * time.Second)
		f.wantRefused("")
		if l, ok := f.Limiter("login", "k"); ok || l != nil {
			f.Error("the policy is still there")
		}
	})
}

func TestReloadingEndsWithTheContext(t *testing.T) {
	withFile(t, func(f file) {
		f.stop()
		f.edit(strings.Replace(api, "100/day", "10/day", 1) + login)
		f.wantRemaining(98)
	})
}

func TestOpenNamesTheFault(t *testing.T) {
	local, path := limiter.NewLocal(limiter.LocalConfig{}), filepath.Join(t.TempDir(), "p.yaml")
	if _, err := policyfile.Open(t.Context(), local, path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	for _, c := range []struct {
		backend    limiter.Backend
		text, want string
	}{
		{local, "polices: {}", `p.yaml:1:1: unknown field "polices"`},
		{local, "http: off", "p.yaml:1:1: the file has no policies"},
		{nil, api, "p.yaml: ringfence: invalid backend: it is nil"},
	} {
		if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := policyfile.Open(t.Context(), c.backend, path); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gave %v, want %q", c.text, err, c.want)
		}
	}
}
