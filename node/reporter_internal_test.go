package node

import (
	"log/slog"
	"testing"
)

func TestAFloodOfEventsPushesOutNoThreshold(t *testing.T) {
	stuck, thresholds := make(chan struct{}), 0
	e := newEvents(Config{Logger: slog.New(slog.DiscardHandler), OnEvent: func(e Event) {
		if <-stuck; e.Kind == EventThreshold {
			thresholds++
		}
	}})
	for range 2 * maxReports {
		e.add(Event{Kind: EventPenalty})
	}
	for range maxReports {
		e.add(Event{Kind: EventThreshold})
	}
	close(stuck)
	e.stop(t.Context())
	if <-e.onEvent.done; thresholds != maxReports {
		t.Errorf("%d of %d thresholds were told", thresholds, maxReports)
	}
}
