//go:build unix

package browser_test

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/test/internal/rig"
)

var pageTimed = flag.Bool("page.timed", false, "hold the status page to its promises in seconds, which takes a quiet machine")

func TestStatusPage(t *testing.T) {
	b := startBrowser(t)
	for _, c := range []struct {
		name string
		run  func(*testing.T, browser)
	}{
		{"an operator of three daemons", operateDaemons},
		{"an operator of a service", operateService},
		{"a frozen server", frozenServer},
		{"a refused config", refusedConfig},
		{"tokens", pageTokens},
		{"another site", anotherSite},
		{"a double click", doubleClick},
		{"a list that changes under the pointer", changingList},
		{"a list of many keys", costlyList},
		{"late answers", lateAnswers},
		{"the keyboard", keyboard},
		{"each action", eachAction},
		{"keys stay text", keysStayText},
		{"the whole cluster", wholeCluster},
		{"narrow and wide, light and dark", legible},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(t, b) })
	}
}

func customer(i int) string { return fmt.Sprintf("customer-%04d", i) }

// helpCustomer finds one of 2,000 locked customers, and raises their quota. The others are locked already.
func helpCustomer(t *testing.T, p tab, key string, request func() int) {
	for i := range 7 {
		if status := request(); (status == http.StatusOK) != (i < 5) {
			t.Fatalf("request %d got %d", i+1, status)
		}
	}
	p.click("#locks-refresh")
	p.shows("#locks-total", "2,000 in all")
	p.shows("#locks-range", "1–10 of 2,000")
	p.click("#locks-next")
	p.shows("#locks-range", "11–20 of 2,000")
	p.shows("#locks", customer(10))
	p.enter("#locks-filter", strings.ToUpper(key[len(key)-6:]))
	p.shows("#locks-total", "2,000 in all, 1 matching")
	p.click("#locks .link")
	p.shows("#result", "Locked as a penalty")
	p.shows("#result", "5 of 5 used")
	p.shows("#result", "Refused until")

	p.click("#result [data-id=limits]")
	p.enter("[name=limits]", "100/h")
	p.confirm(key)
	if status := request(); status != http.StatusOK {
		t.Fatalf("the next request got %d", status)
	}
	p.shows("#result", "6 of 100 used")
	p.shows("#locks-total", "1,999 in all")
	p.shows("#events", "Set the limits of "+key)
}

// seeKilled counts refreshes, which come each second, since a busy machine stretches seconds.
func seeKilled(t *testing.T, p tab, victim *rig.Process, addr, state string) {
	victim.Signal(syscall.SIGKILL)
	killed, before := time.Now(), value[int](p, answers("cluster"))
	p.until(fmt.Sprint(showing("#state", state), "||", answers("cluster"), ">", before+3))
	took := time.Since(killed)
	p.want(showing("#state", state))
	p.want(showing("#findings", addr))
	t.Logf("the page showed the death after %v", took.Round(time.Millisecond))
	if *pageTimed && took > 5*time.Second {
		t.Error("that is over 5 s")
	}
}

