package node

import (
	"context"
	"log/slog"
	"testing"
)

type gatedHandler struct {
	slog.Handler
	entered, gate chan struct{}
}

func (gatedHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h gatedHandler) Handle(context.Context, slog.Record) error {
	select {
	case h.entered <- struct{}{}:
		<-h.gate
	case <-h.gate:
	}
	return nil
}

func TestLinesThatTheLoggerIsTooSlowForAreCounted(t *testing.T) {
	h := gatedHandler{slog.DiscardHandler, make(chan struct{}), make(chan struct{})}
	n, err := Start(t.Context(), Config{Logger: slog.New(h)})
	if err != nil {
		t.Fatal(err)
	}
	defer n.Close()
	defer close(h.gate)
	log := n.logs.logger()
	log.Info("the first")
	<-h.entered
	for range maxReports + 5 {
		log.Info("another")
	}
	if dropped := n.Stats().DroppedLogs; dropped < 5 || dropped >= maxReports {
		t.Errorf("%d lines were dropped", dropped)
	}
}
