// Package poll waits for a condition, so that no test has to sleep for a guessed time.
package poll

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"
)

// Patience bounds every wait. It turns a hang into a failure, and is no measure of speed.
const Patience = 90 * time.Second

// The pause between two checks doubles, so a short wait ends soon and a long one is cheap.
const (
	firstPause   = time.Millisecond
	longestPause = 16 * time.Millisecond
)

// Wait calls check until it gives nil. If ctx ends or Patience runs out first, the error
// wraps the last complaint.
func Wait(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("waiting until %s: %w: %w", what, ctx.Err(), err)
		}
	}
}

// Until returns once holds is true, or fails the test. It works in a cleanup too.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	Within(t, Patience, what, holds)
}

// Within is Until with a shorter limit, for tests whose clock is synctest's.
func Within(t testing.TB, limit time.Duration, what string, holds func() bool) {
	t.Helper()
	require(t, limit, what, func() error {
		if !holds() {
			return errors.New("it is not so")
		}
		return nil
	})
}

// Equal returns once read gives want, or fails the test with the last value read.
func Equal[T comparable](t testing.TB, what string, read func() T, want T) {
	t.Helper()
	require(t, Patience, fmt.Sprintf("%s is %v", what, want), func() error {
		if got := read(); got != want {
			return fmt.Errorf("it is %v", got)
		}
		return nil
	})
}

func require(t testing.TB, limit time.Duration, what string, check func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	if err := Wait(ctx, what, check); err != nil {
		t.Fatal(err)
	}
}
