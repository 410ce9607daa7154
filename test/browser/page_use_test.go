//go:build unix

package browser_test

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/test/internal/rig"
)

func unlockButton(key string) string {
	return fmt.Sprintf(`#locks [aria-label="Unlock: %s under api"]`, key)
}

func doubleClick(t *testing.T, b browser) {
	s, keys := startService(t), []string{"ann", "bob", "cy", "di"}
	s.lock(keys...)
	p := b.open(t, s.page).signIn(adminToken)

	// The second click lands on the dialog's own button, as it may in a window of some size.
	row := p.aim(unlockButton("bob"))
	p.clickAt(row, 1)
	confirm := p.aim("#confirm")
	p.clickAt(confirm, 2)
	p.refreshes("cluster", 1)
	p.want(showing("dialog", "bob"))
	s.wantLocked(keys, "ann bob cy di")

	// The second click comes once the next customer has moved up into the row.
	p.clickAt(confirm, 1)
	p.shows("#locks-total", "3 in all")
	p.clickAt(row, 2)
	p.refreshes("cluster", 1)
	p.want("!" + element("dialog[open]"))
	s.wantLocked(keys, "ann cy di")
}

func changingList(t *testing.T, b browser) {
	s, keys := startService(t), []string{"al", "amy", "ann", "bob", "cy"}
	s.lock("ann", "bob", "cy")
	p := b.open(t, s.page).signIn(adminToken)
	p.shows("#locks-total", "3 in all")
	at := p.aim(unlockButton("bob"))

	s.lock("al", "amy")
	rig.Check(t, s.api.Unlock(t.Context(), "ann"))
	p.shows("#locks-total", "4 in all")
	p.want(showing("#locks .ended", "ann"))
	p.clickAt(at, 1)
	p.confirm("bob")
	s.wantLocked(keys, "al amy cy")
	p.shows("#locks", "amy")
}

// The page reads a large cluster's locks seldom, which must not hide a new lock from an operator who looks for it.
func costlyList(t *testing.T, b browser) {
	s := startService(t)
	s.lock("ann")
	p := b.open(t, s.page)
	p.run(`const realFetch = fetch;
		window.fetch = async (path, request) => {
			const response = await realFetch(path, request);
			return response.ok && path.startsWith("v1/cluster") ? Response.json({...await response.json(), keys: 1e7}) : response;
		}`)
	p.signIn(adminToken).shows("#locks-total", "1 in all")
	walks := value[int](p, answers("locks"))
	s.lock("bob")
	p.until(element("#locks-total") + `.innerText.match(/^1 in all, \d+s ago$/)`)
	p.want(fmt.Sprint(answers("locks"), "===", walks))
	p.enter("#locks-filter", "bob")
	p.shows("#locks", "bob")
}