func operateDaemons(t *testing.T, b browser) {
	config := rig.ConfigFile(t, pageConfig)
	daemons := rig.Serve(t, 3, config, "RINGFENCE_ADMIN_TOKEN="+adminToken, "RINGFENCE_SECRETS=hunter2-cluster-secret")
	d := daemons[0]
	inParallel(t, 2000, func(i int) error {
		if i == 1234 {
			return nil
		}
		_, err := rig.Send(nil, d.Admin+"/v1/lock", fmt.Sprintf(`{"policy":"api","key":%q,"duration":"1h"}`, customer(i)), "Authorization: Bearer "+adminToken)
		return err
	})
	p := b.open(t, d.Admin+"/").signIn(adminToken)
	p.shows("#state", "Healthy")
	p.shows("#backed-up", "100%")
	seeKilled(t, p, daemons[2].Process, daemons[2].Gossip, "1 of 3 members missing")
	p.shows("#backed-up", "100%")
	helpCustomer(t, p, customer(1234), func() int {
		return rig.Call(t, d.HTTP+"/v1/check", fmt.Sprintf(`{"policy":"api","key":%q}`, customer(1234))).Status
	})

	// The loss outlasts gossip's memory of the dead, and goes only when it is mended.
	seeKilled(t, p, daemons[1].Process, daemons[1].Gossip, "2 of 3 members missing")
	p.shows("#findings", "4,096 partitions with no backup")
	p.refreshes("cluster", 20)
	p.want(showing("#state", "2 of 3 members missing"))
	p.want(showing("#findings", "4,096 partitions with no backup"))
	for _, dead := range daemons[1:] {
		// It takes only the two ports that it had: the one after its gossip's may be anybody's.
		port := dead.Await(`msg=serving gossip=\S+ peer=\S+:(\d+) `)[1]
		again := rig.Write(t, filepath.Join(t.TempDir(), "again.yaml"), "cluster: {peer_timeout: 3s, peer_port: "+port+"}\n"+pageConfig)
		rig.Start(t, d.Env, rig.Binary(t), "serve", "--config", again, "--bind", dead.Gossip, "--state-dir=off", "--join", d.Gossip, "--http=off", "--admin=off", "--grpc=off")
	}
	p.shows("#backed-up", "100%")
	p.until("!" + showing("#findings", "missing") + "&& !" + showing("#findings", "no backup"))

	metrics := rig.Call(t, d.Admin+"/metrics", "", "Authorization: Bearer "+adminToken).Body
	rig.WantText(t, metrics, "ringfence_members")
	if all := value[string](p, "location.href + document.documentElement.outerHTML") + metrics + d.Log(); strings.Contains(all, "hunter2") {
		t.Errorf("a secret is in the page, the metrics or the log:\n%s", all)
	}
}

func operateService(t *testing.T, b browser) {
	s := startService(t)
	startReplica(t, s.node.Addr())
	victim, addr := startReplica(t, s.node.Addr())
	inParallel(t, 2000, func(i int) error {
		if i == 1234 {
			return nil
		}
		return s.api.Lock(t.Context(), customer(i), time.Hour)
	})
	p := b.open(t, strings.TrimSuffix(s.page, "/")).signIn(adminToken)
	p.shows("#members", addr)
	p.shows("#state", "Healthy")
	seeKilled(t, p, victim, addr, "1 of 3 members missing")
	p.shows("#backed-up", "100%")
	helpCustomer(t, p, customer(1234), func() int { return rig.Call(t, s.host+"/work", "", "X-Api-Key: "+customer(1234)).Status })
}

func frozenServer(t *testing.T, b browser) {
	d := rig.Serve(t, 1, rig.ConfigFile(t, pageConfig))[0]
	p := b.open(t, d.Admin+"/")
	const lines = `document.querySelectorAll("#plot polyline.good").length`
	// The page's own timers measure the 5 s, and they keep their order on a busy machine.
	const staleIn5s = `new Promise((done) => setTimeout(() => done(document.querySelector("#state").innerText), 5000))`
	p.until(lines + " > 0")
	before := value[int](p, lines)

	d.Signal(syscall.SIGSTOP)
	rig.WantText(t, value[string](p, staleIn5s), "Stale")
	p.want(`/These figures are \d+s old/.test(` + element("#stale") + `.innerText)`)
	d.Signal(syscall.SIGCONT)
	p.shows("#state", "Healthy")
	p.until(fmt.Sprint(lines, ">", before))
	p.want(element("#stale") + ".hidden")

	d.Signal(syscall.SIGKILL)
	rig.WantText(t, value[string](p, staleIn5s), "Stale")
	p.want(showing("#stale", "This member does not answer") + "&& !/fetch/i.test(document.body.innerText)")
}

func refusedConfig(t *testing.T, b browser) {
	config := rig.ConfigFile(t, pageConfig)
	p := b.open(t, rig.Serve(t, 1, config)[0].Admin+"/")
	save := func(text string) {
		rig.Check(t, os.Rename(rig.Write(t, config+".new", rig.PatientCluster+text), config))
	}
	p.shows("#state", "Healthy")
	save("policies: {api: {limits: [5/fortnight]}}")
	p.shows("#state", "The config was refused")
	p.shows("#findings", "fortnight")
	save(strings.Replace(pageConfig, "3/h", "3/day calendar Local", 1))
	p.shows("#state", "Healthy")
	p.shows("#findings", "The config has warnings")
}

