//go:build unix

package browser_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/policyfile"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/admin"
	"github.com/ringfence/ringfence/test/internal/rig"
)

const deployedPolicies = "policies: {api: {limits: [5/h]}, login: {limits: [3/h]}}\n"

// member is one replica of a service that has a policy file and a state directory.
type member struct {
	t         *testing.T
	dir, page string
	node      *node.Node
	policies  *policyfile.Set
	stop      func()
	changedAt atomic.Pointer[time.Time] // when its page last asked for a change
}

func startMember(t *testing.T, dir, policies string, others ...*member) *member {
	config := node.Config{StateDir: filepath.Join(dir, "state"), Logger: slog.New(slog.DiscardHandler)}
	for _, other := range others {
		config.Join = append(config.Join, other.node.Addr())
	}
	n, err := node.Start(t.Context(), config)
	rig.Check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	m := &member{t: t, dir: dir, node: n, stop: func() { cancel(); _ = n.Close() }}
	t.Cleanup(m.stop)
	m.policies, err = policyfile.Open(ctx, n, rig.Write(t, filepath.Join(dir, "policies.yaml"), policies))
	rig.Check(t, err)
	page := admin.Handler(admin.Config{Node: n, PolicyFile: m.policies, Token: adminToken, ReadToken: readToken})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			m.changedAt.Store(new(time.Now()))
		}
		page.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	m.page = server.Listener.Addr().String() + prefix
	return m
}

func startMembers(t *testing.T, policies string, dirs ...string) (members []*member) {
	for _, dir := range dirs {
		members = append(members, startMember(t, dir, policies, members...))
	}
	for _, m := range members {
		poll.Equal(t, "the members", func() int { return len(m.node.Members()) }, len(dirs))
	}
	return members
}

// admitted counts how many of 12 requests pass for a new key.
func (m *member) admitted(policy string) (n int) {
	key := fmt.Sprint("key-", time.Now().UnixNano())
	l, _ := m.policies.Limiter(policy, key)
	for range 12 {
		d, err := l.Allow(m.t.Context(), key)
		rig.Check(m.t, err)
		if d.Allowed {
			n++
		}
	}
	return n
}

func banner(policy string) string { return fmt.Sprintf("#overrides [data-id=%s]", policy) }

// fillOverride fills in the form, and leaves it open.
func (p tab) fillOverride(policy, mode, scale, length string) {
	p.t.Helper()
	p.click("#override")
	p.choose("[name=policy]", policy)
	p.choose("[name=mode]", mode)
	p.paste("[name=scale]", scale)
	p.paste("[name=duration]", length)
}

func (p tab) submit() {
	p.t.Helper()
	p.click("#confirm")
	p.until("!" + element("dialog[open]"))
}

func TestOverridesOutliveADeployAndAStopOfAll(t *testing.T) {
	b, dirs := startBrowser(t), []string{t.TempDir(), t.TempDir(), t.TempDir()}
	members := startMembers(t, deployedPolicies, dirs...)
	wantAll := func(when string, login, api int) {
		t.Helper()
		for i, m := range members {
			if got, want := [2]int{m.admitted("login"), m.admitted("api")}, [2]int{login, api}; got != want {
				t.Fatalf("%s, member %d admits %v of login and api, want %v", when, i, got, want)
			}
		}
	}
	confirmAndTime := func(p tab, policy string, admitted int) {
		t.Helper()
		p.click("#confirm")
		for _, m := range members {
			poll.Equal(t, "what is admitted of "+policy, func() int { return m.admitted(policy) }, admitted)
		}
		took := time.Since(*members[0].changedAt.Load())
		t.Logf("every member obeyed after %v", took.Round(time.Millisecond))
		if *pageTimed && took > time.Second {
			t.Error("that is over a second")
		}
		p.until("!" + element("dialog[open]"))
	}
	wantAll("at first", 3, 5)

	p := b.open(t, members[0].page).signIn(adminToken)
	p.fillOverride("login", "dry_run", "1", "10 minutes")
	confirmAndTime(p, "login", 12)
	p.fillOverride("api", "as_written", "2", "forever")
	p.snapshot("override-form")
	confirmAndTime(p, "api", 10)
	p.shows("#changes", "Overrode login")
	p.shows("#policies [data-id=api]", "× 2")
	wantBanners := func(p tab) {
		t.Helper()
		p.until(element(banner("login")) + `?.innerText.match(/login is a dry run\. (10m|\dm( \d+s)?) left, until /)`)
		p.shows(banner("api"), "api has 2 times its quotas and rates. It lasts until somebody ends it.")
		p.want(showing("#overridden", "2 overrides") + "&&" + inSight("#overridden"))
	}
	wantBanners(p)
	ends := func(m *member) time.Time { return time.Now().Add(m.node.Overrides()["login"].For) }
	end := ends(members[0])

	// A deploy may put each replica on a new machine, with an empty directory.
	for i := range members {
		old := members[i]
		dirs[i] = t.TempDir()
		members[i] = startMember(t, dirs[i], deployedPolicies, members...)
		wantAll("while a member is replaced", 12, 10)
		old.stop()
	}
	wantAll("after the deploy", 12, 10)
	wantBanners(b.open(t, members[1].page).signIn(readToken))

	var stopping sync.WaitGroup
	for _, m := range members {
		stopping.Go(m.stop)
	}
	stopping.Wait()
	members = startMembers(t, deployedPolicies, dirs...)
	for i, m := range members {
		// The directory that has an override may be the last to come back.
		poll.Equal(t, "the overrides", func() int { return len(m.node.Overrides()) }, 2)
		if moved := ends(m).Sub(end).Abs(); moved > 5*time.Second || m.node.Overrides()["api"].For != limiter.Forever {
			t.Fatalf("after a stop of all, member %d has %+v, and the dry run's end has moved by %v", i, m.node.Overrides(), moved)
		}
		poll.Equal(t, "the partitions that are away", func() int { return m.node.Stats().Away }, 0)
	}
	wantAll("after a stop of all", 12, 10)

	p = b.open(t, members[0].page).signIn(adminToken)
	wantBanners(p)
	p.click(banner("login") + " [data-id=end]")
	confirmAndTime(p, "login", 3)
	p.shows("#overridden", "1 override")
	p.shows("#changes", "Ended the override of login")
}

