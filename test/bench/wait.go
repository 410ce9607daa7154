package main

import (
	"context"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
)

const (
	maxDuration = time.Minute
	// hostTimeout bounds any one request to a host.
	hostTimeout = maxDuration + poll.Patience
)

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
