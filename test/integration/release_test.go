//go:build unix

package integration_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/ring"
	"github.com/ringfence/ringfence/test/internal/harness"
)

var releasedBinary = sync.OnceValues(func() (string, error) { return harness.BuildReleased(context.Background(), "../..", scratch) })

// released runs the daemon of the last release.
func released(t *testing.T, flags ...string) harness.Host {
	binary, err := releasedBinary()
	if errors.Is(err, harness.ErrNoHistory) {
		missing(t, "git and the project's history", err)
	}
	check(t, err)
	return harness.Host{Binary: binary, Flags: flags}
}

// No test lasts long enough for these to free a unit, so a key's usage is what it was charged.
var upgradePolicies = []string{
	"fixed: {limits: [10000/1000h]}",
	"sliding: {limits: [10000/1000h sliding]}",
	"bucket: {limits: [1/h burst 10000]}",
	"calendar: {limits: [10000/year calendar Asia/Tokyo]}",
	"billed: {limits: [10000/year from 2020-03-31], durable: true}",
	"slots: {limits: [10000 concurrent ttl 1000h]}",
	"paced: {limits: [1/1000h paced]}",
	"strict: {limits: [1/1000h], penalty: {lock: 1h}}",
}

var algorithms = []string{"fixed", "sliding", "bucket", "calendar", "billed", "slots"}

// standing is what a status says of a key.
type standing struct {
	Used, Quota, Offences  int64
	Locked, ByHand, Paused bool
}

type account struct{ policy, key string }

// upgrade is daemons of either release, and what their callers have been told.
type upgrade struct {
	*daemons
	mu    sync.Mutex // held for each request with its settlement, so that a member can be taken out between two
	books map[account]standing
}

func newUpgrade(t *testing.T) *upgrade {
	return &upgrade{daemons: newDaemons(t, binaryLikeOurs, patient, upgradePolicies...), books: map[account]standing{}}
}

// askDaemon makes a GET if there is no body. It expects a status of 200, or 429 for a check.
func askDaemon(addr, route, body string) ([]byte, error) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	req, err := http.NewRequestWithContext(context.Background(), method, "http://"+addr+route, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Close = true
	resp, err := (&http.Client{Timeout: poll.Patience}).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusTooManyRequests || strings.Contains(string(text), `"degraded":true`) {
		err = fmt.Errorf("%s %.200s: %s: %s", route, body, resp.Status, text)
	}
	return text, err
}

func (u *upgrade) note(a account, change func(*standing)) {
	s := u.books[a]
	s.Quota = cmp.Or(s.Quota, 10000)
	change(&s)
	u.books[a] = s
}

// admit charges an estimate, and gives what settles it, or releases its slots, at any member.
func (u *upgrade) admit(d *harness.Daemon, a account, estimate int64) (finish func(at *harness.Daemon, cost int64) error, err error) {
	var answer struct{ Ticket string }
	text, err := askDaemon(d.HTTPAddr(), "/v1/check", fmt.Sprintf(`{"policy":%q,"key":%q,"cost":%d,"ticket":true}`, a.policy, a.key, estimate))
	u.note(a, func(s *standing) { s.Used += estimate })
	return func(at *harness.Daemon, cost int64) error {
		route, body := "/v1/settle", fmt.Sprintf(`{"ticket":%q,"costs":[%d]}`, answer.Ticket, cost)
		if a.policy == "slots" {
			route, body, cost = "/v1/release", fmt.Sprintf(`{"ticket":%q}`, answer.Ticket), 0
		}
		u.note(a, func(s *standing) { s.Used += cost - estimate })
		_, first := askDaemon(at.HTTPAddr(), route, body)
		_, repeat := askDaemon(at.HTTPAddr(), route, body)
		return errors.Join(first, repeat)
	}, errors.Join(err, json.Unmarshal(text, &answer))
}

