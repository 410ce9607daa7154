//go:build unix

package browser_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ringfence/ringfence/test/internal/rig"
)

// TestScreenshot makes the manual's picture, of three daemons under load:
//
//	RINGFENCE_TEST_LONG=1 RINGFENCE_SCREENSHOT=$PWD/docs/status.png go test -C test/browser -run Screenshot
func TestScreenshot(t *testing.T) {
	path := os.Getenv("RINGFENCE_SCREENSHOT")
	if path == "" {
		t.Skip("RINGFENCE_SCREENSHOT names no file")
	}
	daemons := rig.Serve(t, 3, rig.ConfigFile(t, `policies:
  api: {limits: [10/s burst 20, 100000/month], penalty: {lock: 10s, factor: 4, max: 1h}}
  login: {limits: [5/min sliding], penalty: {lock: 15m, grace: 2}}
  search: {limits: [2/s]}
  model: {limits: [600/min per call, 60000/min]}
`))
	d := daemons[0]
	d.Run("lock", "api", "203.0.113.7", "forever")
	d.Run("lock", "api", "leaked-key-4f9c", "7d")
	d.Run("lock", "api", "trial-abuse-112", "12h")
	d.Run("override", "search", "--mode", "dry-run", "--for", "30m")
	p := startBrowser(t).open(t, d.Admin+"/")
	sent := 0
	hit := func(policy, key string) {
		sent++
		rig.Call(t, daemons[sent%3].HTTP+"/v1/check", fmt.Sprintf(`{"policy":%q,"key":%q}`, policy, key))
	}
	regulars := strings.Fields("acme-corp globex initech hooli umbrella stark-labs wayne-io")
	for tick, ticks := 0, time.Tick(100*time.Millisecond); tick < 640; tick++ {
		<-ticks
		for i := range 4 + tick/40%3 + tick/200 {
			hit("api", fmt.Sprint("customer-", (tick*16+i)%400))
		}
		for i, key := range regulars {
			if tick%(i+2) == 0 {
				hit("api", key)
			}
		}
		hit("search", regulars[tick%2])
		for tenant, every := range map[string]int{"batch-jobs": 1, "acme-corp": 6, "globex": 14} {
			if tick%every == 0 {
				rig.Call(t, d.HTTP+"/v1/check", fmt.Sprintf(`{"policy":"model","key":"provider","cost":150,"tenant":%q}`, tenant))
			}
		}
		if tick%20 == 0 {
			hit("login", fmt.Sprint("198.51.100.", tick/20%3))
		}
		if tick > 230 && tick < 380 || tick > 500 {
			for range 3 + tick/30%3 {
				hit("api", "scraper-7")
			}
		}
		if tick == 610 {
			d.Run("backoff", "model", "provider")
			p.enter("#key", "provider")
			p.choose("#key-policy", "model")
			p.choose("#top-policy", "api")
			p.click("#locks-refresh")
			p.click("#top-refresh")
		}
	}
	p.shows("#result", "Shared by")
	p.shows("#locks", "scraper-7")
	p.run("document.activeElement.blur(); scrollTo(0, 0)")
	p.photograph(path)
}

// snapshot keeps what is on screen for a person to look at, if RINGFENCE_SNAPSHOTS names a directory.
func (p tab) snapshot(name string) {
	if dir := os.Getenv("RINGFENCE_SNAPSHOTS"); dir != "" {
		picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
		rig.Check(p.t, err)
		rig.Check(p.t, os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o644))
	}
}

func (p tab) photograph(path string) {
	picture, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
	rig.Check(p.t, err)
	rig.Check(p.t, os.WriteFile(path, picture, 0o644))
}
