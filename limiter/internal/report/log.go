package report

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

const logInterval = 10 * time.Second

// Log writes the limiter's errors to slog's default logger, at a bounded rate. The zero value is ready.
type Log struct {
	// A client can cause invalid checks at will, so those cannot crowd out the others.
	invalid, other pace
}

// Error logs err, unless it is only that ctx has ended, or another was logged a moment ago.
func (l *Log) Error(ctx context.Context, message string, err error) {
	p, level := &l.other, slog.LevelError
	if errors.Is(err, limiter.ErrInvalid) {
		p, level = &l.invalid, slog.LevelWarn
	} else if errors.Is(err, ctx.Err()) {
		return
	}
	if skipped, due := p.next(time.Now()); due {
		slog.Log(ctx, level, "ringfence: "+message, "error", err, "not_logged", skipped)
	}
}

type pace struct {
	mu      sync.Mutex
	due     time.Time
	skipped int64
}

// next reports whether a line is due, and how many were skipped since the last.
func (p *pace) next(now time.Time) (skipped int64, due bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Before(p.due) {
		p.skipped++
		return 0, false
	}
	skipped, p.skipped, p.due = p.skipped, 0, now.Add(logInterval)
	return skipped, true
}
