package recipes

import (
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func logIn(handler http.Handler, user, password string, address int) int {
	form := url.Values{"user": {user}, "password": {password}}
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/login", strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.RemoteAddr = fmt.Sprintf("203.0.113.%d:4711", address)
	handler.ServeHTTP(w, r)
	return w.Code
}

func startMembers(t *testing.T, count int) (members []*node.Node) {
	cfg := node.Config{Logger: slog.New(slog.DiscardHandler)}
	t.Cleanup(func() {
		var closing sync.WaitGroup
		for _, n := range members {
			closing.Go(func() { _ = n.Close() })
		}
		closing.Wait()
	})
	for range count {
		n, err := node.Start(t.Context(), cfg)
		check(t, err)
		members, cfg.Join = append(members, n), append(cfg.Join, n.Addr())
	}
	for _, n := range members {
		poll.Until(t, "the members have shared out the keys", func() bool {
			s := n.Stats()
			return s.Members == count && s.Held > 0 && s.Unsettled == 0
		})
	}
	return members
}

func TestLoginAdmitsFewOf200ParallelGuesses(t *testing.T) {
	members := startMembers(t, 3)
	for _, attack := range []struct {
		name        string
		guess       func(i int) (user string, address int)
		least, most int64
	}{
		{"one user from many addresses", func(i int) (string, int) { return []string{"alice", " Alice", "ALICE "}[i%3], i }, 5, 5},
		{"many users from one address", func(i int) (string, int) { return fmt.Sprint("user", i), 201 }, 20, 20},
		// The guesses that win the user's limit need not be those that win the address's.
		{"one user from one address", func(int) (string, int) { return "bob", 202 }, 0, 5},
	} {
		t.Run(attack.name, func(t *testing.T) {
			// No password is judged until every guess is either refused or in the handler.
			var compared, refused atomic.Int64
			var decided, guessers sync.WaitGroup
			decided.Add(200)
			var replicas []http.Handler
			for _, n := range members {
				handler, err := guardLogin(n, func(*http.Request) bool {
					compared.Add(1)
					decided.Done()
					decided.Wait()
					return false
				})
				check(t, err)
				replicas = append(replicas, handler)
			}
			for i := range 200 {
				guessers.Go(func() {
					user, address := attack.guess(i)
					status := logIn(replicas[i%len(replicas)], user, "guess", address)
					if status == http.StatusTooManyRequests {
						refused.Add(1)
					}
					if status != http.StatusUnauthorized {
						decided.Done()
					}
				})
			}
			guessers.Wait()
			if n := compared.Load(); n < attack.least || n > attack.most || n+refused.Load() != 200 {
				t.Errorf("%d guesses were compared and %d got 429; want %d to %d, and the rest", n, refused.Load(), attack.least, attack.most)
			}
		})
	}
}

func TestLoginCountsOnlyFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler, err := guardLogin(limiter.NewLocal(limiter.LocalConfig{}), func(r *http.Request) bool {
			return r.PostFormValue("password") == "right"
		})
		check(t, err)
		want := func(user, password string, want map[int]int) {
			t.Helper()
			got := map[int]int{}
			for range 30 {
				got[logIn(handler, user, password, 1)]++
			}
			if !maps.Equal(got, want) {
				t.Errorf("30 logins of %q with the %s password got %v, want %v", user, password, got, want)
			}
		}
		want("alice", "right", map[int]int{200: 30})
		want("alice", "wrong", map[int]int{401: 5, 429: 25})
		want("alice", "right", map[int]int{429: 30})
		want("bob", "right", map[int]int{200: 30})
		want("", "wrong", map[int]int{400: 30})
		time.Sleep(17 * time.Minute)
		want("alice", "right", map[int]int{200: 30})
	})
}
