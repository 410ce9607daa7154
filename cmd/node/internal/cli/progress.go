package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"
)

const (
	redrawInterval = 200 * time.Millisecond
	// stallTimeout is longer than the daemon's own, which can give a better cause.
	stallTimeout = 90 * time.Second
)

// progress follows a transfer. It draws how far that has come, and ends it if it stalls.
type progress struct {
	screen io.Writer
	verb   string
	total  int64 // 0 if it is unknown
	moved  atomic.Int64
}

// follow gives the context for the transfer. stop ends that, and clears the line.
func (p *progress) follow(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		cancel(p.watch(ctx))
	}()
	return ctx, func() {
		cancel(nil)
		<-stopped
	}
}

func (p *progress) watch(ctx context.Context) error {
	ticker := time.NewTicker(redrawInterval)
	defer ticker.Stop()
	line, seen, movedAt := "", int64(0), time.Now()
	defer func() {
		if line != "" {
			fmt.Fprintf(p.screen, "\r%*s\r", len(line), "")
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return nil
		case now := <-ticker.C:
			if moved := p.moved.Load(); moved != seen {
				seen, movedAt = moved, now
			} else if now.Sub(movedAt) >= stallTimeout {
				return fmt.Errorf("nothing has moved for %v", stallTimeout)
			}
			line = fmt.Sprintf("%-*s", len(line), p.describe(seen))
			fmt.Fprint(p.screen, "\r", line)
		}
	}
}

func (p *progress) describe(moved int64) string {
	if p.total == 0 {
		return fmt.Sprintf("%s %s", p.verb, size(moved))
	}
	return fmt.Sprintf("%s %s of %s (%d%%)", p.verb, size(moved), size(p.total), 100*moved/p.total)
}

// Write counts what passes.
func (p *progress) Write(data []byte) (int, error) {
	p.moved.Add(int64(len(data)))
	return len(data), nil
}

func size(bytes int64) string {
	if bytes < 1e6 {
		return fmt.Sprintf("%.1f kB", float64(bytes)/1e3)
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
