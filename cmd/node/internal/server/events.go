package server

import (
	"context"
	"log/slog"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/node"
)

// logEvents gives each lock earned and each change by hand a line of the log.
func logEvents(log *slog.Logger) func(node.Event) {
	return func(e node.Event) {
		message := "changed by hand"
		attrs := []slog.Attr{slog.String("policy", e.Policy), slog.String("key", notation.Key(e.Key))}
		if e.Kind == node.EventPenalty {
			message = "lock earned"
		} else {
			attrs = append(attrs, slog.String("change", string(e.Kind)), slog.String("caller", e.Caller))
		}
		if e.For != 0 {
			attrs = append(attrs, slog.String("for", notation.Duration(e.For)))
		}
		if e.Detail != "" {
			attrs = append(attrs, slog.String("detail", e.Detail))
		}
		log.LogAttrs(context.Background(), slog.LevelInfo, message, attrs...)
	}
}
