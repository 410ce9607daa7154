//go:build unix

package proxy_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ringfence/ringfence/internal/poll"
)

type browser struct {
	t   *testing.T
	ctx context.Context
}

// browse opens a daemon's status page in a Chromium that can resolve no name.
func browse(t *testing.T, d daemon) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program(t, "chromium")),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)
	ctx, cancel := context.WithTimeout(context.Background(), 4*patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := browser{t, ctx}
	b.do(chromedp.EmulateViewport(1240, 780), chromedp.Navigate("http://"+d.admin))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	check(b.t, chromedp.Do(b.ctx, steps...))
}

// click runs in the page, where a redraw cannot come between finding and clicking.
func (b browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("document.querySelector(%q).click()", selector)))
}

// enter types over a field's text, and presses Enter.
func (b browser) enter(selector, text string) {
	b.t.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("document.querySelector(%q).value = ''", selector)),
		chromedp.SendKeys(chromedp.CSS(selector), text+"\r"))
}

func (b browser) until(condition string) {
	b.t.Helper()
	err := chromedp.Do(b.ctx, chromedp.Poll[chromedp.Void](condition,
		chromedp.WithPollingInterval(20*time.Millisecond), chromedp.WithPollingTimeout(patience)))
	if err != nil {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.t.Fatalf("%s: %v; the page says:\n%s", condition, err, text)
	}
}

func (b browser) shows(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q).innerText.includes(%q)", selector, text))
}

func TestStatusPage(t *testing.T) {
	const token, markup = "hunter2-admin-token", `<img src=x onerror="document.title='run'">`
	daemons := serve(t, 2, configFile(t, "policies: {api: {limits: [5/h]}}"),
		"RINGFENCE_ADMIN_TOKEN="+token, "RINGFENCE_SECRETS=hunter2-cluster-secret")
	d := daemons[0]
	d.run("check", "api", markup, "--cost=2")
	d.run("lock", "api", markup, "forever")
	d.run("lock", "<b>theirs</b>", "esc:%FF%00", "7d90m")

	b := browse(t, d)
	b.shows("#state", "Token needed")
	b.enter("#token", "wrong")
	b.shows("#login", "not the token")
	b.enter("#token", token)
	b.shows("#members", daemons[1].gossip)
	b.until(`document.querySelectorAll("#ring circle").length === 2 && document.querySelectorAll("#plot polyline").length === 2`)
	poll.Until(t, "a rate of denials", func() bool {
		call(t, d.http+"/v1/check", `{"policy":"api","key":"k"}`)
		rate, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`parseFloat(document.querySelector("#denied-rate").innerText) > 0`))
		check(t, err)
		return rate
	})

	b.shows("#locks", markup)
	b.enter("#key", markup)
	b.shows("#result", "Locked forever")
	b.shows("#result", "2 of 5 used")
	b.until(`document.title === "Ringfence" && !document.querySelector("img")`)
	b.click("#result .unlock")
	b.shows("#locks-note", "No key is locked")
	d.run("check", "api", markup)

	b.enter("#policy", "<b>theirs</b>")
	b.shows("#lookup-policy", "<b>theirs</b>")
	b.shows("#locks", "esc:%FF%00")
	b.shows("#locks", "7d 1h")
	b.click("#locks .unlock")
	b.shows("#result", "Not locked")
	wantText(t, d.run("locks", "<b>theirs</b>"), "No key")

	b.until(`performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin))`)
	page, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("location.href + document.documentElement.outerHTML"))
	check(t, err)
	metrics := call(t, d.admin+"/metrics", "", "Authorization: Bearer "+token).body
	wantText(t, metrics, "ringfence_members")
	if all := page + metrics + d.log(); strings.Contains(all, "hunter2") {
		t.Errorf("a secret is in the page, the metrics or the log:\n%s", all)
	}
}

// TestScreenshot makes the manual's picture, of three daemons under load:
//
//	RINGFENCE_SCREENSHOT=$PWD/docs/status.png go test ./test/integration/proxy -run Screenshot
func TestScreenshot(t *testing.T) {
	path := os.Getenv("RINGFENCE_SCREENSHOT")
	if path == "" {
		t.Skip("RINGFENCE_SCREENSHOT names no file")
	}
	sample := strings.Replace(read(t, root+"/examples/ringfence.yaml"), "  join: [127.0.0.1:7946]\n", "", 1)
	d := serve(t, 3, write(t, t.TempDir()+"/r.yaml", sample))[0]
	d.run("lock", "api", "203.0.113.7", "forever")
	d.run("lock", "api", "leaked-key-4f9c", "7d")
	b := browse(t, d)
	hit := func(key string) { call(t, d.http+"/v1/check", `{"policy":"api","key":"`+key+`"}`) }
	for tick, ticks := 0, time.Tick(100*time.Millisecond); tick < 640; tick++ {
		<-ticks
		for i := range 8 + tick/40%5 + tick/130 {
			hit(fmt.Sprint("customer-", (tick*16+i)%400))
		}
		if tick > 230 && tick < 380 || tick > 500 {
			for range 3 + tick/30%3 {
				hit("scraper-7")
			}
		}
		if tick == 625 {
			b.enter("#key", "scraper-7")
		}
	}
	b.shows("#result", "Locked for")
	b.do(chromedp.Blur(chromedp.CSS("#key")))
	picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	check(t, err)
	check(t, os.WriteFile(path, picture, 0o644))
}