// plant makes keys with everything that a key can have, and gives what settles their admissions.
func (u *upgrade) plant(d *harness.Daemon, prefix string) (finish func(at *harness.Daemon, cost int64)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	var open []func(*harness.Daemon, int64) error
	admit := func(policy, key string, cost int64) (account, func(*harness.Daemon, int64) error) {
		a := account{policy, prefix + key}
		finish, err := u.admit(d, a, cost)
		check(u.t, err)
		return a, finish
	}
	for _, policy := range algorithms {
		admit(policy, "shared", 7)
		for _, key := range []string{"shared", "alone"} {
			_, finish := admit(policy, key, 40)
			open = append(open, finish)
		}
	}
	for _, policy := range []string{"fixed", "billed"} {
		for _, c := range []struct {
			route, fields string
			change        func(*standing)
		}{
			{"lock", `,"duration":"forever"`, func(s *standing) { s.Locked, s.ByHand = true, true }},
			{"pause", `,"duration":"1h"`, func(s *standing) { s.Paused = true }},
			{"limits", `,"limits":["50/1000h"]`, func(s *standing) {
				if s.Quota = 50; policy == "billed" {
					s.Used = 0
				}
			}},
			{"limits", `,"limits":["60/year from 2020-03-31"],"duration":"9h"`, func(s *standing) {
				if s.Quota = 60; policy == "fixed" {
					s.Used = 0
				}
			}},
			{"grant", `,"extra":5`, func(s *standing) { s.Quota += 5 }},
			{"used", `,"used":3`, func(s *standing) { s.Used = 3 }},
			{"reset", ``, func(s *standing) { s.Used = 0 }},
		} {
			a, _ := admit(policy, c.route+c.fields, 7)
			_, err := askDaemon(d.AdminAddr(), "/v1/"+c.route, fmt.Sprintf(`{"policy":%q,"key":%q%s}`, a.policy, a.key, c.fields))
			check(u.t, err)
			u.note(a, c.change)
		}
	}
	paced, _ := admit("paced", "debt", 1)
	admit("strict", "offender", 1)
	offender, _ := admit("strict", "offender", 1)
	u.books[paced], u.books[offender] = standing{Used: 1, Quota: 1}, standing{Used: 1, Quota: 1, Offences: 1, Locked: true}
	return func(at *harness.Daemon, cost int64) {
		u.mu.Lock()
		defer u.mu.Unlock()
		for _, finish := range open {
			check(u.t, finish(at, cost))
		}
	}
}

// crowd fills one partition with more than a page of keys.
func (u *upgrade) crowd(d *harness.Daemon) {
	for i, left := 0, 40; left > 0; i++ {
		if key := fmt.Sprint(i, strings.Repeat("x", 1000)); ring.PartitionOf("fixed", key) == 7 {
			_, err := u.admit(d, account{"fixed", key}, 1)
			check(u.t, err)
			left--
		}
	}
}

// audit compares every key with the books.
func (u *upgrade) audit(d *harness.Daemon) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	var errs []error
	for a, want := range u.books {
		var s struct {
			Usage    [1]struct{ Used, Quota int64 }
			Offences int64
			Locked   int64 `json:"locked_for_ms"`
			ByHand   bool  `json:"locked_by_hand"`
			Paused   int64 `json:"paused_for_ms"`
		}
		text, err := askDaemon(d.AdminAddr(), "/v1/status?"+url.Values{"policy": {a.policy}, "key": {a.key}}.Encode(), "")
		if err = cmp.Or(err, json.Unmarshal(text, &s)); err != nil {
			return err
		}
		if got := (standing{s.Usage[0].Used, s.Usage[0].Quota, s.Offences, s.Locked > 0, s.ByHand, s.Paused > 0}); got != want {
			errs = append(errs, fmt.Errorf("%s %.60s: got %+v, want %+v", a.policy, a.key, got, want))
		}
	}
	return errors.Join(errs...)
}

func (u *upgrade) stop(d *harness.Daemon) {
	u.mu.Lock()
	u.Remove(d)
	u.mu.Unlock()
	check(u.t, d.Terminate(u.t.Context()))
}

