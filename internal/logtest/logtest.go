// Package logtest lets a test read a log while other goroutines write it.
package logtest

import (
	"log/slog"
	"strings"
	"sync"
)

// Book keeps what is logged. The zero value is ready.
type Book struct {
	mu   sync.Mutex
	text strings.Builder
}

// Logger writes to the book, from a level up.
func (b *Book) Logger(from slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: from}))
}

func (b *Book) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Book) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Take returns what was logged, and empties the book.
func (b *Book) Take() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.text.Reset()
	return b.text.String()
}
