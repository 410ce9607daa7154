//go:build unix

package integration_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/ring"
	"github.com/ringfence/ringfence/test/internal/harness"
)

// twoReleases gives each release the same policies, as far as it can read them.
func twoReleases(t *testing.T) (old, current harness.Host) {
	old = released(t)
	old.Policies = []string{"plain: {limits: [100/1000h]}", "durable: {limits: [100/year]}", "anchored: {limits: [100/year]}"}
	current.Policies = []string{old.Policies[0], "durable: {limits: [100/year], durable: true}", "anchored: {limits: [100/year from 2020-03-31]}"}
	return old, current
}

// An apiCall is a POST about one key, or a GET if its route has a query.
type apiCall struct {
	route, policy string
	fields        string // more of the JSON body
	id            string
}

type apiAnswer struct {
	status              int
	Error, Code, Ticket string
	Remaining           int64
	Usage               [1]struct{ Quota, Used int64 }
}

func (c *daemons) call(through *harness.Daemon, call apiCall, key string) apiAnswer {
	c.t.Helper()
	body := fmt.Sprintf(`{"policy": %q, "key": %q%s}`, call.policy, key, call.fields)
	if strings.Contains(call.route, "?") {
		body = ""
	}
	return c.send(through, call.route, body, call.id)
}

