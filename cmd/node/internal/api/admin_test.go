package api

import (
	"encoding/json"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
)

func TestLockUnlockReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		const k = `{"policy":"strict","key":"k"}`
		d.check(k).want(200, "")
		d.check(k).want(429, "limited")
		d.send(d.admin, "/v1/status?policy=strict&key=k", "").want(200, `{"policy":"strict","key":"k","in_config":true,`+
			`"locked_for":"1h","locked_for_ms":3600000,"offences":1,"waiting":0,`+
			`"usage":[{"limit":"1/min","quota":1,"used":1,"remaining":0,"reset_after":"1m","reset_after_ms":60000}]}`)
		d.send(d.admin, "/v1/unlock", k).want(200, `"locked_for_ms":0,"offences":0,"waiting":0,"usage":[{"limit":"1/min","quota":1,"used":1`)
		d.send(d.admin, "/v1/reset", k).want(200, `"used":0`)
		d.send(d.admin, "/v1/lock", `{"policy":"strict","key":"k","duration":"Forever"}`).want(200, `"locked_for":"forever"`)
		time.Sleep(365 * 24 * time.Hour)
		d.send(d.admin, "/v1/locks?policy=strict", "").want(200, `"key":"k","locked_for":"forever"`)
		d.check(k).want(429, `"retry_after":"forever"`)

		d.send(d.admin, "/v1/lock", k).want(400, "duration")
		d.send(d.admin, "/v1/lock", `{"policy":"strict","key":"k","duration":"0s"}`).want(400, "must be positive")
		d.send(d.admin, "/v1/status?policy=api", "").want(400, "required")
		d.send(d.admin, "/v1/locks", "").want(400, "required")
	})
}

func TestLocksOfAnEmbeddedMembersPolicy(t *testing.T) {
	d := newMember(t, Config{})
	theirs, err := limiter.New(d.backend, limiter.Policy{Name: "theirs"})
	if err != nil {
		t.Fatal(err)
	}
	keys := []string{"plain", "\xff\x00", "\xfe\x00", "\x1b[2J", "<b>", "esc:plain", " "}
	for _, key := range keys {
		if err := theirs.Lock(t.Context(), key, time.Hour); err != nil {
			t.Fatal(err)
		}
	}
	list := func(limit int) (l body.Locks) {
		r := d.send(d.admin, fmt.Sprint("/v1/locks?policy=theirs&limit=", limit), "").want(200, `"in_config":false`)
		if err := json.Unmarshal(r.Body.Bytes(), &l); err != nil {
			t.Fatal(err)
		}
		return l
	}
	if l := list(3); len(l.Locks) != 3 || !l.Truncated {
		t.Errorf("a limit of 3 gave %+v", l)
	}
	d.send(d.admin, "/v1/locks?policy=theirs&limit=10001", "").want(400, "10000")
	all := list(len(keys))
	if len(all.Locks) != len(keys) || all.Truncated {
		t.Fatalf("got %+v, want all of %q", all, keys)
	}
	for _, lock := range all.Locks {
		target, _ := json.Marshal(body.Target{Policy: "theirs", Key: lock.Key})
		d.send(d.admin, "/v1/unlock", string(target)).want(200, `"usage":[]`)
	}
	if l := list(1); len(l.Locks) != 0 {
		t.Errorf("still locked: %+v", l)
	}
	d.send(d.admin, "/v1/check", `{"policy":"theirs","key":"k"}`).want(404, "unknown policy")
}

func TestATokenNeedsItsSchemeInAnyCase(t *testing.T) {
	const token = "0123456789abcdef"
	d := newMember(t, Config{Tokens: config.Tokens{Admin: token}})
	d.send(d.admin, "/v1/members", "", "Authorization: Basic "+token).want(401, "token").wantHeader("WWW-Authenticate", `Bearer realm="ringfence"`)
	d.send(d.admin, "/v1/members", "", "Authorization: bearer "+token).want(200, `"self":true`)
}
