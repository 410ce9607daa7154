package admin_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node/admin"
)

func limiterOf(t *testing.T, c admin.Config, policy, text string) *limiter.Limiter {
	limit, err := limiter.ParseLimit(text)
	if err != nil {
		t.Fatal(err)
	}
	l, err := limiter.New(c.Node, limiter.Policy{Name: policy, Limits: []limiter.Limit{limit}})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func spend(t *testing.T, l *limiter.Limiter, key string, cost int64) {
	t.Helper()
	if d, err := l.AllowN(t.Context(), key, cost); err != nil || !d.Allowed {
		t.Fatalf("got %+v, %v", d, err)
	}
}

func TestThePageSaysUntilWhenAKeyIsRefused(t *testing.T) {
	c := service(t, "")
	bucket := limiterOf(t, c, "bucket", "1/h burst 3")
	c.Limiters = append(c.Limiters, bucket, limiterOf(t, c, "closed", "0/h"))
	spend(t, c.Limiters[0], "ann", 2)
	spend(t, bucket, "ann", 3)
	ann := listen(t, admin.Handler(c)) + "/v1/page/key?key=ann&policy="
	expect(t, ann+"api", "", "", 200, `"at_most":false`)
	expect(t, ann+"api&tier=50/h", "", "", 200, `"refusal":null`)
	expect(t, ann+"api&tier=gold", "", "", 200, `"failure":"unknown tier`)
	expect(t, ann+"bucket", "", "", 200, `"at_most":true`)
	expect(t, ann+"closed", "", "", 200, `"refusal":{"for_ms":9223372036854,`)
	if decided := c.Node.Stats().Decisions; len(decided) != 2 || decided[0].Count+decided[1].Count != 2 {
		t.Errorf("looking counted as deciding: %+v", decided)
	}
}

func TestThePageRanksByALimitThatOnlyATierHas(t *testing.T) {
	c := service(t, "")
	monthly := limiterOf(t, c, "api", "1000/month")
	c.Limiters = append(c.Limiters, monthly)
	spend(t, monthly, "ann", 7)
	spend(t, monthly, "bob", 900)
	page := listen(t, admin.Handler(c)) + "/v1/page/"
	expect(t, page+"cluster", "", "", 200, `"rankings":["2/h","1000/month"]`)
	expect(t, page+"top?policy=api&limit=1000/month", "", "", 200, `[{"key":"bob","used":900},{"key":"ann","used":7}]`)
}

func TestThePageRefusesBadQuestions(t *testing.T) {
	page := listen(t, admin.Handler(service(t, "secret"))) + "/v1/page/"
	for question, cause := range map[string]string{
		"key": "key", "key?key=esc:%25z": "esc:", "locks": "policy", "locks?policy=api&count=0": "count",
		"locks?policy=api&offset=x": "offset", "top?policy=api&limit=9/s": "has no limit",
	} {
		expect(t, page+question, "secret", "", 400, cause)
		expect(t, page+question, "", "", 401, "token")
	}
}

func TestAPanicOfTheHostsEndsOnlyTheRequest(t *testing.T) {
	c := service(t, "")
	c.Policies = func() []admin.Policy {
		return []admin.Policy{{Limiter: c.Limiters[0], TierOf: func(string) string { panic("no such customer") }}}
	}
	server := httptest.NewUnstartedServer(admin.Handler(c))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Start()
	defer server.Close()
	if resp, err := http.Get(server.URL + "/v1/page/key?key=ann"); err == nil {
		resp.Body.Close()
		t.Errorf("got status %d", resp.StatusCode)
	}
	expect(t, server.URL+"/v1/page/cluster", "", "", 200, `"state":"up"`)
}
