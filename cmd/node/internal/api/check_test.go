package api

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/limiter"
)

func TestCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		const alice = `{"policy":"api","key":"alice"}`
		d.check(`{"policy":"api","key":"alice","cost":0}`).want(200, `"remaining":2`)
		d.check(alice).wantHeader("X-RateLimit-Remaining", "1").
			want(200, `{"allowed":true,"reason":"ok","remaining":1,"quota":2,"retry_after_ms":0,"reset_after_ms":60000,"degraded":false}`)
		d.check("\ufeff"+alice+"\r\n").want(200, `"remaining":0`)
		time.Sleep(59200*time.Millisecond + 1)
		d.check(alice).wantHeader("Retry-After", "1").want(429, `"reason":"limited","remaining":0,"quota":2,"retry_after_ms":800,`)
		d.check(`{"policy":"api","key":"alice","tier":"gold"}`).want(200, `"remaining":47`)
		d.check(`{"policy":"api","key":"acme"}`).want(200, `"quota":50`)
		d.check(`{"policy":"api","key":"bob","cost":3}`).wantHeader("Retry-After", "").want(429, `"retry_after":"forever"`)
	})
}

func TestCheckWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, start := newDaemon(t, ""), time.Now()
		d.check(`{"policy":"paced","key":"k"}`).want(200, "")
		d.check(`{"policy":"paced","key":"k","wait_ms":500}`).want(429, `"retry_after_ms":1000`)
		d.check(`{"policy":"paced","key":"k","wait_ms":1500}`).want(200, "")
		if waited := time.Since(start); waited != time.Second {
			t.Errorf("waited %v, want 1s", waited)
		}

		// This one could make it when it joins the line, and is then overtaken.
		var line sync.WaitGroup
		line.Go(func() {
			d.check(`{"policy":"paced","key":"k","wait_ms":1500}`).want(429, `"allowed":false,"reason":"limited"`)
		})
		synctest.Wait()
		line.Go(func() { d.check(`{"policy":"paced","key":"k","wait_ms":9000,"class":"high"}`).want(200, "") })
		line.Wait()
	})
}

func TestBadChecks(t *testing.T) {
	d := newDaemon(t, "")
	const start = `{"policy":"api","key":"k"`
	for body, cause := range map[string]string{
		" ":                                   "must be a JSON object",
		"[]":                                  "must be a JSON object",
		"policy=api":                          "bad JSON",
		start:                                 "bad JSON",
		start + "}{}":                         "more follows",
		`{"key":"k"}`:                         `\"policy\" is required`,
		`{"policy":"api"}`:                    `\"key\" is required`,
		`{"policy":"api","key":7}`:            `\"key\" must be of type string`,
		`{"policy":"api","key":"` + "\xff\"}": "not UTF-8",
		start + `,"costs":2}`:                 `unknown field \"costs\"`,
		start + `,"cost":1.5}`:                `\"cost\" must be of type int64`,
		start + `,"cost":-1}`:                 "negative",
		start + `,"tier":"tin"}`:              `unknown tier \"tin\"; policy \"api\" has gold"`,
		start + `,"class":"vip"}`:             "unknown class",
		start + `,"wait_ms":60001}`:           "limit of 60000",
		start + `,"key_escaped":"other"}`:     "different keys",
		`{"policy":"api","key":"` + strings.Repeat("k", 1025) + `"}`: "limit of 1024",
	} {
		d.check(body).want(400, cause)
	}
	d.check(`{"policy":"web","key":"k"}`).want(404, `{"error":"unknown policy \"web\"; the config has api, jobs, paced, strict, tokens"}`)
	d.check(start+strings.Repeat(" ", rest.MaxBodyBytes)+"}").want(413, "limit of 16384 bytes")
	d.check("").want(405, "").wantHeader("Allow", "POST")
	d.send(d.http, "/v1/unlock", start+"}").want(404, "the admin listener")
	d.check(start+"}").want(200, `"remaining":1`)
}

func TestGate(t *testing.T) {
	d, g := newMember(t, Config{}), &Gate{}
	want := func(health, ready, other int) {
		t.Helper()
		d.send(g, "/healthz", "").want(health, "")
		d.send(g, "/readyz", "").want(ready, "")
		d.send(g, "/v1/members", "").want(other, "")
	}
	want(200, 503, 503)
	g.Open(d.admin)
	want(200, 200, 200)
	g.Leave()
	want(200, 503, 200)
}

func FuzzBodies(f *testing.F) {
	paths := []string{
		"/v1/check", "/v1/lock", "/v1/unlock", "/v1/reset", "/v1/settle", "/v1/release",
		"/v1/charge", "/v1/pause", "/v1/limits", "/v1/limits/clear", "/v1/used", "/v1/grant", "/v1/unpause",
	}
	f.Add(uint8(0), `{"policy":"paced","key":"k","cost":1,"tier":"","class":"high","wait_ms":2000}`)
	f.Add(uint8(1), `{"policy":"api","key_escaped":"esc:%FF","duration":"1d2h"}`)
	f.Add(uint8(2), `{"policy":"other","key":"\u001b"}`)
	f.Add(uint8(3), `{"policy":"strict","key":"k"}`)
	f.Add(uint8(0), `{"checks":[{"policy":"jobs","key":"k"},{"policy":"tokens","key":"k","cost":1e3}],"ticket":true}`)
	f.Add(uint8(4), `{"ticket":"AAAA","costs":[1]}`)
	f.Add(uint8(6), `{"policy":"api","key":"k","cost":-9223372036854775808}`)
	f.Add(uint8(7), `{"policy":"paced","key":"k","duration":"forever"}`)
	f.Add(uint8(8), `{"policy":"api","key":"k","limits":["5/month from 2026-01-31"],"duration":"7d"}`)
	f.Add(uint8(10), `{"policy":"paced","key":"k","used":9223372036854775807}`)
	f.Add(uint8(11), `{"policy":"api","key":"k","limit":"2/min","extra":9223372036854775807}`)
	n := startNode(f)
	f.Fuzz(func(t *testing.T, path uint8, body string) {
		synctest.Test(t, func(t *testing.T) {
			d := daemonOn(t, limiter.NewLocal(limiter.LocalConfig{}), Config{Node: n})
			for range 2 { // the second meets what the first left
				r := d.send(d.admin, paths[int(path)%len(paths)], body+" ")
				var failure rest.Failure
				err := json.Unmarshal(r.Body.Bytes(), &failure)
				answered := r.Code == http.StatusOK || r.Code == http.StatusTooManyRequests
				if err != nil || r.Code >= 500 || answered != (failure.Cause == "") {
					t.Fatalf("got %d %s", r.Code, r.Body)
				}
			}
		})
	})
}
