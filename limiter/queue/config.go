package queue

import (
	"context"

	"github.com/ringfence/ringfence/internal/spec"
)

const (
	defaultWorkers    = 16
	defaultMaxPending = 10_000
	// maxMerged bounds the calls that have joined a waiting request, over the whole queue.
	maxMerged = 100_000
)

// Config sets up a [Queue]. Key and Handle are required.
type Config[Req, Resp any] struct {
	// Key is the limiter's key: the backend being protected. Each Handle costs it 1.
	Key string
	// Handle calls the backend. Its context has the first caller's values, and ends when
	// all the callers have left or Shutdown gives up. They all get the same Resp.
	Handle func(context.Context, Req) (Resp, error)
	// MergeKey names the object that a request changes; "" never merges.
	// Set both MergeKey and Merge, or neither.
	MergeKey func(Req) string
	// Merge makes one request with the effect of older and then newer. The worker calls
	// it just before Handle, on the requests in the order they came.
	Merge func(older, newer Req) Req
	// Workers bounds the calls of Handle at once; 0 means 16.
	Workers int
	// MaxPending bounds the requests that wait, counting a merged one once; 0 means
	// 10,000. Up to 100,000 further calls may be merged into them.
	MaxPending int
}

func (c *Config[Req, Resp]) check() error {
	switch {
	case c.Key == "":
		return spec.Invalid("Key", "it is empty")
	case len(c.Key) > spec.MaxKeyBytes:
		return spec.Invalid("Key", "%d bytes is over the limit of %d", len(c.Key), spec.MaxKeyBytes)
	case c.Handle == nil:
		return spec.Invalid("Handle", "it is nil")
	case c.MergeKey != nil && c.Merge == nil:
		return spec.Invalid("Merge", "it is nil, but MergeKey is set")
	case c.MergeKey == nil && c.Merge != nil:
		return spec.Invalid("MergeKey", "it is nil, but Merge is set")
	case c.Workers < 0:
		return spec.Invalid("Workers", "%d is negative", c.Workers)
	case c.MaxPending < 0:
		return spec.Invalid("MaxPending", "%d is negative", c.MaxPending)
	}
	return nil
}
