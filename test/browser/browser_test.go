//go:build unix

// Package browser_test uses the status page in Chromium. It is a module of its own, so that
// no user inherits the browser's driver. go test does not notice a change to the daemon from here:
//
//	RINGFENCE_TEST_LONG=1 go test -C test/browser -count=1
package browser_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/test/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// browser is a Chromium that can resolve no name but siteName. It is costly to start, so tests share one.
type browser struct {
	ctx         context.Context
	certificate string // the file of the one that it trusts
}

func startBrowser(t *testing.T) browser {
	testmode.Long(t)
	certificate, pin := siteCertificate(t)
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(rig.Program(t, "chromium")),
		chromedp.DisableGPU,
		chromedp.StartTimeout(poll.Patience),
		chromedp.WSURLReadTimeout(poll.Patience),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP "+siteName+" "+rig.ProxyHost+", MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("ignore-certificate-errors-spki-list", pin),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	rig.Check(t, chromedp.Do(ctx))
	return browser{ctx, certificate}
}

type tab struct {
	t   *testing.T
	ctx context.Context
}

func (b browser) open(t *testing.T, page string) tab { return b.visit(t, "http://"+page) }

// visit shows a page until the test ends, which fails if a script threw or anything came from elsewhere.
func (b browser) visit(t *testing.T, url string) tab {
	ctx, cancel := chromedp.NewContext(b.ctx)
	t.Cleanup(cancel)
	ctx, cancel = context.WithTimeout(ctx, 4*poll.Patience)
	t.Cleanup(cancel)
	p := tab{t, ctx}
	p.do(chromedp.EmulateViewport(1280, 900))
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	rig.Check(t, err)
	p.do(chromedp.Navigate(url))
	p.run(`performance.setResourceTimingBufferSize(1e6);
		window.faults = [];
		for (const type of ["error", "unhandledrejection", "securitypolicyviolation"])
			addEventListener(type, (e) => faults.push(String(e.message ?? e.reason ?? e.violatedDirective)))`)
	t.Cleanup(func() {
		const faults = `[...window.faults ?? [], ...performance.getEntriesByType("resource").map((r) => r.name)
			.filter((name) => !name.startsWith(location.href))]`
		if found := value[[]string](p, faults); len(found) > 0 {
			t.Errorf("the page had faults, or went outside its path: %q", found)
		}
	})
	return p
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	rig.Check(p.t, chromedp.Do(p.ctx, steps...))
}

func value[T any](p tab, script string) T {
	p.t.Helper()
	v, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	rig.Check(p.t, err)
	return v
}

func (p tab) run(script string) {
	p.t.Helper()
	p.do(chromedp.Evaluate[chromedp.Void](script))
}

func element(selector string) string { return fmt.Sprintf("document.querySelector(%q)", selector) }

func (p tab) text(selector string) string {
	p.t.Helper()
	return value[string](p, element(selector)+".innerText")
}

func (p tab) until(condition string) {
	p.t.Helper()
	err := chromedp.Do(p.ctx, chromedp.Poll[chromedp.Void](condition,
		chromedp.WithPollingInterval(50*time.Millisecond), chromedp.WithPollingTimeout(poll.Patience)))
	if err != nil {
		p.t.Fatalf("%s: %v; the page says:\n%s", condition, err, p.text("body"))
	}
}

// want is until for what must be so already.
func (p tab) want(condition string) {
	p.t.Helper()
	if !value[bool](p, "Boolean("+condition+")") {
		p.t.Fatalf("%s is not so; the page says:\n%s", condition, p.text("body"))
	}
}

func showing(selector, text string) string {
	return fmt.Sprintf("(%[1]s?.checkVisibility() && %[1]s.innerText.includes(%[2]q))", element(selector), text)
}

func (p tab) shows(selector, text string) {
	p.t.Helper()
	p.until(showing(selector, text))
}

// answers is a script that counts the answers that the page has had from one of its routes.
func answers(route string) string {
	return fmt.Sprintf(`performance.getEntriesByType("resource").filter((r) => r.name.includes("v1/%s")).length`, route)
}

// refreshes waits for n more answers from a route.
func (p tab) refreshes(route string, n int) {
	p.t.Helper()
	p.until(fmt.Sprint(answers(route), ">=", value[int](p, answers(route))+n))
}

type point struct{ X, Y float64 }

// aim moves the pointer to the middle of an element.
func (p tab) aim(selector string) point {
	p.t.Helper()
	p.until(element(selector) + "?.checkVisibility()")
	at := value[point](p, fmt.Sprintf(`((e) => {
		e.scrollIntoView({block: "nearest"});
		const r = e.getBoundingClientRect();
		return {X: r.x + r.width / 2, Y: r.y + r.height / 2};
	})(%s)`, element(selector)))
	p.do(chromedp.MouseEvent("mouseMoved", at.X, at.Y))
	return at
}

// clickAt is the nth click of a double click, or with 1 a click by itself.
func (p tab) clickAt(at point, nth int) {
	p.t.Helper()
	p.do(chromedp.MouseClickXY(at.X, at.Y, chromedp.ClickCount(nth)))
}

// click runs in the page, where nothing can move between finding and clicking.
func (p tab) click(selector string) {
	p.t.Helper()
	p.until(element(selector) + "?.checkVisibility()")
	p.run(element(selector) + ".click()")
}

// enter types over a field's text.
func (p tab) enter(selector, text string) {
	p.t.Helper()
	p.until(element(selector) + "?.checkVisibility()")
	p.run(element(selector) + ".value = ''")
	p.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

func (p tab) choose(menu, option string) {
	p.t.Helper()
	p.until(fmt.Sprintf("[...%s?.options ?? []].some((o) => o.value === %q)", element(menu), option))
	p.run(fmt.Sprintf(`((m) => { m.value = %q; m.dispatchEvent(new Event("change")); })(%s)`, option, element(menu)))
}

func (p tab) signIn(token string) tab {
	p.t.Helper()
	p.enter("#token", token+"\r")
	p.until(element("#main") + ".checkVisibility()")
	return p
}

// confirm checks that the dialog names key, and goes ahead.
func (p tab) confirm(key string) {
	p.t.Helper()
	p.until(fmt.Sprintf("%s?.innerText === %q", element("dialog[open] dd"), key))
	p.click("#confirm")
	p.until("!" + element("dialog[open]"))
}

// dress gives the window a width and a colour scheme.
func (p tab) dress(width int64, scheme string) {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(width, 900))
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	rig.Check(p.t, err)
}
