package node_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// banAll locks the first keys of the policy "api" for ever.
func banAll(t *testing.T, n *node.Node, keys int) {
	t.Helper()
	l := newLimiter(t, n, limiter.Policy{Name: "api"})
	for i := range keys {
		must(t, l.Lock(t.Context(), strconv.Itoa(i), limiter.Forever))
	}
}

func awaitBans(t *testing.T, nodes []*node.Node, want int) {
	t.Helper()
	poll.Within(t, time.Second, "every member knows "+strconv.Itoa(want)+" bans", func() bool {
		return !slices.ContainsFunc(nodes, func(n *node.Node) bool { return n.Stats().Bans != want })
	})
}

func lockedOf(t *testing.T, n *node.Node, p limiter.Policy, keys int) (locked int) {
	t.Helper()
	l := newLimiter(t, n, p)
	for i := range keys {
		if allow(t, l, strconv.Itoa(i)).Reason == limiter.Locked {
			locked++
		}
	}
	return locked
}

// loneSurvivor bans 300 keys among four members, lifts 100 of those bans, and kills all members but the
// newest, which has no copies left over from when the cluster was smaller.
func loneSurvivor(t *testing.T, cfg node.Config) *node.Node {
	nodes := cluster(t, 4, cfg)
	banAll(t, nodes[1], 300)
	awaitBans(t, nodes, 300)
	l := newLimiter(t, nodes[2], hourly("api", 10))
	for i := 200; i < 300; i += 2 {
		must(t, l.Unlock(t.Context(), strconv.Itoa(i)))
		must(t, l.Reset(t.Context(), strconv.Itoa(i+1)))
	}
	awaitBans(t, nodes, 200)
	for _, n := range nodes[:3] {
		go crash(n)
	}
	poll.Equal(t, "the members", func() int { return nodes[3].Stats().Members }, 1)
	return nodes[3]
}

func TestABanOutlivesItsPrimaryAndItsBackup(t *testing.T) {
	n := loneSurvivor(t, node.Config{})
	p := hourly("api", 10)
	if first, all := lockedOf(t, n, p, 200), lockedOf(t, n, p, 300); first != 200 || all != 200 || n.Stats().Lost == 0 {
		t.Errorf("%d of 200 bans hold, %d of 300 keys are locked, and %d partitions were lost", first, all, n.Stats().Lost)
	}
}

func TestABanHoldsInAFallback(t *testing.T) {
	n := loneSurvivor(t, node.Config{MinMembers: 2})
	poll.Until(t, "it falls back", func() bool {
		allow(t, newLimiter(t, n, hourly("other", 10)), "k")
		return n.Stats().Fallbacks > 0
	})
	for _, fallback := range []limiter.Fallback{limiter.FallbackAllow, limiter.FallbackLocal} {
		p := hourly("api", 10)
		p.Fallback = fallback
		if first, all := lockedOf(t, n, p, 200), lockedOf(t, n, p, 300); first != 200 || all != 200 {
			t.Errorf("under fallback %d, %d of 200 bans hold, and %d of 300 keys are locked", fallback, first, all)
		}
	}
}

func TestAPolicyThatIsOffAdmitsWhenNoMemberAnswers(t *testing.T) {
	nodes := cluster(t, 2, node.Config{MinMembers: 2})
	p := hourly("api", 0)
	p.Fallback = limiter.FallbackDeny
	l := newLimiter(t, nodes[0], p)
	must(t, l.Override(t.Context(), limiter.Override{Mode: limiter.ModeOff, For: time.Hour}))
	banAll(t, nodes[0], 1)
	crash(nodes[1])
	poll.Until(t, "it falls back", func() bool { return allow(t, l, "k").Degraded })
	if other, banned := allow(t, l, "k"), allow(t, l, "0"); !other.Allowed || banned.Reason != limiter.Locked {
		t.Errorf("got %+v, and for a banned key %+v", other, banned)
	}
}

func TestBansPastTheBoundHoldAtTheirPrimary(t *testing.T) {
	testmode.Long(t)
	const bound, keys = 10_000, 10_050
	s := newSite(t, 0)
	s.cfg.PeerTimeout = 0
	first := start(t, s.cfg)
	banAll(t, first, keys)
	s.cfg.Join = []string{first.Addr()}
	joiner := start(t, s.cfg)
	if known, refused := joiner.Stats().Bans, first.Stats().BansRefused; known != bound || refused < keys-bound {
		t.Errorf("a member started with %d bans, and %d were refused", known, refused)
	}
	awaitLog(t, &s.log, "more keys are locked by hand")
	if locked := lockedOf(t, joiner, hourly("api", 10), keys); locked != keys {
		t.Errorf("%d of %d bans hold", locked, keys)
	}
}
