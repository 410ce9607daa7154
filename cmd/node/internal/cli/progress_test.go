package cli

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgressIsDrawnInPlaceAndCleared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screen strings.Builder
		p := &progress{screen: &screen, verb: "sent", total: 2e6}
		_, stop := p.follow(t.Context())
		for _, n := range []int{500e3, 1e6} {
			_, _ = p.Write(make([]byte, n))
			time.Sleep(redrawInterval + 1)
		}
		stop()
		want := "\rsent 500.0 kB of 2.0 MB (25%)\rsent 1.5 MB of 2.0 MB (75%)  \r" + strings.Repeat(" ", 29) + "\r"
		if screen.String() != want {
			t.Errorf("drew %q, want %q", &screen, want)
		}
	})
}

func TestOnlyAStallEndsATransfer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &progress{screen: io.Discard}
		ctx, stop := p.follow(t.Context())
		defer stop()
		for range 10 {
			_, _ = p.Write([]byte{0})
			time.Sleep(stallTimeout - time.Second)
		}
		if ctx.Err() != nil {
			t.Fatal("a slow transfer was ended")
		}
		time.Sleep(2 * time.Second)
		if err := context.Cause(ctx); err == nil || !strings.Contains(err.Error(), "nothing has moved") {
			t.Errorf("a stall gave %v", err)
		}
	})
}
