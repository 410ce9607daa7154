package api

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// about gives a body about the key t of the policy tokens.
func about(fields string) string { return `{"policy":"tokens","key":"t"` + fields + `}` }

func TestChargeGoesPastTheQuotaAndBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		d.send(d.http, "/v1/charge", about(`,"cost":1.2e4`)).want(200, `"used":12000,"remaining":0`)
		d.check(about("")).want(429, "limited")
		d.send(d.http, "/v1/charge", about(`,"cost":-3000`)).want(200, `"used":9000,`)
		d.send(d.http, "/v1/charge", about(`,"cost":-99999`)).want(200, `"used":0,`)
		d.send(d.http, "/v1/charge", `{"policy":"api","key":"acme","cost":5}`).want(200, `"tier":"gold"`).want(200, `"remaining":45`)
	})
}

func TestPauseHoldsWaitersAndDeniesOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, start := newDaemon(t, ""), time.Now()
		d.send(d.http, "/v1/pause", about(`,"duration":"1500ms"`)).want(200, `"paused_for_ms":1500,`)
		d.send(d.http, "/v1/pause", about(`,"duration":"1s"`)).want(200, `"paused_for_ms":1500,`)
		d.check(about("")).want(429, `"reason":"limited"`).wantHeader("Retry-After", "2")
		var line sync.WaitGroup
		for range 3 {
			line.Go(func() { d.check(about(`,"wait_ms":5000`)).want(200, "") })
		}
		line.Wait()
		if waited := time.Since(start); waited != 1500*time.Millisecond {
			t.Errorf("waited %v, want 1.5s", waited)
		}
	})
}

func TestUnpauseEndsOnlyThePause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		d.check(about(`,"cost":7`)).want(200, "")
		d.send(d.http, "/v1/pause", about(`,"duration":"forever"`)).want(200, "")
		d.send(d.admin, "/v1/lock", about(`,"duration":"1s"`)).want(200, `"paused_for":"forever"`)
		d.send(d.http, "/v1/unpause", about("")).want(200, `"locked_by_hand":true,"offences"`)
		time.Sleep(time.Second)
		d.check(about("")).want(200, `"remaining":9992`)
	})
}

func TestAKeysOwnLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		d.check(about(`,"cost":40`)).want(200, "")
		d.send(d.admin, "/v1/limits", about(`,"limits":["50/day"],"duration":"1h"`)).
			want(200, `"own_limits":true,"own_limits_for":"1h"`).want(200, `"quota":50,"used":40,`)
		d.check(about(`,"cost":11`)).want(429, `"quota":50`)
		time.Sleep(time.Hour)
		d.check(about(`,"cost":11`)).want(200, `"quota":10000`)

		d.send(d.admin, "/v1/limits", about(`,"limits":[]`)).want(200, `"own_limits_for":"forever"`)
		d.check(about(`,"cost":1e9`)).want(200, "")
		d.send(d.admin, "/v1/grant", about(`,"extra":1`)).want(400, `\"limit\": none applies`)

		// Slots of the key's own need a ticket as a policy's do.
		d.send(d.admin, "/v1/limits", about(`,"limits":["1 concurrent ttl 1m"]`)).want(200, "")
		ticket := d.check(about("")).ticket()
		d.check(about("")).want(429, "")
		d.release(ticket).want(200, "")
		d.check(about("")).ticket()

		d.send(d.admin, "/v1/limits/clear", about("")).want(200, `"quota":10000,`)
	})
}

func TestUsedAndGrant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		d.send(d.admin, "/v1/used", about(`,"used":10000`)).want(200, `"used":10000,"remaining":0`)
		d.send(d.admin, "/v1/grant", about(`,"extra":500`)).want(200, `"quota":10500,"used":10000,"remaining":500`)
		d.send(d.admin, "/v1/grant", about(`,"extra":500,"limit":"10k/day"`)).want(200, `"granted":1000`)
		d.check(about(`,"cost":1000`)).want(200, `"remaining":0`)
		d.send(d.admin, "/v1/used", about(`,"used":0`)).want(200, `"used":0,"remaining":11000`)

		d.send(d.admin, "/v1/limits", about(`,"limits":["5/s","90/h"]`)).want(200, "")
		d.send(d.admin, "/v1/used", about(`,"used":3`)).want(400, "there are several: 5/s, 90/h")
		d.send(d.admin, "/v1/used", about(`,"used":3,"limit":"90/h"`)).want(200, `"quota":90,"used":3,`)
		d.send(d.admin, "/v1/grant", `{"policy":"api","key":"k","tier":"gold","extra":1}`).want(200, `"quota":51,`)
	})
}

func TestBadChangesNameTheFieldAndChangeNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		before := d.send(d.http, "/v1/charge", about(`,"cost":7`)).want(200, `"used":7,`).Body.String()
		for _, c := range []struct{ path, fields, cause string }{
			{"charge", ``, `\"cost\" is required`},
			{"charge", `,"cost":0.5`, `\"cost\" must be`},
			{"charge", `,"cost":1,"tier":"tin"`, "unknown tier"},
			{"pause", ``, "duration"},
			{"pause", `,"duration":5`, `\"duration\" must be of type string`},
			{"pause", `,"duration":"0s"`, "duration"},
			{"limits", ``, `\"limits\" is required`},
			{"limits", `,"limits":"5/s"`, `\"limits\" must be of type array`},
			{"limits", `,"limits":["5/s","many"]`, "limits[1]"},
			{"limits", `,"limits":[null]`, "limits[0]"},
			{"limits", `,"limits":["1/s","1/2s","1/3s","1/4s","1/5s","1/6s","1/7s","1/8s","1/9s"]`, "limits"},
			{"limits", `,"limits":["5/s"],"duration":"soon"`, "duration"},
			{"limits", `,"limits":["5/s"],"duration":"0s"`, "duration"},
			{"limits/clear", `,"limits":[]`, `unknown field \"limits\"`},
			{"used", ``, `\"used\" is required`},
			{"used", `,"used":-1`, "used"},
			{"used", `,"used":1,"limit":"5/s"`, "limit"},
			{"grant", ``, `\"extra\" is required`},
			{"grant", `,"extra":-1`, "extra"},
			{"grant", `,"extra":1,"limit":"lots"`, "limit"},
		} {
			d.send(d.admin, "/v1/"+c.path, about(c.fields)).want(400, c.cause)
		}
		d.send(d.http, "/v1/charge", about(`,"cost":1`), `Idempotency-Key: "a`).want(400, "Idempotency-Key")
		d.send(d.admin, "/v1/grant", about(`,"extra":1`), "Idempotency-Scope: day").want(400, "Idempotency-Scope")
		d.send(d.http, "/v1/pause", `{"policy":"web","key":"t","duration":"1s"}`).want(404, "unknown policy")
		d.send(d.http, "/v1/charge", `{"policy":"web","key":"t","cost":1}`).want(404, "unknown policy")
		for _, path := range []string{"limits", "limits/clear", "used", "grant"} {
			d.send(d.http, "/v1/"+path, about("")).want(404, "the admin listener")
		}
		d.send(d.admin, "/v1/status?policy=tokens&key=t", "").want(200, before)
	})
}

func TestAFullStoreRefusesANewKey(t *testing.T) {
	d := daemonOn(t, limiter.NewLocal(limiter.LocalConfig{MaxKeys: 256}), Config{Node: &node.Node{}})
	for i := range 10_000 {
		target := fmt.Sprintf(`{"policy":"api","key":"k%d"`, i)
		if r := d.send(d.admin, "/v1/lock", target+`,"duration":"1h"}`); r.Code != http.StatusOK {
			r.want(507, `cluster.max_keys in a daemon","code":"full"`)
			d.check(target+"}").want(507, `"code":"full"`)
			d.send(d.http, byHeader, "", fmt.Sprint("X-Api-Key: k", i)).want(503, "the limiter is full")
			d.check(`{"policy":"api","key":"k0"}`).want(429, "locked")
			return
		}
	}
	t.Error("the store never filled")
}
