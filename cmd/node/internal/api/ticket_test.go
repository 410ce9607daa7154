package api

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/internal/rest/body"
)

func decoded[T any](r response) (answer T) {
	r.Helper()
	if err := json.Unmarshal(r.Body.Bytes(), &answer); err != nil {
		r.Fatalf("%v in %s", err, r.Body)
	}
	return answer
}

func (r response) ticket() string {
	r.Helper()
	return decoded[body.CheckAnswer](r.want(200, `"ticket":"`)).Ticket
}

func (d daemon) wantUsed(policy, key string, used int) {
	d.Helper()
	d.send(d.admin, "/v1/status?policy="+policy+"&key="+key, "").want(200, fmt.Sprintf(`"used":%d,`, used))
}

func (d daemon) settle(ticket, costs string) response {
	return d.send(d.http, "/v1/settle", fmt.Sprintf(`{"ticket":%q,"costs":%s}`, ticket, costs))
}

func (d daemon) release(ticket string) response {
	return d.send(d.http, "/v1/release", fmt.Sprintf(`{"ticket":%q}`, ticket))
}

func TestSeveralChecksAreChargedTogetherOrNotAtAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		const both = `{"checks":[{"policy":"tokens","key":"t","cost":100},{"policy":"api","key":"k","cost":2}]}`
		a := decoded[body.CheckAnswer](d.check(both).want(200, "").wantHeader("X-RateLimit-Remaining", "0"))
		if len(a.Checks) != 2 || a.Checks[0].Policy != "tokens" || a.Checks[0].Remaining != 9900 || a.Checks[1].Quota != 2 || a.Ticket != "" {
			t.Errorf("got %+v", a)
		}
		d.check(both).want(429, `{"policy":"api","allowed":false,"reason":"limited"`).wantHeader("Retry-After", "60")
		d.wantUsed("tokens", "t", 100)
		d.check(`{"checks":[{"policy":"api","key":"k","tier":"gold"}]}`).want(200, `"checks":[{"policy":"api","allowed":true,"reason":"ok","remaining":47,`)
	})
}

func TestBadListsOfChecksChargeNothing(t *testing.T) {
	d := newDaemon(t, "")
	const good = `{"policy":"tokens","key":"t"}`
	for text, cause := range map[string]string{
		`[]`:                              `\"checks\" is empty`,
		`{}`:                              `\"checks\" must be of type array`,
		`[7]`:                             `\"checks\" must be of type object`,
		`[` + good + `],"key":"k"`:        "takes the place of",
		`[` + good + `],"cost":0`:         "takes the place of",
		`[` + good + `],"wait_ms":5`:      "for one key",
		`[` + good + `,null]`:             `checks[1]: \"policy\" is required`,
		`[` + good + `,{"policy":"api"}]`: `checks[1]: \"key\" is required`,
		`[` + strings.Repeat(good+",", 16) + good + `]`:       "checks: 17 is over the limit of 16",
		`[` + good + `,{"policy":"api","key":"k","cost":-1}]`: "cost",
	} {
		d.check(`{"checks":`+text+`}`).want(400, cause)
	}
	d.check(`{"checks":[`+good+`,{"policy":"web","key":"k"}]}`).want(404, `checks[1]: unknown policy`)
	d.send(d.http, "/v1/check", good, "Idempotency-Key: "+strings.Repeat("x", 1001)).want(400, "Idempotency-Key is over the limit")
	d.wantUsed("tokens", "t", 0)
}

func TestAnIdempotencyKeyChargesOnce(t *testing.T) {
	for name, c := range map[string]struct {
		body string
		used int
	}{
		"one":                   {`{"policy":"tokens","key":"t","cost":7}`, 7},
		"waiting":               {`{"policy":"tokens","key":"t","cost":7,"wait_ms":100}`, 7},
		"several":               {`{"checks":[{"policy":"tokens","key":"t","cost":7},{"policy":"api","key":"k"}]}`, 7},
		"one key, listed twice": {`{"checks":[{"policy":"tokens","key":"t","cost":7},{"policy":"tokens","key":"t","cost":3}]}`, 10},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := newDaemon(t, "")
				for _, id := range []string{`order:17`, `order:17`, `"order:17"`} {
					d.send(d.http, "/v1/check", c.body, "Idempotency-Key: "+id).want(200, "")
				}
				d.wantUsed("tokens", "t", c.used)
				d.send(d.http, "/v1/check", c.body, "Idempotency-Key: b").want(200, "")
				d.wantUsed("tokens", "t", 2*c.used)
			})
		})
	}
}