func pageTokens(t *testing.T, b browser) {
	s := startService(t)
	s.lock("eve")
	p := b.open(t, s.page)
	p.shows("#state", "Token needed")
	p.enter("#token", "wrong\r")
	p.shows("#login", "not the token")
	p.signIn(readToken)
	p.shows("#read-only", "Read-only")
	p.click("#locks .link")
	p.shows("#result", "Locked by hand")
	p.want(`!/not the token|missing or wrong/.test(document.body.textContent)`)
	const actions = `document.querySelectorAll("#locks .small, #result button").length`
	p.want(actions + " === 0")

	_, err := chromedp.RunResponse(p.ctx, chromedp.Evaluate[chromedp.Void](element("#sign-out")+".click()"))
	rig.Check(t, err)
	p.signIn(adminToken)
	p.click("#locks .link")
	p.until(actions + " > 1")
}

// anotherSite tries a daemon on loopback, the one case in which a change needs no token.
func anotherSite(t *testing.T, b browser) {
	d := rig.Serve(t, 1, rig.ConfigFile(t, pageConfig))[0]
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html><body>") }))
	t.Cleanup(site.Close)
	p := b.open(t, site.Listener.Addr().String()+"/")
	const lock = `{"policy":"api","duration":"1h","key":"eve="}`
	arrived := value[string](p, fmt.Sprintf(`(async (admin, body) => {
		const url = admin + "/v1/lock", loaded = (frame) => new Promise((done) => frame.onload = done);
		const simple = await fetch(url, {method: "POST", mode: "no-cors", body});
		await fetch(url, {method: "POST", headers: {"Content-Type": "application/json"}, body}).catch(() => {});

		document.body.innerHTML = "<iframe name=out></iframe><form method=post enctype=text/plain target=out><input></form>";
		const [frame, form] = document.body.children;
		[form[0].name, form[0].value] = body.split("=");
		form.action = url;
		form.submit();
		await loaded(frame);
		performance.clearResourceTimings();
		return simple.type;
	})(%q, %q)`, "http://"+d.Admin, lock))
	rig.WantText(t, arrived, "opaque")
	rig.WantText(t, d.Run("locks", "api"), "No key")

	// The same request does lock from elsewhere, and no site may frame the page to steal a click.
	rig.WantText(t, rig.Call(t, d.Admin+"/v1/lock", lock).Body, "locked_for")
	rig.WantText(t, rig.Call(t, d.Admin+"/", "").Header.Get("Content-Security-Policy"), "frame-ancestors 'none'")
}

func wholeCluster(t *testing.T, b browser) {
	d := rig.Serve(t, 1, rig.ConfigFile(t, "policies: {theirs: {limits: [1/h]}}"))[0]
	s, other, third := startService(t, d.Gossip), startService(t, d.Gossip), startService(t, d.Gossip)
	poll.Equal(t, "the members", func() int { return min(len(s.node.Members()), len(other.node.Members()), len(third.node.Members())) }, 4)
	other.use(other.login, "eve", 10)
	other.use(other.trial, "eve", 101)
	third.use(third.api, "heavy", 4)
	third.use(third.api, "light", 1)
	rig.Call(t, d.HTTP+"/v1/check", `{"policy":"theirs","key":"eve"}`)
	d.Run("lock", "theirs", "eve", "7d90m")

	p := b.open(t, s.page).signIn(readToken)
	p.until(element("#policies tbody tr") + `?.innerText.match(/^login.*\s7$/s)`)
	p.shows("#policies [data-id=trial]", "100 dry")
	p.choose("#top-policy", "api")
	p.until(element("#top tbody") + `.innerText.match(/heavy\s+4\s+light\s+1/)`)
	p.shows("#events", "Locked eve under theirs")
	p.enter("#key", "eve")
	p.until(element("#result") + `.innerText.match(/^login\s+Refused.*theirs\s+Locked.*for 7d 1h.*trial\s+Dry run.*api\s+Passes/s)`)

	// A dry run's would-be denials count as allowed, and the others as denied.
	rising := func(traffic func(), selector string) {
		poll.Until(t, selector, func() bool {
			traffic()
			return value[bool](p, "parseFloat("+element(selector)+".innerText) > 0")
		})
	}
	rising(func() { other.use(other.trial, "eve", 1) }, "#allowed-rate")
	p.want(element("#denied-rate") + `.innerText === "0"`)
	rising(func() { other.use(other.login, "eve", 1) }, "#denied-rate")
}
