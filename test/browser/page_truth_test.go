//go:build unix

package browser_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node/admin"
	"github.com/ringfence/ringfence/test/internal/rig"
)

// TestThePageTellsTheTruth has an operator reach the page through nginx, with TLS.
func TestThePageTellsTheTruth(t *testing.T) {
	b := startBrowser(t)
	for _, c := range []struct {
		name string
		run  func(*testing.T, browser)
	}{
		{"a grant whose answer is lost", lostGrant},
		{"a credit whose answer is lost", lostCredit},
		{"a customer's bill", customersBill},
		{"a change outlasts a flood of penalties", changeAndFlood},
		{"a key that is nearly right", nearlyRight},
		{"a link narrows nothing", followLink},
		{"a loss, on every page", lossOnEveryPage},
		{"state that is away", stateAway},
		{"limits for a time over those for ever", timedOverPermanent},
		{"a limit that is only counted", onlyCounted},
		{"limits keep their time", editTimedLimits},
		{"a lock that is not as asked", lockNotAsAsked},
		{"the policy that denies now", deniesNow},
		{"the total of locks", totalOfLocks},
		{"names in other scripts", otherScripts},
		{"a tier that the service picks", pickedTier},
		{"until when", untilWhen},
		{"ending a pause", endPause},
		{"without a token", withoutAToken},
		{"the forms of an override", overrideForms},
		{"verdicts under overrides", verdictsUnderOverrides},
		{"changes under a scale", changesUnderAScale},
		{"differing limits", differingLimits},
		{"a shared upstream", sharedUpstream},
		{"on a phone", onAPhone},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.run(t, b)
		})
	}
}

func operate(t *testing.T, b browser) (*service, tab) {
	s := startService(t)
	return s, b.openProxied(t, s.page).signIn(adminToken)
}

// verdict is the selector of what the page says of a key under a policy.
func verdict(policy string) string { return under(policy) + " [data-id=verdict]" }

func under(policy string) string { return fmt.Sprintf(`#result .standing[data-id^='["%s",']`, policy) }

func (p tab) act(policy, action string) {
	p.t.Helper()
	p.click(fmt.Sprintf("%s [data-id=%s]", under(policy), action))
}

// inSight is true if a click on the middle of an element would reach it, with no scrolling.
func inSight(selector string) string {
	return fmt.Sprintf(`((e) => {
		const r = e?.getBoundingClientRect();
		return r && e.contains(document.elementFromPoint(r.x + r.width / 2, r.y + r.height / 2));
	})(%s)`, element(selector))
}

func (p tab) scrollTo(selector string) {
	p.t.Helper()
	p.run(element(selector) + `.scrollIntoView({block: "center"})`)
}

// paste puts text in a field at one stroke.
func (p tab) paste(selector, text string) {
	p.t.Helper()
	p.until(element(selector) + "?.checkVisibility()")
	p.run(fmt.Sprintf("%[1]s.focus(); %[1]s.select()", element(selector)))
	_, err := chromedp.Call(p.ctx, input.InsertText, input.InsertTextParams{Text: text})
	rig.Check(p.t, err)
}

func (p tab) typePolicy(menu, name string) {
	p.t.Helper()
	p.run(`((m) => { m.selectedIndex = m.length - 1; m.dispatchEvent(new Event("change")); })(` + element(menu) + `)`)
	p.paste("[name=policy]", name)
	p.click("#confirm")
}

