package admin_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/admin"
)

// service is the config of an embedder that has one policy, with two tiers. With no token it trusts loopback.
func service(t *testing.T, token string) admin.Config {
	n, err := node.Start(t.Context(), node.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.Close() })
	c := admin.Config{Node: n, Token: token, TrustLoopback: true}
	for _, quota := range []int64{2, 50} {
		l, err := limiter.New(n, limiter.Policy{Name: "api", Limits: []limiter.Limit{limiter.FixedWindow(quota, time.Hour)}})
		if err != nil {
			t.Fatal(err)
		}
		c.Limiters = append(c.Limiters, l)
	}
	return c
}

// expect makes a request, which is a POST if it has a body.
func expect(t *testing.T, url, token, body string, status int, inAnswer string) {
	t.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	r.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status || !strings.Contains(string(answer), inAnswer) {
		t.Errorf("%s gave %d %.300s, %v\nwant %d with %s", url, resp.StatusCode, answer, err, status, inAnswer)
	}
}

func listen(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

const lockEve = `{"policy":"api","key":"eve","duration":"1h"}`

func TestAnyPrefix(t *testing.T) {
	h, mux := admin.Handler(service(t, "secret")), http.NewServeMux()
	mux.Handle("/whole/", h)
	mux.Handle("/v1/static/ops/", h)
	mux.Handle("/stripped/", http.StripPrefix("/stripped", h))
	mux.Handle("/with-slash/", http.StripPrefix("/with-slash/", h))
	mux.Handle("/bare/", http.StripPrefix("/bare", h))
	mux.Handle("/bare", http.StripPrefix("/bare", h))
	base := listen(t, mux)
	for _, prefix := range []string{"/whole", "/v1/static/ops", "/stripped", "/with-slash", "/bare"} {
		expect(t, base+prefix, "", "", 200, "<title>Ringfence")
		expect(t, base+prefix+"/static/page.css", "", "", 200, "color")
		expect(t, base+prefix+"/v1/members", "", "", 401, "token")
		expect(t, base+prefix+"/v1/lock", "secret", lockEve, 200, `"locked_for":"`)
		expect(t, base+prefix+"/v1/locks?policy=api", "secret", "", 200, `"key":"eve"`)
	}
	expect(t, base+"/whole/v1/nothing", "secret", "", 404, "")
}

func TestAnUnsetTokenServesNoData(t *testing.T) {
	base := listen(t, admin.Handler(admin.Config{Node: service(t, "").Node, Token: os.Getenv("RINGFENCE_UNSET_TOKEN")}))
	expect(t, base+"/v1/export", "", "", 403, "admin.Config.Token")
	expect(t, base+"/v1/lock", "", lockEve, 403, "admin.Config.Token")
}

func TestLimitersOfOneNameAreTiers(t *testing.T) {
	status := listen(t, admin.Handler(service(t, "secret"))) + "/v1/status?policy=api&key=k"
	expect(t, status, "secret", "", 200, `"quota":2,`)
	expect(t, status+"&tier=50/h", "secret", "", 200, `"quota":50,`)
	expect(t, status+"&tier=gold", "secret", "", 400, `has 50/h`)
}

func TestNoNode(t *testing.T) {
	expect(t, listen(t, admin.Handler(admin.Config{}))+"/v1/members", "", "", 500, "Config.Node")
}

func TestEmbeddersLinkNothingOfTheDaemons(t *testing.T) {
	imports, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, library := range []string{"prometheus", "huma", "yaml", "envoyproxy", "kong"} {
		if strings.Contains(string(imports), library) {
			t.Errorf("package admin links %s", library)
		}
	}
}

func TestAMistypedPolicyIsNotListed(t *testing.T) {
	c := service(t, "secret")
	base := listen(t, admin.Handler(c))
	expect(t, base+"/v1/status?policy=apj&key=k", "secret", "", 200, "check the spelling")
	expect(t, base+"/v1/unlock", "secret", `{"policy":"aip","key":"k"}`, 200, "check the spelling")
	if got := strings.Join(c.Node.Survey(t.Context())[0].Policies, ","); got != "api" {
		t.Errorf("the member lists the policies %s, want only api", got)
	}
}
