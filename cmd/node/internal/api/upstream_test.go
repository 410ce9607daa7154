package api

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/internal/rest/body"
)

func TestEveryKindOfCheckNamesItsTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		d.check(about(`,"cost":10,"tenant":"allowed","weight":2`)).want(200, "")
		d.check(about(`,"cost":20,"tenant":"waited","wait_ms":1000`)).want(200, "")
		d.settle(d.check(`{"ticket":true,"checks":[`+about(`,"tenant":"a b","weight":3`)+`]}`).ticket(), "[70]").want(200, "")
		s := decoded[body.Status](d.send(d.admin, "/v1/status?policy=tokens&key=t", "").want(200, `"sharing"`)).Sharing
		if s == nil {
			return
		}
		var got string
		for _, each := range s.Tenants {
			got += fmt.Sprintf("%s %d %.1f; ", each.Text, each.Weight, each.Share)
		}
		if want := "a b 3 0.7; waited 1 0.2; allowed 2 0.1; "; got != want || s.Count != 3 {
			t.Errorf("got %d tenants: %s\nwant %s", s.Count, got, want)
		}
	})
}

func TestABadTenantIsNamedAndChargesNothing(t *testing.T) {
	d := newDaemon(t, "")
	for fields, cause := range map[string]string{
		`"tenant":""`: "tenant", `"tenant":7`: "tenant", `"tenant":"` + strings.Repeat("t", 300) + `"`: "tenant",
		`"weight":2`: `\"weight\" needs a \"tenant\"`, `"tenant":"a","weight":0`: "weight", `"tenant":"a","weight":-1`: "weight",
		`"tenant":"a","weight":1.5`: "weight", `"tenant":"a","weight":4294967297`: "weight",
	} {
		d.check(about(","+fields)).want(400, cause)
		d.check(about(`,"wait_ms":10,`+fields)).want(400, cause)
		d.check(`{"checks":[`+about("")+","+about(","+fields)+`]}`).want(400, cause)
	}
	d.check(`{"tenant":"a","checks":[`+about("")+`]}`).want(400, "takes the place of")
	d.wantUsed("tokens", "t", 0)
}

func TestSlotsLastWhileTheirTicketIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		const job = `{"policy":"jobs","key":"k"}`
		renew := func(ticket string) response { return d.send(d.http, "/v1/renew", fmt.Sprintf(`{"ticket":%q}`, ticket)) }
		ticket := d.check(`{"checks":[`+about("")+","+job+`]}`).want(200, `"ttl_ms":30000`).ticket()
		for range 60 {
			time.Sleep(20 * time.Second)
			renew(ticket).want(200, "{}")
		}
		d.check(job).want(429, "limited")
		d.release(ticket).want(200, "")
		renew(ticket).want(410, `"code":"expired"`)

		ticket = d.check(job).want(200, `"ttl_ms":30000`).ticket()
		time.Sleep(31 * time.Second)
		renew(ticket).want(410, `"code":"expired"`)
		renew("").want(400, "ticket")
		renew(ticket[1:]).want(400, "ticket")
	})
}

func TestAPerCallLimitCountsOneWhateverTheCost(t *testing.T) {
	d := newMember(t, Config{})
	d.send(d.admin, "/v1/limits", about(`,"limits":["2/h per call","1000/h"]`)).want(200, "")
	d.check(about(`,"cost":400`)).want(200, "")
	d.send(d.admin, "/v1/status?policy=tokens&key=t", "").want(200, `"2/h per call","quota":2,"used":1,`).want(200, `"used":400,`)
	d.send(d.admin, "/v1/used", about(`,"limit":"2/h per call","used":2`)).want(200, "")
	d.check(about("")).want(429, `"quota":2,`)
}