func overrideForms(t *testing.T, b browser) {
	s, p := operate(t, b)
	for _, c := range [][3]string{{"1", "10m", "changes nothing"}, {"0", "10m", "above 0"}, {"2", "soon", "soon"}, {"2", "0s", "no time"}} {
		p.fillOverride("api", "as_written", c[0], c[1])
		p.click("#confirm")
		p.shows("#dialog-error", c[2])
		p.click("#cancel")
	}
	if got := s.node.Overrides(); len(got) > 0 {
		t.Fatalf("a refused form left %v", got)
	}

	// To change the mode keeps the scale and the time.
	p.fillOverride("api", "as_written", "0.5", "1d 2h 40m")
	p.submit()
	p.click(banner("api") + " [data-id=change]")
	p.choose("[name=mode]", "off")
	p.submit()
	if o, _ := s.api.Overridden(); o.Mode != limiter.ModeOff || o.Scale != 0.5 || o.For.Round(20*time.Minute) != 26*time.Hour+40*time.Minute {
		t.Errorf("got %+v", o)
	}
	viewer := b.open(t, s.page).signIn(readToken)
	viewer.shows(banner("api"), "is off and has 0.5 times")
	viewer.want("!" + element("#overrides button") + "&&" + element("#override") + ".hidden")

	// One that runs out goes from the page.
	rig.Check(t, s.api.Override(t.Context(), limiter.Override{Scale: 3, For: time.Second}))
	p.until(element("#overrides") + `.children.length === 0 && ` + element("#overridden") + ".hidden")
}

// verdictsUnderOverrides holds what the page says of a key to what its next request gets.
func verdictsUnderOverrides(t *testing.T, b browser) {
	s, p := operate(t, b)
	s.use(s.api, "spent", 6)
	s.use(s.trial, "spent", 1)
	s.lock("banned")
	for _, c := range []struct {
		l            *limiter.Limiter
		mode         limiter.Mode
		key, verdict string
		passes       bool
	}{
		{s.api, limiter.ModeDryRun, "spent", "Dry run: would be refused", true},
		{s.api, limiter.ModeOff, "spent", "Passes", true},
		{s.api, limiter.ModeOff, "banned", "Refused", false},
		{s.trial, limiter.ModeEnforce, "spent", "Refused", false},
	} {
		rig.Check(t, c.l.Override(t.Context(), limiter.Override{Mode: c.mode, For: time.Hour}))
		p.paste("#key", c.key)
		p.shows(verdict(c.l.Policy().Name), c.verdict)
		if d, err := c.l.Allow(t.Context(), c.key); err != nil || d.Allowed != c.passes {
			t.Errorf("under %v, %s got %+v, %v", c.mode, c.key, d, err)
		}
	}
}

// changesUnderAScale must not take the scaled limits on screen for the written ones.
func changesUnderAScale(t *testing.T, b browser) {
	s, p := operate(t, b)
	rig.Check(t, s.api.Override(t.Context(), limiter.Override{Scale: 2, For: time.Hour}))
	s.use(s.api, "ann", 7)
	p.paste("#key", "ann")
	p.shows(under("api"), "7 of 10 used")
	p.choose("#top-policy", "api")
	p.click("#top-refresh")
	p.shows("#top", "ann")
	p.act("api", "grant")
	p.paste("[name=extra]", "3")
	p.confirm("ann")
	p.shows("#done", "has 3 granted")
	p.act("api", "limits")
	p.confirm("ann")
	p.shows(under("api"), "its own limits")
	p.act("api", "limits")
	p.shows("dialog", "multiplied by 2")
	p.want(element("[name=limits]") + `.value === ""`)
	rig.Check(t, s.api.ClearOverride(t.Context()))
	if st := s.status("ann"); !st.OwnLimits || st.Usage[0].Limit.String() != "5/h" {
		t.Errorf("to save the limits unchanged left %+v", st)
	}
}

func differingLimits(t *testing.T, b browser) {
	members := startMembers(t, deployedPolicies, t.TempDir(), t.TempDir())
	p := b.open(t, members[0].page).signIn(readToken)
	edit := func(m *member) {
		rig.Write(t, filepath.Join(m.dir, "policies.yaml"), "policies: {api: {limits: [50/h]}, login: {limits: [3/h]}}\n")
	}
	edit(members[1])
	p.shows("#state", "Members apply different limits for api")
	p.shows("#findings", "5/h at "+members[0].node.Addr())
	p.shows("#findings", "50/h at "+members[1].node.Addr())
	p.want("!" + showing("#findings", "login"))
	p.snapshot("differing")
	edit(members[0])
	p.shows("#state", "Healthy")
}
