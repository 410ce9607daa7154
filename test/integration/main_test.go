// Package integration_test runs clusters on real sockets, as embedded nodes and as child
// processes, through the public API alone.
//
// The tests assert counts and conditions, never speed. The promises about time are the
// benchmarks, which want a quiet machine:
//
//	go test ./test/integration -run '^$' -bench . -benchtime 10x
//
// A test that the machine cannot run is skipped, or fails if RINGFENCE_TEST_INSIST is 1.
package integration_test

import (
	"context"
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/ringfence/ringfence/internal/poll"
)

// scratch lasts for the whole run.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "ringfence"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(status int) {
		os.RemoveAll(scratch)
		os.Exit(status)
	}))
}

func missing(t testing.TB, what string, why error) {
	t.Helper()
	if os.Getenv("RINGFENCE_TEST_INSIST") == "1" {
		t.Fatalf("needs %s: %v", what, why)
	}
	t.Skipf("needs %s: %v", what, why)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// leavesNoGoroutine checks once the test has cleaned up. The test must not be parallel.
func leavesNoGoroutine(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() {
		check(t, poll.Wait(context.Background(), "no goroutine is left", func() error { return goleak.Find(before) }))
	})
}
