package cli

import (
	"bytes"
	"crypto/sha256"
	"encoding/csv"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/admin"
)

// sold gives a handler whose keys have each had two windows, in which they used their cost. Its pages hold one key.
func sold(t *testing.T, costs map[string]int64) http.Handler {
	n, err := node.Start(t.Context(), node.Config{Bind: "127.0.0.1:0", MemoryOnly: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.Close() })
	limit := limiter.Calendar(1, limiter.Second, nil).Overage(limiter.Unlimited)
	l, err := limiter.New(n, limiter.Policy{Name: "api", Limits: []limiter.Limit{limit}, Durable: true})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		for key, cost := range costs {
			if err := l.Charge(t.Context(), key, cost); err != nil {
				t.Fatal(err)
			}
		}
		charged := time.Now().Unix()
		poll.Until(t, "the window ends", func() bool { return time.Now().Unix() > charged })
	}
	h := admin.Handler(admin.Config{Node: n, Limiters: []*limiter.Limiter{l}, TrustLoopback: true})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.RawQuery = "count=1&" + r.URL.RawQuery
		h.ServeHTTP(w, r)
	})
}

func periodsFrom(h http.Handler, flags ...string) (status int, stdout, stderr string) {
	server := httptest.NewServer(h)
	defer server.Close()
	var out, errs strings.Builder
	status = Run(append([]string{"periods", "api", "--since", "2026-01-01", "--admin", server.URL}, flags...), &out, &errs)
	return status, out.String(), errs.String()
}

func TestPeriods(t *testing.T) {
	testmode.Long(t)
	costs := map[string]int64{"acme": 1, "Acme, \"Inc\"": 2, "=1+1": 3, "007": 4, "12345678901234567890": 5, "two\r\nlines": 6, "\xff": 7, "東京": 8}
	h, want := sold(t, costs), map[string][]int64{}
	for key, cost := range costs {
		want[key] = []int64{cost - 1, cost - 1}
	}
	list := func(t *testing.T, flags ...string) string {
		status, stdout, stderr := periodsFrom(h, flags...)
		if status != 0 || stderr != "" {
			t.Fatalf("got %d %s", status, stderr)
		}
		return stdout
	}
	wantOverage := func(t *testing.T, got map[string][]int64) {
		if !maps.EqualFunc(got, want, slices.Equal) {
			t.Errorf("the overage is %#v, want %#v", got, want)
		}
	}

	t.Run("as JSON", func(t *testing.T) {
		var bill body.Periods
		if err := json.Unmarshal([]byte(list(t, "--json")), &bill); err != nil || bill.Policy != "api" || bill.Next != "" {
			t.Fatalf("got %+v, %v", bill, err)
		}
		got := map[string][]int64{}
		for _, p := range bill.Periods {
			key, _ := p.Bytes()
			got[key] = append(got[key], p.Overage)
		}
		wantOverage(t, got)
	})
	t.Run("as CSV", func(t *testing.T) {
		rows, err := csv.NewReader(strings.NewReader(list(t, "--csv"))).ReadAll()
		if err != nil || strings.Join(rows[0], " ") != "\ufeffpolicy key start end limit used included from_credit overage" {
			t.Fatalf("got %q, %v", rows, err)
		}
		got := map[string][]int64{}
		for _, row := range rows[1:] {
			if strings.IndexAny(row[1], "=0123456789") == 0 || strings.ContainsAny(row[1], "\r\n") {
				t.Errorf("a spreadsheet would not keep %q", row[1])
			}
			key, _ := notation.ParseKey(row[1])
			overage, _ := strconv.ParseInt(row[8], 10, 64)
			got[key] = append(got[key], overage)
		}
		wantOverage(t, got)
	})
	t.Run("as a table", func(t *testing.T) {
		if got := list(t); strings.Count(got, "overage unlimited") != 2*len(costs) || !strings.Contains(got, "esc:two%0D%0Alines") {
			t.Errorf("got %s", got)
		}
	})
	t.Run("with none", func(t *testing.T) {
		if got := list(t, "--json", "--since", "2100-01-01"); got != "{\"policy\":\"api\",\"periods\":[\n]}\n" {
			t.Errorf("got %s", got)
		}
	})

	for name, fail := range map[string]http.HandlerFunc{
		"state is away":      rest.Failure{Status: http.StatusServiceUnavailable, Cause: "state is away", Code: "incomplete"}.ServeHTTP,
		"a page is cut":      func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"policy":"api","periods":[`) },
		"a page has no list": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{}`) },
		"the daemon dies":    func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run("nothing when "+name, func(t *testing.T) {
			for _, format := range []string{"--csv", "--json", "--csv=false"} {
				status, stdout, stderr := periodsFrom(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if r.FormValue("after") == "" {
						h.ServeHTTP(w, r)
					} else {
						fail(w, r)
					}
				}), format)
				if status != exitError || stdout != "" || !strings.Contains(stderr, "failed part-way") {
					t.Errorf("%s gave %d %q %q", format, status, stdout, stderr)
				}
			}
		})
	}
}

func TestASpoolKeepsTheOrderPastItsMemory(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	s, want, got := &spool{}, sha256.New(), sha256.New()
	for i, size := range []int{spoolInMemory - 10, 20, 5} {
		if _, err := io.MultiWriter(s, want).Write(bytes.Repeat([]byte{byte(i)}, size)); err != nil {
			t.Fatal(err)
		}
	}
	inMemory, err := s.start.Len(), s.copyTo(got)
	s.discard()
	if left, _ := os.ReadDir(dir); err != nil || inMemory > spoolInMemory || !bytes.Equal(got.Sum(nil), want.Sum(nil)) || len(left) > 0 {
		t.Errorf("with %d bytes in memory, got %x, %v, and the files %v; want %x", inMemory, got.Sum(nil), err, left, want.Sum(nil))
	}
}
