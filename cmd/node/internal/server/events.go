package server

import (
	"context"
	"log/slog"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/node"
)

// logEvents gives each event a line of the log.
func logEvents(log *slog.Logger) func(node.Event) {
	return func(e node.Event) {
		message := "changed by hand"
		attrs := []slog.Attr{slog.String("policy", e.Policy)}
		if e.Key != "" { // an override has none
			attrs = append(attrs, slog.String("key", notation.Key(e.Key)))
		}
		switch e.Kind {
		case node.EventPenalty:
			message = "lock earned"
		case node.EventThreshold:
			message = "threshold reached"
			attrs = append(attrs, slog.Int("percent", e.Threshold.Percent), slog.String("id", e.ID))
		default:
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
