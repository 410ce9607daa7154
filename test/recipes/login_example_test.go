package recipes

import (
	"errors"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

func guardLogin(backend limiter.Backend, passwordIsRight func(*http.Request) bool) (http.Handler, error) {
	users, err1 := limiter.New(backend, limiter.Policy{
		Name:     "login-user",
		Limits:   []limiter.Limit{limiter.SlidingWindow(5, 15*time.Minute)},
		Fallback: limiter.FallbackDeny,
	})
	addresses, err2 := limiter.New(backend, limiter.Policy{
		Name:     "login-address",
		Limits:   []limiter.Limit{limiter.SlidingWindow(20, time.Hour)},
		Fallback: limiter.FallbackDeny,
	})
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	guard := httplimit.Middleware(httplimit.Config{
		Headers: httplimit.HeadersNone,
		Checks: func(r *http.Request) []limiter.Check {
			user := strings.ToLower(strings.TrimSpace(r.PostFormValue("user")))
			return []limiter.Check{users.Check(user, 1), addresses.Check(httplimit.ClientIP(r), 1)}
		},
	})
	return guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !passwordIsRight(r) {
			http.Error(w, "wrong user or password", http.StatusUnauthorized)
			return // the attempt stays charged
		}
		attempt, _ := httplimit.FromContext(r.Context())
		if err := attempt.Settle(r.Context(), 0, 0); err != nil { // a good login costs nothing
			log.Print(err)
		}
		// Start the session here.
	})), nil
}
