package queue

import (
	"context"
	"unicode/utf8"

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
	// Name makes one queue of all that have it, on the members of a cluster or on one Local.
	// It is up to 128 bytes of UTF-8. Requests and responses then travel as JSON, of up to 1 MiB
	// each. With "", requests wait and merge in this Queue alone.
	Name string
	// Key is the limiter's key: the backend being protected. Each Handle costs it 1.
	Key string
	// Handle calls the backend. Its context ends when all the callers have left or Shutdown
	// gives up. They all get the same Resp. Without a Name the context has the first caller's
	// values. With one it has none, and also ends if the member loses its hold on the object.
	Handle func(context.Context, Req) (Resp, error)
	// MergeKey names the object that a request changes; "" never merges.
	// Set it together with Merge or with Reads.
	MergeKey func(Req) string
	// Merge makes one request with the effect of older and then newer. The worker calls
	// it just before Handle, on the requests in the order they came.
	Merge func(older, newer Req) Req
	// Reads says that requests with one MergeKey are the same read. They need no Merge, and
	// share a Handle that is already running, which may have begun before they were made.
	Reads bool
	// Workers bounds the calls of Handle at once, on this member; 0 means 16.
	Workers int
	// MaxPending bounds the requests that wait on this member, counting a merged one once; 0 means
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
	case len(c.Name) > spec.MaxNameBytes:
		return spec.Invalid("Name", "%d bytes is over the limit of %d", len(c.Name), spec.MaxNameBytes)
	case !utf8.ValidString(c.Name):
		return spec.Invalid("Name", "%q is not UTF-8", c.Name)
	case c.Reads && c.MergeKey == nil:
		return spec.Invalid("MergeKey", "it is nil, but Reads is set")
	case c.Reads && c.Merge != nil:
		return spec.Invalid("Merge", "it is set, but Reads are never merged")
	case c.MergeKey != nil && c.Merge == nil && !c.Reads:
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

// merge makes one request of several, which are in the order they came.
func (c *Config[Req, Resp]) merge(_ context.Context, parts []Req) (req Req, err error) {
	if req = parts[0]; len(parts) == 1 || c.Reads {
		return req, nil
	}
	err = guard("Merge", func() {
		for _, newer := range parts[1:] {
			req = c.Merge(req, newer)
		}
	})
	return req, err
}