func lateAnswers(t *testing.T, b browser) {
	s := startService(t)
	s.use(s.api, "slow", 4)
	s.use(s.api, "quick", 1)
	s.use(s.login, "quick", 2)
	arrived, release := make(chan struct{}, 1), make(chan struct{})
	s.before.Store(new(func(r *http.Request) {
		if r.URL.Query().Get("key_escaped") == "slow" {
			arrived <- struct{}{}
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
	}))
	p := b.open(t, s.page).signIn(adminToken)
	p.run(`window.seen = ""; new MutationObserver(() => seen += result.textContent).observe(result, {subtree: true, childList: true, characterData: true})`)
	p.choose("#key-policy", "api")
	p.enter("#key", "slow\r")
	<-arrived
	p.enter("#key", "quick")
	p.shows("#result", "1 of 5 used")
	close(release)
	s.use(s.api, "quick", 1)
	p.shows("#result", "2 of 5 used")
	p.refreshes("status", 1)
	p.want(`seen.includes("1 of 5 used") && !seen.includes("4 of 5 used")`)

	p.choose("#key-policy", "login")
	p.want("!" + showing("#result", "of 5 used"))
	p.shows("#result", "2 of 3 used")
}

func keyboard(t *testing.T, b browser) {
	s := startService(t)
	s.lock("bob", "cy")
	s.use(s.api, "heavy", 3)
	p := b.open(t, s.page).signIn(adminToken)
	p.enter("#key", "bob")
	p.shows("#result", "Locked by hand")
	p.shows("#locks", "bob")
	p.shows("#top", "heavy")
	p.shows("#events", "bob")

	// No control that Tab reaches is replaced or moved, as either would take the focus from it.
	p.run(`window.controls = [...main.querySelectorAll("button, input, select, [tabindex]")];
		window.disturbed = [];
		new MutationObserver((changes) => {
			for (const gone of changes.flatMap((c) => [...c.removedNodes])) disturbed.push(...controls.filter((c) => gone.contains(c)));
		}).observe(main, {subtree: true, childList: true})`)
	p.do(chromedp.Focus(chromedp.CSS("#locks-filter")), chromedp.KeyEvent("\t\t"))
	focused := "document.activeElement === " + element(unlockButton("bob"))
	p.want(focused)
	s.lock("al")
	p.shows("#locks-total", "3 in all")
	p.refreshes("status", 3)
	p.click("#top-refresh")
	p.refreshes("cluster", 2)
	p.want(focused + " && disturbed.length === 0")

	p.do(chromedp.KeyEvent("\r"))
	p.shows("dialog", "bob")
	p.do(chromedp.KeyEvent("\t\r"))
	p.shows("#locks-total", "2 in all")
	s.wantLocked([]string{"al", "bob", "cy"}, "al cy")
	p.until(element("#locks") + ".contains(document.activeElement)")
}

func eachAction(t *testing.T, b browser) {
	s := startService(t)
	s.use(s.api, "ann", 6)
	p := b.open(t, s.page).signIn(adminToken)
	p.choose("#key-policy", "api")
	p.enter("#key", "ann")
	act := func(action string) { p.click("#result [data-id=" + action + "]") }
	want := func(what string, holds func(limiter.Status) bool) {
		t.Helper()
		if st := s.status("ann"); !holds(st) {
			t.Fatalf("want %s, and got %+v", what, st)
		}
	}

	act("reset")
	p.click("#cancel")
	act("unlock")
	p.confirm("ann")
	want("no lock, and the same usage", func(st limiter.Status) bool { return st.LockedFor == 0 && st.Usage[0].Used == 5 })
	p.shows("#done", "The key has nothing left of 5/h")

	act("grant")
	p.enter("[name=extra]", "20")
	p.confirm("ann")
	want("20 more", func(st limiter.Status) bool { return st.Usage[0].Remaining == 20 })
	p.shows("#result", "5 of 25 used (20 granted)")

	act("limits")
	p.enter("[name=limits]", "lots")
	p.click("#confirm")
	p.shows("#dialog-error", "lots")
	p.enter("[name=limits]", " 50/h\r\r1000/day ")
	p.confirm("ann")
	want("two limits of its own", func(st limiter.Status) bool { return st.OwnLimits && len(st.Usage) == 2 })

	act("clear")
	p.confirm("ann")
	want("its tier's limits", func(st limiter.Status) bool { return !st.OwnLimits })

	act("lock")
	p.enter("[name=duration]", "7d")
	p.confirm("ann")
	want("a week's lock", func(st limiter.Status) bool { return st.LockedFor > 6*24*time.Hour })

	act("reset")
	p.confirm("ann")
	want("nothing", func(st limiter.Status) bool { return st.LockedFor == 0 && st.Usage[0].Used == 0 })
}

func keysStayText(t *testing.T, b browser) {
	const markup, policy = `<img src=x onerror="document.title='run'">`, "<b>theirs</b>"
	s := startService(t)
	p := b.open(t, s.page).signIn(adminToken)
	for key, shown := range map[string]string{markup: markup, "\xff\x00": "esc:%FF%00", " a": "esc:+a", "esc:a": "esc:esc%3Aa", "a\u202eb": "esc:a%E2%80%AEb"} {
		s.use(s.api, key, 6)
		p.click("#locks-refresh")
		p.shows("#locks", shown)
		p.click("#locks .link")
		p.shows("#result", "5 of 5 used")
		p.click("#result [data-id=unlock]")
		p.confirm(shown)
		s.wantLocked([]string{key}, "")
		p.shows("#locks-note", "No key is locked")
	}
	p.click("#top-refresh")
	p.shows("#top", markup)
	p.shows("#events", markup)

	// A policy that no member reports can still be named.
	p.typePolicy("#locks-policy", policy)
	p.until(fmt.Sprintf("%s.selectedOptions[0].text === %q", element("#locks-policy"), policy))
	p.want(`document.title.endsWith("Ringfence") && !document.querySelector("img, option b")`)
}

// illegible is a script that lists each piece of text with a contrast below 4.5:1, or that is
// broken into lines of under 12 characters, and says if the page is wider than its window.
const illegible = `(() => {
	const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const luminance = (...layers) => {
		for (canvas.fillStyle of layers) canvas.fillRect(0, 0, 1, 1);
		const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => c / 255).map((c) => c <= .04045 ? c / 12.92 : ((c + .055) / 1.055) ** 2.4);
		return .2126 * r + .7152 * g + .0722 * b + .05;
	};
	const behind = (e) => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : ["white"];
	const found = document.documentElement.scrollWidth > innerWidth ? ["the page scrolls sideways"] : [];
	for (const e of document.querySelectorAll(".scroll, .card, dialog")) if (e.scrollWidth > e.clientWidth) found.push("too wide: " + e.innerText);
	for (const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT); texts.nextNode();) {
		const text = texts.currentNode, e = text.parentElement, style = getComputedStyle(e);
		if (!text.data.trim() || !e.checkVisibility()) continue;
		const [back, fore] = [luminance(...behind(e)), luminance(...behind(e), e instanceof SVGElement ? style.fill : style.color)];
		const contrast = Math.max(back / fore, fore / back);
		if (contrast < 4.5) found.push(contrast.toFixed(1) + ":1 " + text.data);
		const range = new Range();
		range.selectNode(text);
		const lines = range.getClientRects().length;
		if (lines > 2 && text.length / (lines - 1) < 12) found.push(lines + " lines: " + text.data);
	}
	return found;
})()`

func legible(t *testing.T, b browser) {
	const long = "sk-live-4f9c2b7e1d8a4c03b6e5f7a9d2c1e8b0-eu-west-1"
	s := startService(t)
	victim, addr := startReplica(t, s.node.Addr())
	p := b.open(t, s.page).signIn(adminToken)
	p.shows("#members", addr)
	victim.Signal(syscall.SIGKILL)
	p.shows("#findings", "no backup")
	s.use(s.api, long, 7)
	s.use(s.trial, long, 7)
	rig.Check(t, s.api.Lock(t.Context(), "203.0.113.7", limiter.Forever))
	p.click("#locks-refresh")
	p.click("#top-refresh")
	p.enter("#key", long)
	for _, part := range []string{"#locks", "#top", "#events"} {
		p.shows(part, long)
	}
	p.click("#result [data-id=limits]")
	p.wantLegible("fault", "#findings")
}

// wantLegible checks the whole page at each width and in each scheme. Its snapshots show the subject.
func (p tab) wantLegible(snapshot, subject string) {
	p.t.Helper()
	for _, width := range []int64{360, 700, 1280} {
		for _, scheme := range []string{"light", "dark"} {
			p.dress(width, scheme)
			if found := value[[]string](p, illegible); len(found) > 0 {
				p.t.Errorf("%d px wide and %s: %q", width, scheme, found)
			}
			p.scrollTo(subject)
			p.snapshot(fmt.Sprint(snapshot, "-", width, "-", scheme))
		}
	}
}
