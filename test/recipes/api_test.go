package recipes

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

// passed counts how many of 50 requests at one instant are admitted.
func passed(request func() *httptest.ResponseRecorder) (n int) {
	for range 50 {
		if request().Code == http.StatusOK {
			n++
		}
	}
	return n
}

func TestAPIGivesEachClientItsBurstAndThenItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler, err := limitAPI(limiter.NewLocal(limiter.LocalConfig{}), ok)
		check(t, err)
		want := func(key, address string, want int) {
			t.Helper()
			got := passed(func() *httptest.ResponseRecorder {
				w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
				r.RemoteAddr, r.Header = "10.0.0.1:4711", http.Header{"X-Api-Key": {key}, "X-Forwarded-For": {address}}
				handler.ServeHTTP(w, r)
				return w
			})
			if got != want {
				t.Errorf("%d requests with the key %q from %s passed, want %d", got, key, address, want)
			}
		}
		want("alice", "203.0.113.1", 20)
		want("alice", "203.0.113.2", 0)
		want("", "203.0.113.1", 20)
		want("", "203.0.113.2", 20)
		time.Sleep(time.Second)
		want("alice", "203.0.113.1", 10)
	})
}