func TestWhatTheReleaseStoredOpensWhole(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	u, dir := newUpgrade(t), t.TempDir()
	old := u.grow(released(t, "--state-dir", dir))
	finish := u.plant(old, "")
	check(t, u.audit(old))
	file, err := askDaemon(old.AdminAddr(), "/v1/export", "")
	check(t, err)
	u.stop(old)
	importInto := func(d *harness.Daemon, file []byte) {
		t.Helper()
		_, err := askDaemon(d.AdminAddr(), "/v1/import", string(file))
		check(t, errors.Join(err, u.audit(d)))
	}

	imported := u.grow(harness.Host{})
	importInto(imported, file)
	importInto(imported, file)
	u.stop(imported)

	restored := u.grow(harness.Host{Flags: []string{"--state-dir", dir}})
	check(t, u.audit(restored))
	poll.Until(t, "the old files are gone", func() bool {
		left, _ := filepath.Glob(filepath.Join(dir, "*.db*"))
		return len(left) == 0
	})
	finish(restored, 15)
	importInto(restored, file)
	u.stop(restored)

	restarted := u.grow(harness.Host{Flags: []string{"--state-dir", dir}})
	check(t, u.audit(restarted))
	file, err = askDaemon(restarted.AdminAddr(), "/v1/export", "")
	check(t, err)
	u.stop(restarted)
	importInto(u.grow(harness.Host{}), file)
}

// flow makes requests through every member. Half of the old members' tickets go to the newest member.
func (u *upgrade) flow(rounds *atomic.Int64) func(context.Context, int) error {
	one := func(a account, round int64) error {
		u.mu.Lock()
		defer u.mu.Unlock()
		members := u.Members()
		d := members[round%int64(len(members))]
		finish, err := u.admit(d, a, 5)
		if round%2 == 0 {
			d = members[len(members)-1]
		}
		if err != nil || round%5 == 0 {
			return err
		}
		return finish(d, round%8)
	}
	return func(ctx context.Context, _ int) error {
		for ; harness.Sleep(ctx, loadPace); rounds.Add(1) {
			for _, policy := range algorithms {
				if err := one(account{policy, fmt.Sprint("busy-", rounds.Load()%7)}, rounds.Load()); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

func TestARollingDeployFromTheReleaseKeepsEverything(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	for name, tc := range map[string]struct {
		surge, directories bool
		setting            string
	}{
		"new members first": {surge: true},
		"directories":       {directories: true},
		"min_members":       {setting: "min_members: 2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, flags := newUpgrade(t), make([][]string, 3)
			check(t, u.fleet.Set(tc.setting))
			for i := range flags {
				if tc.directories {
					flags[i] = []string{"--state-dir", t.TempDir()}
				}
				u.grow(released(t, flags[i]...))
			}
			u.settle()
			olds := u.Members()
			u.crowd(olds[0])
			// These are settled on an old member, on a new one beside old ones, and after the deploy.
			early, during, after := u.plant(olds[0], "early-"), u.plant(olds[1], "during-"), u.plant(olds[2], "after-")
			var rounds atomic.Int64
			callers := newCrowd(t)
			callers.run(1, u.flow(&rounds))

			for i, old := range olds {
				if !tc.surge {
					u.stop(old)
				}
				current := u.grow(harness.Host{Flags: flags[i]})
				if i == 0 {
					status, err := current.Status(t.Context(), "strict", "early-offender")
					check(t, err)
					expect(t, "a new member's first answer has the lock", status.LockedForMS > 0, true)
					early(olds[1], 0)
					during(current, 15)
					_, err = askDaemon(current.AdminAddr(), "/v1/import", `{"ringfence_export":2}`)
					expect(t, "an import is told to wait", strings.Contains(fmt.Sprint(err), "finish the upgrade"), true)
				}
				began := rounds.Load()
				poll.Until(t, "every key is charged", func() bool { return t.Failed() || rounds.Load() > began+14 })
				if i < len(olds)-1 {
					u.plant(olds[2], fmt.Sprint("step", i, "-"))
				}
				if tc.surge {
					u.stop(old)
				}
			}
			callers.stop()
			u.settle()
			after(u.Any(), 55)
			// The last copy may still be being merged.
			check(t, poll.Wait(t.Context(), "the books are right", func() error { return u.audit(u.Any()) }))
			for _, d := range slices.Concat(olds, u.Members()) {
				if log := d.Log(); strings.Contains(log, "level=ERROR") || strings.Contains(log, "does not answer") {
					t.Errorf("%s raised an alarm", d.Gossip)
				}
			}
		})
	}
}
