package admin_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/admin"
)

func TestAPolicyOfAnotherMemberIsNoMisspelling(t *testing.T) {
	c := service(t, "secret")
	other, err := node.Start(t.Context(), node.Config{Join: []string{c.Node.Addr()}, Zone: "west", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	login, err := limiter.New(other, limiter.Policy{Name: "login"})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := login.Allow(t.Context(), "alice"); err != nil {
		t.Fatal(err)
	}
	h := admin.Handler(c)
	lock := func(policy string) string {
		w := httptest.NewRecorder()
		r := httptest.NewRequest(http.MethodPost, "/v1/lock", strings.NewReader(strings.Replace(lockEve, "api", policy, 1)))
		r.Header.Set("Authorization", "Bearer secret")
		h.ServeHTTP(w, r)
		return w.Body.String()
	}
	err = poll.Wait(t.Context(), "only the misspelt policy gets a warning", func() error {
		right, wrong := lock("login"), lock("logn")
		if !strings.Contains(right, "locked_for") || strings.Contains(right, "warning") ||
			!strings.Contains(wrong, `no member knows the policy \"logn\", so check the spelling; the known ones are api, login"`) {
			return fmt.Errorf("got %s and %s", right, wrong)
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
	expect(t, listen(t, h)+"/v1/members", "secret", "", 200, `"zone":"west"`)
}
