package httplimit

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/internal/renew"
)

// abandonedAfter is how long a body may lie unread, if no deadline is still to end its request.
// Without it, a caller that forgets to close one would take a slot from every member for ever.
const abandonedAfter = time.Minute

// heldBody holds the Concurrent slots of an outgoing request, from before it has a response.
type heldBody struct {
	io.ReadCloser
	release func()

	began    time.Time
	busy     atomic.Int32 // calls that wait for the upstream
	lastUsed atomic.Int64 // counted from began
}

func hold(ctx context.Context, d limiter.Decision) *heldBody {
	b := &heldBody{began: time.Now()}
	b.busy.Add(1)
	_, bounded := ctx.Deadline()
	b.release = sync.OnceFunc(renew.Hold(ctx, d, func() bool { return bounded && ctx.Err() == nil || b.inUse() }))
	return b
}

// passTo leaves the slots with the body of resp, or releases them if there is none.
func (b *heldBody) passTo(resp *http.Response) {
	b.rest()
	if resp == nil || resp.Body == nil {
		b.release()
		return
	}
	b.ReadCloser, resp.Body = resp.Body, b
	if w, ok := b.ReadCloser.(io.Writer); ok {
		resp.Body = upgradedBody{b, w}
	}
}

func (b *heldBody) inUse() bool {
	return b.busy.Load() > 0 || time.Since(b.began)-time.Duration(b.lastUsed.Load()) < abandonedAfter
}

func (b *heldBody) rest() {
	b.lastUsed.Store(int64(time.Since(b.began)))
	b.busy.Add(-1)
}

func (b *heldBody) Read(p []byte) (int, error) {
	b.busy.Add(1)
	defer b.rest()
	return b.ReadCloser.Read(p)
}

func (b *heldBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

// upgradedBody is that of a 101, which is the connection itself.
type upgradedBody struct {
	*heldBody
	writer io.Writer
}

func (b upgradedBody) Write(p []byte) (int, error) {
	b.busy.Add(1)
	defer b.rest()
	return b.writer.Write(p)
}
