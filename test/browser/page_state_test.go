//go:build unix

package browser_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/test/internal/rig"
)

func timedOverPermanent(t *testing.T, b browser) {
	s, p := operate(t, b)
	rig.Check(t, s.api.SetLimits(t.Context(), "ann", []limiter.Limit{limiter.FixedWindow(50, time.Hour)}, limiter.Forever))
	p.paste("#key", "ann")
	raise := func(length string) {
		p.shows(under("api"), "0 of 50 used")
		p.act("api", "limits")
		p.paste("[name=limits]", "70/h")
		p.paste("[name=duration]", length)
		p.confirm("ann")
	}
	raise("1 second")
	poll.Until(t, "the limits for ever return", func() bool {
		st := s.status("ann")
		return st.OwnLimitsFor == limiter.Forever && st.Usage[0].Quota == 50
	})
	raise("1 day")
	p.shows(under("api"), "Any that were set for ever then return")
	p.act("api", "clear")
	p.confirm("ann")
	if st := s.status("ann"); st.OwnLimits {
		t.Errorf("clearing left %+v", st)
	}
}

func onlyCounted(t *testing.T, b browser) {
	d := serveStored(t, t.TempDir(), "policies: {billed: {limits: [10/month], durable: true}}")
	d.Run("limits", "billed", "ann", "50/h")
	d.Run("charge", "billed", "ann", "20")
	p := b.openProxied(t, d.Admin+"/").signIn(adminToken)
	p.paste("#key", "ann")
	p.shows(under("billed"), "20 used. It is only counted")
	p.want(showing(verdict("billed"), "Passes"))
	p.act("billed", "limits")
	p.until(element("[name=limits]") + `?.value === "50/h"`)
	p.confirm("ann")
	p.act("billed", "grant")
	p.until(element("[name=limit]") + `?.length === 1`)
}

const storedLocks = 60

// storedCluster starts three daemons, each with a directory, and locks keys on all of them.
func storedCluster(t *testing.T) (daemons []rig.Daemon, dirs []string) {
	var join []string
	for range 3 {
		dir := t.TempDir()
		d := serveStored(t, dir, pageConfig, join...)
		daemons, dirs, join = append(daemons, d), append(dirs, dir), append(join, d.Gossip)
	}
	poll.Until(t, "the cluster is settled", func() bool {
		answer := rig.Call(t, daemons[0].Admin+"/v1/cluster", "", "Authorization: Bearer "+adminToken).Body
		return strings.Count(answer, `"state":"up"`) == 3 && strings.Contains(answer, `"backed_up":1,`)
	})
	for i := range storedLocks {
		lock := fmt.Sprintf(`{"policy":"api","key":%q,"duration":"1h"}`, customer(i))
		rig.WantText(t, rig.Call(t, daemons[0].Admin+"/v1/lock", lock, "Authorization: Bearer "+adminToken).Body, "locked_for")
	}
	return daemons, dirs
}

// crash freezes every daemon before it kills any, so that none takes over from another.
func crash(daemons ...rig.Daemon) {
	for _, d := range daemons {
		d.Signal(syscall.SIGSTOP)
	}
	for _, d := range daemons {
		d.Signal(syscall.SIGKILL)
		_ = d.Wait()
	}
}

func (p tab) seeStateReturn(to rig.Daemon, dirs []string) {
	p.t.Helper()
	for _, dir := range dirs {
		serveStored(p.t, dir, pageConfig, to.Gossip)
	}
	p.until("!" + showing("#findings", " lost at "))
	p.shows("#locks-total", fmt.Sprint(storedLocks, " in all"))
}

func lossOnEveryPage(t *testing.T, b browser) {
	daemons, dirs := storedCluster(t)
	crash(daemons[1:]...)
	survivor, newcomer := daemons[0], serveStored(t, t.TempDir(), pageConfig, daemons[0].Gossip)
	// No page is open, and so none can have seen the loss happen.
	poll.Until(t, "partitions are lost", func() bool {
		rig.Call(t, survivor.Admin+"/v1/locks?policy=api", "", "Authorization: Bearer "+adminToken)
		return strings.Contains(rig.Call(t, survivor.Admin+"/v1/away", "", "Authorization: Bearer "+adminToken).Body, "lost_at")
	})
	var p tab
	for _, d := range []rig.Daemon{newcomer, survivor} {
		p = b.openProxied(t, d.Admin+"/").signIn(adminToken)
		p.until(`[...document.querySelectorAll("#findings .fault")].some((f) => /partitions lost at .*\d\d:\d\d/.test(f.innerText))`)
		p.want("!" + showing("#state", "Healthy"))
	}
	p.snapshot("lost")
	var lost int
	poll.Until(t, "a key says that it has lost its state", func() bool {
		lost++
		return strings.Contains(rig.Call(t, survivor.Admin+"/v1/status?policy=api&key="+customer(lost), "", "Authorization: Bearer "+adminToken).Body, `"degraded":true`)
	})
	p.paste("#key", customer(lost))
	p.shows(under("api"), "Its state has just been lost")
	p.shows("#locks-note", "Not every key could be listed")
	p.click("#locks-note [data-id=give-up]")
	p.click("#confirm")
	p.shows("#locks-total", "in all")
	p.seeStateReturn(survivor, dirs[1:])
}

func stateAway(t *testing.T, b browser) {
	daemons, dirs := storedCluster(t)
	crash(daemons...)
	d := serveStored(t, dirs[0], pageConfig)
	p := b.openProxied(t, d.Admin+"/").signIn(adminToken)
	p.shows("#findings", "partitions away")
	p.shows("#locks-note", "Not every key could be listed")
	p.want("!" + showing("#locks-total", "in all"))
	p.snapshot("away")

	p.click("#findings [data-id=give-up]")
	p.shows("dialog", "start from zero")
	p.click("#confirm")
	p.shows("#findings", " lost at ")
	p.until("!" + showing("#findings", "partitions away"))
	p.seeStateReturn(d, dirs[1:])
}