// loseAnswers serves the requests to a route, and cuts the connection in place of each answer.
func (s *service) loseAnswers(route string) {
	s.before.Store(new(func(r *http.Request) {
		if strings.Contains(r.RequestURI, route) {
			s.handler.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
	}))
}

func lostGrant(t *testing.T, b browser) {
	s, p := operate(t, b)
	s.use(s.api, "ann", 6)
	p.run(`const realFetch = fetch;
		window.ids = [];
		window.fetch = (path, request) => {
			if (path === "v1/grant") ids.push(request.headers["Idempotency-Key"]);
			return realFetch(path, request);
		}`)
	p.paste("#key", "ann")
	begin := func() {
		p.act("api", "grant")
		p.paste("[name=extra]", "20")
	}
	lose := func(route string) {
		s.loseAnswers(route)
		defer s.before.Store(nil)
		p.click("#confirm")
		p.until(element("#confirm") + `.ariaDisabled === "false"`)
		p.want(showing("#dialog-error", "It is safe to try again"))
	}
	begin()
	lose("/v1/grant")
	lose("/v1/unlock")
	p.click("#cancel")
	begin()
	p.confirm("ann")
	p.want(`ids.length === 3 && ids.every((id) => id && id === ids[0])`)
	wantGranted := func(want int64) {
		t.Helper()
		if got := s.status("ann").Usage[0].Granted; got != want {
			t.Errorf("%d were granted, want %d", got, want)
		}
	}
	wantGranted(20)

	// A second grant that is meant is another one.
	begin()
	p.confirm("ann")
	p.want(`ids[3] && ids[3] !== ids[0]`)
	wantGranted(40)
}

func endPause(t *testing.T, b browser) {
	s, p := operate(t, b)
	s.use(s.api, "ann", 2)
	rig.Check(t, s.api.Pause(t.Context(), "ann", time.Hour))
	p.click("#changes .link")
	p.shows(under("api"), "Paused for")
	p.act("api", "unpause")
	p.confirm("ann")
	if st := s.status("ann"); st.PausedFor != 0 || st.Usage[0].Used != 2 {
		t.Errorf("got %+v", st)
	}
	p.shows(verdict("api"), "Passes")
	p.shows("#changes", "Ended the pause of ann")
}

func withoutAToken(t *testing.T, b browser) {
	p := b.openProxied(t, rig.Serve(t, 1, rig.ConfigFile(t, pageConfig))[0].Admin+"/")
	p.shows("#stale", "Without a token")
	p.want(element("#main") + ".hidden")

	// A service with a login of its own lets anyone read, and takes its token for a change.
	s := startService(t)
	s.lock("eve")
	open := httptest.NewServer(admin.Handler(admin.Config{Node: s.node, Limiters: []*limiter.Limiter{s.api}, Insecure: true, Token: adminToken}))
	t.Cleanup(open.Close)
	p = b.openProxied(t, open.Listener.Addr().String()+"/")
	p.shows("#locks", "eve")
	p.want("!" + element(unlockButton("eve")))
	p.click("#sign-in")
	p.signIn(adminToken).click(unlockButton("eve"))
	p.confirm("eve")
	s.wantLocked([]string{"eve"}, "")
}

func changeAndFlood(t *testing.T, b browser) {
	s, p := operate(t, b)
	rig.Check(t, s.api.Lock(t.Context(), "by-hand", time.Hour))
	for i := range 600 {
		s.use(s.api, customer(i), 6)
	}
	p.shows("#penalties", customer(599))
	p.scrollTo("#events")
	p.want(showing("#changes", "Locked by-hand") + "&&" + inSight("#changes .link"))

	for i := range 600 {
		rig.Check(t, s.login.Pause(t.Context(), customer(i), time.Second))
	}
	p.shows("#changes", "Paused "+customer(599))
	p.want(showing("#changes", "Locked by-hand"))
}

func nearlyRight(t *testing.T, b browser) {
	s, p := operate(t, b)
	s.lock("alice", "Bob Marley")
	s.use(s.login, "carol", 1)
	p.shows("#changes", "Bob Marley")
	for _, c := range [][2]string{
		{"alice ", "alice"}, {"\u00a0alice\u200b", "alice"}, {`"Carol"`, "carol"}, {"bob  marley", "Bob Marley"}, {"nobody", ""},
	} {
		typed, meant := c[0], c[1]
		p.paste("#key", typed)
		p.shows("#result", "There is no such key")
		p.want("!" + element("#result .pill.good") + "&& !" + showing("#result", "Passes"))
		if got := value[string](p, `[...document.querySelectorAll("#no-such-key .link")].map((l) => l.innerText).join()`); got != meant {
			t.Errorf("for %q the page offers %q, want %q", typed, got, meant)
		}
	}
	p.paste("#key", "alice ")
	p.shows("#result", "Did you mean alice?")
	p.scrollTo("#result")
	p.snapshot("no-such-key")
	p.click("#no-such-key .link")
	p.shows(verdict("api"), "Refused")

	// A key that really ends in a space is itself.
	s.use(s.api, "alice ", 2)
	p.paste("#key", "alice ")
	p.shows("#result", "2 of 5 used")
	p.want("!" + element("#no-such-key"))
}

func followLink(t *testing.T, b browser) {
	s, p := operate(t, b)
	s.lock("ann")
	s.use(s.login, "bob", 3)
	p.click("#locks .link")
	p.shows(verdict("api"), "Refused")
	p.paste("#key", "bob")
	p.shows(verdict("login"), "Refused")
	p.want(element("#key-policy") + `.value === "" && document.querySelectorAll(".standing").length === 3`)

	// Nor does a choice of the operator's hide the policy that a link is about.
	p.choose("#key-policy", "login")
	p.click("#locks .link")
	p.shows(verdict("api"), "Refused")
}

func editTimedLimits(t *testing.T, b browser) {
	s, p := operate(t, b)
	rig.Check(t, s.api.SetLimits(t.Context(), "ann", []limiter.Limit{limiter.FixedWindow(50, time.Hour)}, 24*time.Hour))
	p.paste("#key", "ann")
	p.shows(under("api"), "Its own limits end in")
	p.act("api", "limits")
	p.paste("[name=limits]", "70/h")
	// The operator leaves the dialog open for an hour.
	p.run(`const realNow = Date.now; Date.now = () => realNow() + 3600e3`)
	p.confirm("ann")
	if st := s.status("ann"); st.Usage[0].Quota != 70 || st.OwnLimitsFor.Round(time.Hour) != 23*time.Hour {
		t.Errorf("with 23h left, the edit gave %+v", st)
	}
}

func lockNotAsAsked(t *testing.T, b browser) {
	s, p := operate(t, b)
	rig.Check(t, s.api.Lock(t.Context(), "eve", limiter.Forever))
	p.paste("#key", "eve")
	p.act("api", "lock")
	p.paste("[name=duration]", "5 min")
	p.confirm("eve")
	p.shows("#done", "eve is locked for ever under api. A lock is never shortened")
	p.snapshot("caveat")

	p.act("api", "limits")
	p.confirm("eve")
	p.shows("#done", "It is still locked for ever")

	p.act("trial", "lock")
	p.confirm("eve")
	p.shows("#done", "The policy is a dry run")
	if d, err := s.trial.Allow(t.Context(), "eve"); err != nil || !d.Allowed {
		t.Errorf("the page says that it passes, and it got %+v, %v", d, err)
	}

	p.typePolicy("#key-policy", "logn")
	p.shows(under("logn"), "check the spelling")
	p.act("logn", "lock")
	p.confirm("eve")
	p.shows("#done", `under logn. No member knows the policy "logn", so check the spelling`)
	p.click("#done button")
	p.want(element("#done") + `.innerText === ""`)
}

func deniesNow(t *testing.T, b browser) {
	s, p := operate(t, b)
	for _, name := range []string{"export", "search", "upload"} {
		s.use(s.limiter(limiter.Policy{Name: name}, 1), "eve", 500)
	}
	p.shows("#policies", "upload")
	s.use(s.login, "eve", 3)
	const first = "#policies tbody tr:first-child"
	poll.Until(t, "login comes first", func() bool {
		s.use(s.login, "eve", 1)
		s.use(s.trial, "eve", 5)
		return value[bool](p, showing(first, "login"))
	})
	// It keeps its place between one denial and the next.
	p.until(element("#denied-rate") + `.innerText === "0"`)
	p.want(showing(first, "login") + "&&" + inSight(first))
}

func totalOfLocks(t *testing.T, b browser) {
	s, p := operate(t, b)
	p.shows("#locks-total", "0 in all")
	p.choose("#locks-policy", "api")
	rig.Check(t, s.login.Lock(t.Context(), "ann", time.Hour))
	p.shows("#locks-total", "1 in all, 0 matching")

	// A burst has more locks than a member keeps events, and than one answer lists.
	for i := range 1500 {
		s.use(s.api, customer(i), 6)
	}
	p.shows("#locks-total", "1,501 in all, 1,500 matching")
	p.paste("#locks-filter", customer(1499))
	p.shows("#locks", customer(1499))
	p.want(showing("#locks-total", "1,501 in all, 1 matching"))

	// A policy that cannot be listed is not one with no locks.
	s.loseAnswers("/v1/locks/search?policy=api")
	p.click("#locks-refresh")
	p.shows("#locks-total", "1 or more")
	s.before.Store(nil)
	p.shows("#locks-total", "1,501 in all")

	// After a restart nobody has an event or a decision, and only another member has the policy.
	const policies = "policies: {theirs: {limits: [1/h]}}"
	dir := t.TempDir()
	d := serveStored(t, dir, policies)
	d.Run("lock", "theirs", "ann", "1h")
	d.Run("lock", "theirs", "bob", "1h")
	d.Signal(syscall.SIGTERM)
	rig.Check(t, d.Wait())
	d = serveStored(t, dir, policies)
	p = b.openProxied(t, startService(t, d.Gossip).page).signIn(readToken)
	p.shows("#locks-total", "2 in all")
	p.want(showing("#locks", "theirs") + "&&" + showing("#changes", "None"))
}

func otherScripts(t *testing.T, b browser) {
	s, p := operate(t, b)
	cases := [][2]string{
		{"山田\u3000太郎", "山田\u3000太郎"}, {"佐藤\u3000花子", "佐藤 花"}, {"علی\u200cرضا", "علیرضا"}, {"👩\u200d💻", "👩\u200d💻"},
		{"Zoe\u0308", "zoë"}, {"al\u200cice", "alice"},
	}
	for _, c := range cases {
		s.lock(c[0])
	}
	p.shows("#locks-total", "6 in all")
	p.scrollTo("#locks")
	p.snapshot("scripts")
	// Only the one that would pass for "alice" is marked.
	p.want(`!document.body.innerText.includes("esc:") && [...document.querySelectorAll("#locks .unseen")].map((e) => e.title).join() === "U+200C"`)
	for _, c := range cases {
		key, typed := c[0], c[1]
		p.paste("#locks-filter", typed)
		p.shows("#locks", key)
		p.want(showing("#locks-total", " 1 matching"))
		p.click("#locks .link")
		p.act("api", "unlock")
		p.confirm(key)
		s.wantLocked([]string{key}, "")
	}
}

func pickedTier(t *testing.T, b browser) {
	d := rig.Serve(t, 1, rig.ConfigFile(t, `policies:
  api: {limits: [2/h], tiers: {gold: {limits: [100/h, 5000/month]}, small: {limits: [1/h]}}, keys: {listed: small}}
  login: {limits: [3/h]}
`), "RINGFENCE_ADMIN_TOKEN="+adminToken)[0]
	for range 3 {
		rig.WantText(t, rig.Call(t, d.HTTP+"/v1/check", `{"policy":"api","key":"ann","tier":"gold"}`).Body, `"allowed":true`)
	}
	rig.Call(t, d.HTTP+"/v1/check", `{"policy":"api","key":"listed"}`)
	p := b.openProxied(t, d.Admin+"/").signIn(adminToken)
	p.paste("#key", "ann")
	p.shows(verdict("api"), "Depends on its tier")
	p.want("!" + showing("#result", "Refused"))
	p.scrollTo("#result")
	p.snapshot("tier")
	p.choose(under("api")+" select", "gold")
	p.shows(under("api"), "In tier gold, it would pass")
	p.want(showing(verdict("api"), "Depends on its tier") + "&&" + showing(verdict("login"), "Passes"))
	p.choose("#top-limit", "5000/month")
	p.until(element("#top tbody") + `.innerText.match(/^ann\s+3$/)`)

	// A lock holds in every tier, and the config gives some keys theirs.
	d.Run("lock", "api", "ann", "1h")
	p.shows(verdict("api"), "Refused")
	p.act("api", "unlock")
	p.confirm("ann")
	p.shows("#done", "If it has no tier, the key has nothing left")
	p.paste("#key", "listed")
	p.shows(under("api"), "Nothing is left of 1/h")
	p.want(showing(verdict("api"), "Refused"))
}

func untilWhen(t *testing.T, b browser) {
	s, p := operate(t, b)
	p.choose("#key-policy", "login")
	for text, want := range map[string]string{
		"1/h": `Refused until [^.]*\d\.`, "1/h burst 1": `Refused until .* at the latest\.`, "1/h sliding": "at the latest", "0/h": "Waiting will not help",
	} {
		limit, err := limiter.ParseLimit(text)
		rig.Check(t, err)
		rig.Check(t, s.login.SetLimits(t.Context(), text, []limiter.Limit{limit}, limiter.Forever))
		s.use(s.login, text, 1)
		p.paste("#key", text)
		p.shows("#result", "Nothing is left of "+text)
		if got := p.text("#result"); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("want %s in %s", want, got)
		}
	}
	decided := int64(0)
	for _, d := range s.node.Stats().Decisions {
		decided += d.Count
	}
	if decided != 4 {
		t.Errorf("looking counted as deciding: there were %d decisions", decided)
	}
}

