package envoy

import (
	"context"
	"log/slog"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

// warnings logs each subject once a minute, and at most ten of them.
type warnings struct {
	log       *slog.Logger
	each, all *limiter.Limiter
}

func newWarnings(log *slog.Logger) *warnings {
	local := limiter.NewLocal(limiter.LocalConfig{MaxKeys: 1024})
	perMinute := func(name string, n int64) *limiter.Limiter {
		// These policies are valid.
		l, _ := limiter.New(local, limiter.Policy{Name: name, Limits: []limiter.Limit{limiter.FixedWindow(n, time.Minute)}})
		return l
	}
	return &warnings{log, perMinute("each", 1), perMinute("all", 10)}
}

func (w *warnings) warn(ctx context.Context, subject, message string, detail slog.Attr) {
	if d, _ := limiter.AllowAll(ctx, w.all.Check("all", 1), w.each.Check(subject, 1)); d.Allowed {
		w.log.Warn(message, detail)
	}
}