func (c *daemons) send(through *harness.Daemon, route, body, id string) (a apiAnswer) {
	c.t.Helper()
	method, addr := http.MethodPost, through.AdminAddr()
	if body == "" {
		method = http.MethodGet
	}
	if route == "/v1/check" {
		addr = through.HTTPAddr()
	}
	req, err := http.NewRequestWithContext(c.t.Context(), method, "http://"+addr+route, strings.NewReader(body))
	check(c.t, err)
	if req.Close = true; id != "" {
		req.Header.Set("Idempotency-Key", id)
	}
	resp, err := (&http.Client{Timeout: poll.Patience}).Do(req)
	check(c.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	check(c.t, err)
	check(c.t, json.Unmarshal(text, &a))
	a.status = resp.StatusCode
	return a
}

func (c *daemons) expectCall(through *harness.Daemon, call apiCall, key string, want int) apiAnswer {
	c.t.Helper()
	a := c.call(through, call, key)
	if a.status != want {
		c.t.Errorf("%+v of %s: got %+v, want %d", call, key, a, want)
	}
	return a
}

func (c *daemons) usage(through *harness.Daemon, policy, key string) string {
	c.t.Helper()
	u := c.expectCall(through, apiCall{route: "/v1/status?policy=" + policy + "&key=" + key}, key, http.StatusOK).Usage[0]
	return fmt.Sprint(u.Used, " of ", u.Quota)
}

// keyFinder gives a function that finds a new key for a member to hold.
func (c *daemons) keyFinder() func(holder *harness.Daemon, policy string) string {
	var members ring.Ring
	census, tried := c.settle(), 0
	for _, s := range census {
		members = append(members, ring.NewMember(s.Name))
	}
	return func(holder *harness.Daemon, policy string) string {
		for name := census[slices.Index(c.Members(), holder)].Name; ; {
			tried++
			if key := fmt.Sprint("key-", tried); members.Owner(ring.PartitionOf(policy, key)).Name() == name {
				return key
			}
		}
	}
}

func (c *daemons) replace(leaver *harness.Daemon, next harness.Host) {
	c.grow(next)
	c.Remove(leaver)
	check(c.t, leaver.Terminate(c.t.Context()))
	c.settle()
}

var plainCheck = apiCall{route: "/v1/check", policy: "plain"}

func TestCallsThatAnOldHolderCannotMake(t *testing.T) {
	t.Parallel()
	old, current := twoReleases(t)
	c := newMixedDaemons(t, old, current)
	older, newer, keyOf := c.Members()[0], c.Members()[1], c.keyFinder()
	expectRefusal := func(what any, a apiAnswer) {
		t.Helper()
		if a.status != http.StatusNotImplemented || a.Code != "upgrade" || !strings.Contains(a.Error, "finish the upgrade") {
			t.Errorf("%+v: got %+v, want to be told to finish the upgrade", what, a)
		}
	}

	refused := map[apiCall]string{}
	for _, call := range []apiCall{
		{route: "/v1/charge", policy: "plain", fields: `, "cost": 5`},
		{route: "/v1/pause", policy: "plain", fields: `, "duration": "1h"`},
		{route: "/v1/limits", policy: "plain", fields: `, "limits": ["5/h"]`},
		{route: "/v1/limits/clear", policy: "plain"},
		{route: "/v1/used", policy: "plain", fields: `, "used": 5`},
		{route: "/v1/grant", policy: "plain", fields: `, "extra": 5`},
		{route: "/v1/check", policy: "plain", id: "once"},
		{route: "/v1/check", policy: "durable"},
		{route: "/v1/check", policy: "anchored"},
	} {
		c.expectCall(newer, call, keyOf(newer, call.policy), http.StatusOK)
		refused[call] = keyOf(older, call.policy)
		expectRefusal(call, c.call(newer, call, refused[call]))
		expect(t, fmt.Sprintf("the usage after %+v", call), c.usage(older, call.policy, refused[call]), "0 of 100")
	}
	for _, listing := range []apiCall{{route: "/v1/keys?policy=plain"}, {route: "/v1/keys?policy=plain&top=3"}} {
		refused[listing] = ""
		expectRefusal(listing, c.call(newer, listing, ""))
	}
	estimated := keyOf(older, "plain")
	ticket := c.expectCall(newer, apiCall{route: "/v1/check", policy: "plain", fields: `, "cost": 40, "ticket": true`}, estimated, http.StatusOK).Ticket
	settlement := fmt.Sprintf(`{"ticket": %q, "costs": [15]}`, ticket)
	expectRefusal("a settlement", c.send(newer, "/v1/settle", settlement, ""))

	// An old member that only forwards obeys what the holder knows, even of limits that it cannot read.
	own, paused := keyOf(newer, "plain"), keyOf(newer, "plain")
	c.expectCall(newer, apiCall{route: "/v1/limits", policy: "plain", fields: `, "limits": ["9/1000h", "1/year from 2020-03-31"]`}, own, http.StatusOK)
	c.expectCall(newer, apiCall{route: "/v1/pause", policy: "plain", fields: `, "duration": "1h"`}, paused, http.StatusOK)
	c.expectCall(older, plainCheck, own, http.StatusOK)
	c.expectCall(older, plainCheck, own, http.StatusTooManyRequests)
	c.expectCall(older, plainCheck, paused, http.StatusTooManyRequests)
	expect(t, "the usage of a key with limits of its own", c.usage(older, "plain", own), "1 of 100")

	c.replace(older, current)
	for call, key := range refused {
		c.expectCall(newer, call, key, http.StatusOK)
	}
	expect(t, "the status of the settlement", c.send(newer, "/v1/settle", settlement, "").status, http.StatusOK)
	expect(t, "the settled usage", c.usage(newer, "plain", estimated), "15 of 100")
}

// Each case is a row of the table in docs/deploying.md.
func TestWhatARollbackKeeps(t *testing.T) {
	t.Parallel()
	old, current := twoReleases(t)
	c := newMixedDaemons(t, current)
	cases := map[string]struct {
		change apiCall // made after a check that costs 7
		want   string
	}{
		"charged":  {apiCall{route: "/v1/charge", policy: "plain", fields: `, "cost": 5`}, "12 of 100"},
		"set":      {apiCall{route: "/v1/used", policy: "plain", fields: `, "used": 5`}, "5 of 100"},
		"reset":    {apiCall{route: "/v1/reset", policy: "plain"}, "0 of 100"},
		"durable":  {apiCall{route: "/v1/check", policy: "durable"}, "8 of 100"},
		"anchored": {apiCall{route: "/v1/check", policy: "anchored"}, "0 of 100"},
		"own":      {apiCall{route: "/v1/limits", policy: "plain", fields: `, "limits": ["7/1000h"]`}, "7 of 100"},
		"granted":  {apiCall{route: "/v1/grant", policy: "plain", fields: `, "extra": 5`}, "7 of 100"},
		"paused":   {apiCall{route: "/v1/pause", policy: "plain", fields: `, "duration": "1h"`}, "7 of 100"},
		"once":     {apiCall{route: "/v1/check", policy: "plain", id: "once"}, "8 of 100"},
	}
	for key, tc := range cases {
		c.expectCall(c.Any(), apiCall{route: "/v1/check", policy: tc.change.policy, fields: `, "cost": 7`}, key, http.StatusOK)
		c.expectCall(c.Any(), tc.change, key, http.StatusOK)
	}

	c.replace(c.Any(), old)
	for key, tc := range cases {
		expect(t, "after the rollback, the usage of "+key, c.usage(c.Any(), tc.change.policy, key), tc.want)
	}

	// What was dropped does not come back, and what was kept carries on.
	c.replace(c.Any(), current)
	for key, tc := range cases {
		expect(t, "after a second upgrade, the usage of "+key, c.usage(c.Any(), tc.change.policy, key), tc.want)
	}
	c.expectCall(c.Any(), plainCheck, "paused", http.StatusOK)
	expect(t, "what an old id leaves", c.expectCall(c.Any(), cases["once"].change, "once", http.StatusOK).Remaining, 91)
	expect(t, "what the durable key has left", c.expectCall(c.Any(), cases["durable"].change, "durable", http.StatusOK).Remaining, 91)
}
