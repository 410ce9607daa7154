package node

import (
	"context"
	"log/slog"
)

// logs runs the host's log handler on a goroutine of its own, so that one that blocks
// holds up no decision, and no member's turn.
type logs struct {
	*reporter[func()]
	handler slog.Handler
}

func newLogs(to *slog.Logger) *logs {
	return &logs{newReporter("Logger", "lines", func(write func()) { write() }, to), to.Handler()}
}

func (l *logs) logger() *slog.Logger { return slog.New(queuedHandler{l.handler, l}) }

type queuedHandler struct {
	slog.Handler
	logs *logs
}

func (h queuedHandler) Handle(ctx context.Context, r slog.Record) error {
	r = r.Clone()
	h.logs.report(func() { _ = h.Handler.Handle(context.WithoutCancel(ctx), r) }) // as a Logger drops the error
	return nil
}

func (h queuedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return queuedHandler{h.Handler.WithAttrs(attrs), h.logs}
}

func (h queuedHandler) WithGroup(name string) slog.Handler {
	return queuedHandler{h.Handler.WithGroup(name), h.logs}
}
