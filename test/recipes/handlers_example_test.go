package recipes

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter/limitertest"
)

func TestLogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := limitertest.New()
		handler, err := guardLogin(backend, func(*http.Request) bool { return false })
		if err != nil {
			t.Fatal(err)
		}
		expect := func(status int) {
			t.Helper()
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader("user=alice"))
			r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			if handler.ServeHTTP(w, r); w.Code != status {
				t.Fatalf("got %d, want %d", w.Code, status)
			}
		}
		for range 5 {
			expect(http.StatusUnauthorized)
		}
		expect(http.StatusTooManyRequests)

		time.Sleep(time.Hour) // takes no real time
		expect(http.StatusUnauthorized)

		backend.SetDown(true) // as if no member answered
		expect(http.StatusServiceUnavailable)
	})
}