func TestSettle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		const estimate = `{"policy":"tokens","key":"t","cost":4000,"ticket":true}`
		first := d.send(d.http, "/v1/check", estimate, "Idempotency-Key: a").ticket()
		retried := d.send(d.http, "/v1/check", estimate, "Idempotency-Key: a").ticket()
		for _, ticket := range []string{first, first, retried} {
			d.settle(ticket, "[1.5e3]").want(200, "{}")
			d.wantUsed("tokens", "t", 1500)
		}
		for costs, cause := range map[string]string{
			"null": "costs: 0 given for 1", "[1,2]": "costs: 2 given for 1", "[-1]": "cost",
			"[null]": `\"costs\" must be`, "[0.5]": "scale the unit", "5": `\"costs\" must be of type array`,
		} {
			d.settle(first, costs).want(400, cause)
		}
		d.settle("", "[1]").want(400, `\"ticket\" is required`)
		d.settle(first[1:], "[1]").want(400, "ticket: it was altered")
		d.wantUsed("tokens", "t", 1500)

		d.settle(first, "[12000]").want(200, "")
		d.wantUsed("tokens", "t", 12000)
		if a := decoded[body.CheckAnswer](d.check(estimate).want(429, "")); a.Ticket != "" {
			t.Errorf("a denial has the ticket %s", a.Ticket)
		}
	})
}

func TestTheLargestRequestsTicketCanBeSettled(t *testing.T) {
	d := newDaemon(t, "")
	check := `{"policy":"tokens","key":"` + strings.Repeat("k", 990) + `"}`
	ticket := d.check(`{"ticket":true,"checks":[` + strings.Repeat(check+",", 15) + check + `]}`).ticket()
	d.settle(ticket, "["+strings.Repeat("2,", 15)+"2]").want(200, "")
	d.wantUsed("tokens", strings.Repeat("k", 990), 32)
}

func TestSlotsComeWithATicket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		const job = `{"checks":[{"policy":"tokens","key":"t","cost":100},{"policy":"jobs","key":"k"}]}`
		first := d.check(job).ticket()
		d.check(job).want(429, "")
		d.settle(first, "[40,1]").want(200, "")
		d.check(job).want(429, "")
		d.release(first).want(200, "{}")
		d.check(job).ticket()
		d.release(first).want(200, "") // The slot is now another's.
		d.check(job).want(429, "")
		d.wantUsed("tokens", "t", 140)
		time.Sleep(time.Minute)
		d.check(`{"policy":"jobs","key":"k"}`).ticket()
		d.release("x").want(400, "ticket")
	})
}

func TestWholeNumbersInAnySpelling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		for cost, used := range map[string]int{"1500.0": 1500, "1e3": 1000, "1.5E+3": 1500, "20e-1": 2, "0.0": 0, "null": 1} {
			key := fmt.Sprintf("%x", cost)
			d.check(`{"policy":"tokens","key":"`+key+`","cost":`+cost+`}`).want(200, "")
			d.wantUsed("tokens", key, used)
		}
		for cost, cause := range map[string]string{
			"0.5": "scale the unit", "1e-3": "scale the unit", "1.0000000000000000001": "scale the unit",
			"1e19": `\"cost\" must be`, "9223372036854775808": `\"cost\" must be`, "1e999999999999": `\"cost\" must be`, `"5"`: `\"cost\" must be`,
		} {
			d.check(`{"policy":"tokens","key":"t","cost":`+cost+`}`).want(400, cause)
		}
		d.wantUsed("tokens", "t", 0)
	})
}

func TestNoDecisionMayBeCached(t *testing.T) {
	d := newDaemon(t, "")
	for _, status := range []int{200, 200, 429} {
		d.check(`{"policy":"api","key":"a"}`).want(status, "").wantHeader("Cache-Control", "no-store")
		d.send(d.http, byHeader, "", "X-Api-Key: b").want(status, "").wantHeader("Cache-Control", "no-store")
	}
	d.send(d.http, byHeader+"&deny=403", "", "X-Api-Key: b").want(403, "").wantHeader("Cache-Control", "no-store")
	d.send(d.http, "/v1/auth/web", "").want(404, "").wantHeader("Cache-Control", "no-store")
}
