package main

import (
	"context"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
)

const (
	maxDuration = time.Minute
	// hostTimeout bounds any one request to a host, for each million keys.
	hostTimeout = maxDuration + poll.Patience
	// settling bounds the wait for counts to add up.
	settling = 10 * time.Second
)

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
