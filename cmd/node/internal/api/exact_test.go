package api

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestAChargeAndAGrantCountOnceForAnID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		for _, id := range []string{`order:17`, `order:17`, `"order:17"`} {
			d.send(d.http, "/v1/charge", about(`,"cost":40`), "Idempotency-Key: "+id).want(200, `"used":40,`)
		}
		for _, id := range []string{`top-up:3`, `"top-up:3"`} {
			d.send(d.admin, "/v1/grant", about(`,"extra":500`), "Idempotency-Key: "+id).want(200, `"granted":500}`)
		}
		for range 2 {
			d.send(d.http, "/v1/charge", about(`,"cost":-10`), "Idempotency-Key: refund:1").want(200, `"used":30,`)
		}
	})
}

func TestAnIDWithAnotherCostIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		for path, field := range map[string]string{"/v1/check": "cost", "/v1/charge": "cost", "/v1/grant": "extra"} {
			d.send(d.admin, path, about(`,"`+field+`":1`), "Idempotency-Key: "+path).want(200, "")
			d.send(d.admin, path, about(`,"`+field+`":5000`), "Idempotency-Key: "+path).want(422, `"code":"id_reused"`)
		}
		d.send(d.admin, "/v1/status?policy=tokens&key=t", "").want(200, `"quota":10001,"used":2,`)
	})
}

func TestAnIDForOneCallIsSoonForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		for _, c := range []struct {
			after time.Duration
			used  int
		}{{0, 11}, {25 * time.Second, 11}, {5 * time.Minute, 12}} {
			time.Sleep(c.after)
			d.send(d.http, "/v1/check", about(`,"cost":1`), "Idempotency-Key: a", "Idempotency-Scope: call").want(200, "")
			d.send(d.http, "/v1/check", about(`,"cost":10`), "Idempotency-Key: b").want(200, "")
			d.wantUsed("tokens", "t", c.used)
		}
	})
}

func TestALateRepeatOfASettleIsRightOrGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		ticket := d.check(about(`,"cost":1000,"ticket":true`)).ticket()
		d.settle(ticket, "[3000]").want(200, "")
		time.Sleep(15 * time.Minute)
		if r := d.settle(ticket, "[3000]"); r.Code != http.StatusOK {
			r.want(410, `"code":"expired"`)
		}
		d.wantUsed("tokens", "t", 3000)
	})
}
