package node_test

import (
	"errors"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func TestAMemberThatHearsFromTooFewDecidesNothing(t *testing.T) {
	cfg := node.Config{MinMembers: 2, PeerTimeout: patient}
	first := start(t, cfg)
	p := hourly("api", 5)
	p.Fallback = limiter.FallbackDeny
	l := newLimiter(t, first, p)
	outnumbered := func() {
		t.Helper()
		if d := allow(t, l, "k"); d.Allowed || !d.Degraded {
			t.Errorf("%+v", d)
		}
		if err := l.Reset(t.Context(), "k"); !errors.Is(err, limiter.ErrUnavailable) {
			t.Errorf("Reset: %v", err)
		}
	}
	outnumbered()

	for want := int64(1); want <= 2; want++ {
		cfg.Join = []string{first.Addr()}
		second := start(t, cfg)
		settle(t, []*node.Node{first, second})
		if d := allow(t, l, "k"); d.Degraded || d.Used != want {
			t.Errorf("with a second member: %+v", d)
		}
		poll.Until(t, "the backup has it", func() bool { return first.Stats().BackupLag+second.Stats().BackupLag == 0 })
		crash(second)
		poll.Until(t, "it is alone", func() bool { return first.Stats().Members == 1 })
		outnumbered()
	}
}
