package backend

import (
	"context"
	"time"

	"github.com/ringfence/ringfence/internal/store"
)

// Tracer is told of each decision, which is an OpAllow or an OpWait.
type Tracer interface {
	Start(ctx context.Context, op store.Op) (end func(Outcome))
}

// Outcome is how a decision ended. Only Err may hold a key or a tenant.
type Outcome struct {
	Policy string // that the Decision describes, or else that of the first check
	Checks int
	// Err means that there is no Decision, and leaves the fields below it zero.
	Err error

	Allowed, Degraded bool
	Reason            string
	RetryAfter        time.Duration
	Limit             string // "" if the Decision describes none
	Remaining         int64
}
