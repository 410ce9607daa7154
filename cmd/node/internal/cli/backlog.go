package cli

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

const (
	maxBacklogLines = 1024
	backlogGrace    = time.Second
)

// backlog is a writer that never waits for its reader. It drops what it has no room for, and says so.
type backlog struct {
	lines   chan []byte
	dropped atomic.Int64
	done    chan struct{}
}

func newBacklog(to io.Writer) *backlog {
	b := &backlog{lines: make(chan []byte, maxBacklogLines), done: make(chan struct{})}
	go func() {
		defer close(b.done)
		for line := <-b.lines; line != nil; line = <-b.lines {
			_, _ = to.Write(line) // There is nowhere else to report a failure.
			if n := b.dropped.Swap(0); n > 0 {
				fmt.Fprintf(to, "level=WARN msg=\"standard error is read too slowly, so lines were dropped\" lines=%d\n", n)
			}
		}
	}()
	return b
}

func (b *backlog) Write(p []byte) (int, error) {
	select {
	case b.lines <- append([]byte{}, p...):
	default:
		b.dropped.Add(1)
	}
	return len(p), nil
}

// flush waits a moment for what has been written, and ends the writing.
func (b *backlog) flush() {
	patience := time.After(backlogGrace)
	select {
	case b.lines <- nil:
	case <-patience:
		return
	}
	select {
	case <-b.done:
	case <-patience:
	}
}
