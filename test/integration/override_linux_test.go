package integration_test

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/ring"
)

func TestOverridesHoldInASplitAndTheLaterStandsAfterIt(t *testing.T) {
	testmode.Long(t)
	ns, inside := inNamespace(t)
	if !inside {
		return
	}
	var nodes []*node.Node
	for i := range 3 {
		cfg := node.Config{Logger: slog.New(slog.DiscardHandler)}
		if i > 0 {
			cfg.Join = []string{nodes[0].Addr()}
		}
		n, err := node.Start(t.Context(), cfg)
		check(t, err)
		t.Cleanup(func() { _ = n.Shutdown(t.Context()) })
		nodes = append(nodes, n)
	}
	at := func(member int, policy string) *limiter.Limiter {
		l, err := limiter.New(nodes[member], limiter.Policy{Name: policy})
		check(t, err)
		return l
	}
	override := func(member int, policy string, scale float64) {
		check(t, at(member, policy).Override(t.Context(), limiter.Override{Scale: scale, For: limiter.Forever}))
	}
	awaitScales := func(want ...string) {
		for i, n := range nodes {
			poll.Equal(t, "the scales that a member applies", func() string {
				scales := map[string]float64{}
				for policy, o := range n.Overrides() {
					scales[policy] = o.Scale
				}
				return fmt.Sprint(scales)
			}, want[i%len(want)])
		}
	}
	override(0, "kept", 2)
	override(1, "cleared", 2)
	awaitScales("map[cleared:2 kept:2]")

	check(t, command("ip netns exec "+ns+" nft add rule inet cut in iifname lo drop"))
	for _, n := range nodes {
		poll.Equal(t, "the partitions that a lone member leads", func() int { return n.Stats().Held }, ring.Partitions)
	}
	override(0, "cleared", 3)
	check(t, at(1, "cleared").ClearOverride(t.Context()))
	override(2, "raced", 4)
	override(1, "raced", 5)
	awaitScales("map[cleared:3 kept:2]", "map[kept:2 raced:5]", "map[cleared:2 kept:2 raced:4]")

	check(t, command("ip netns exec "+ns+" nft flush chain inet cut in"))
	awaitScales("map[kept:2 raced:5]")
}
