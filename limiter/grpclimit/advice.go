package grpclimit

import (
	"context"
	"math"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/internal/report"
)

// advice is the quota metadata that a call has yet to send. It is held back because
// gRPC sends any header that was set, even before an error, and that ends a client's retries.
// A call that cannot carry it goes on without.
type advice struct {
	mu     sync.Mutex
	unsent metadata.MD
}

func (a *advice) add(d limiter.Decision) {
	if d = report.Shown(d); !report.HasLimit(d) {
		return
	}
	md := make(metadata.MD, len(report.Names))
	for i, value := range report.Values(d) {
		md.Set(report.Names[i], value)
	}
	a.keep(md)
}

func (a *advice) keep(md metadata.MD) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.unsent != nil {
		md = metadata.Join(a.unsent, md)
	}
	a.unsent = md
}

func (a *advice) take() (md metadata.MD) {
	a.mu.Lock()
	defer a.mu.Unlock()
	md, a.unsent = a.unsent, nil
	return md
}

// asHeaders keeps the advice for the trailers if the headers have gone. An exempt call has a nil advice.
func (a *advice) asHeaders(ctx context.Context) {
	if a == nil {
		return
	}
	if md := a.take(); grpc.SetHeader(ctx, md) != nil {
		a.keep(md)
	}
}

func (a *advice) asTrailers(ctx context.Context) { _ = grpc.SetTrailer(ctx, a.take()) }

// holdBack tells a client's retry policy how long to wait, so that its retries earn no penalty.
// A negative figure forbids them, and stands also for a wait too long for some clients to read.
func holdBack(ctx context.Context, d limiter.Decision) {
	ms := int64(-1)
	if wait, ok := report.Retry(d); ok && wait <= math.MaxInt32*time.Millisecond {
		ms = (wait + time.Millisecond - 1).Milliseconds()
	}
	_ = grpc.SetTrailer(ctx, metadata.Pairs("grpc-retry-pushback-ms", strconv.FormatInt(ms, 10)))
}