// tap touches an element, which must be in sight.
func (p tab) tap(selector string) {
	p.t.Helper()
	p.until(inSight(selector))
	at := value[point](p, fmt.Sprintf(`((r) => ({X: r.x + r.width / 2, Y: r.y + r.height / 2}))(%s.getBoundingClientRect())`, element(selector)))
	for _, touch := range []input.DispatchTouchEventParams{
		{Type: "touchStart", TouchPoints: []*input.TouchPoint{{X: at.X, Y: at.Y}}}, {Type: "touchEnd", TouchPoints: []*input.TouchPoint{}},
	} {
		_, err := chromedp.Call(p.ctx, input.DispatchTouchEvent, touch)
		rig.Check(p.t, err)
	}
}

func onAPhone(t *testing.T, b browser) {
	s := startService(t)
	for i := range 10 {
		s.use(s.api, customer(i), 6)
	}
	key := customer(0)
	p := b.openProxied(t, s.page)
	p.do(chromedp.EmulateViewport(375, 667, chromedp.EmulateMobile, chromedp.EmulateTouch))
	for _, pasted := range []string{"Bearer " + adminToken, `"Authorization: bearer ` + adminToken + `" `, adminToken + "\u00a0"} {
		p.paste("#token", pasted)
		p.tap("#login button")
		p.shows("#locks", key)
		p.run(`sessionStorage.clear()`)
	}
	p.signIn(adminToken)
	p.snapshot("phone-top")
	p.scrollTo("#locks .link")
	p.snapshot("phone-locks")
	p.tap("#locks .link")
	p.until(inSight(under("api")+" [data-id=lock]") + "&&" + inSight(under("api")+" [data-id=unlock]") + "&&" + inSight(verdict("api")))
	p.snapshot("phone-key")

	p.tap(under("api") + " [data-id=lock]")
	p.paste("[name=duration]", "1 day")
	p.snapshot("phone-dialog")
	p.tap("#confirm")
	p.shows("#done", "is locked for")
	wantLockOf := func(typed string, hours time.Duration) {
		if left := s.status(key).LockedFor; left.Round(time.Hour) != hours*time.Hour {
			t.Errorf("%q locked it for %v", typed, left)
		}
	}
	wantLockOf("1 day", 24)
	p.snapshot("phone-done")
	for _, c := range []struct {
		typed string
		hours time.Duration
	}{{"36 Hours", 36}, {"2.5 days", 60}, {"a week", 168}, {"1 week, 1d and 60 mins", 193}} {
		p.act("api", "lock")
		p.paste("[name=duration]", c.typed)
		p.confirm(key)
		wantLockOf(c.typed, c.hours)
	}

	programmers := regexp.MustCompile(`[a-z][A-Z]|\w\.[A-Z]|\w\[\d|\w_\w|^"|(?i:ringfence:|json|int64)`)
	wantPlain := func(selector, cause string) {
		t.Helper()
		p.shows(selector, cause)
		if text := p.text(selector); programmers.MatchString(text) {
			t.Errorf("the error is in a program's terms: %s", text)
		}
	}
	for _, c := range [][4]string{
		{"lock", "duration", "soon", "soon"}, {"lock", "duration", "0s", "no time"}, {"lock", "duration", "-1h", "-1h"}, {"lock", "duration", "10", "10"},
		{"limits", "limits", "5/h\nlots", "lots"}, {"limits", "limits", "5/h\n6/h", "6/h"}, {"limits", "limits", "5/day calendar Mars/Base", "Mars"},
		{"limits", "limits", "1/s\n1/2s\n1/3s\n1/4s\n1/5s\n1/6s\n1/7s\n1/8s\n1/9s", "8"},
	} {
		p.act("api", c[0])
		p.paste("[name="+c[1]+"]", c[2])
		p.click("#confirm")
		wantPlain("#dialog-error", c[3])
		p.click("#cancel")
	}
	p.paste("#key", strings.Repeat("k", 2000))
	wantPlain("#result .standing p", "2000 bytes")
	p.typePolicy("#key-policy", strings.Repeat("p", 200))
	wantPlain("#result .standing p", "200 bytes")
}
