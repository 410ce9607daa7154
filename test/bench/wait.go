package main

import (
	"context"
	"time"
)

const (
	maxDuration   = time.Minute
	answerTimeout = 5 * time.Second
	settleTimeout = time.Minute
	// hostTimeout bounds any one request to a host.
	hostTimeout = maxDuration + settleTimeout
)

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
