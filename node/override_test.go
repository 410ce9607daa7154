package node_test

import (
	"bytes"
	"context"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// usualSite runs members that have the default PeerTimeout.
func usualSite(t *testing.T, size int) *site {
	s := newSite(t, size)
	s.cfg.PeerTimeout = 0
	for i := range size {
		s.start(i)
	}
	settle(t, s.nodes)
	return s
}

// obeyed waits a second at most for every member to apply a quota to the policy "api", which is written with 10.
func obeyed(t *testing.T, nodes []*node.Node, quota int64) {
	t.Helper()
	poll.Within(t, time.Second, "every member applies a quota of "+strconv.FormatInt(quota, 10), func() bool {
		return !slices.ContainsFunc(nodes, func(n *node.Node) bool { return quotaAt(t, n) != quota })
	})
}

func quotaAt(t *testing.T, n *node.Node) int64 {
	t.Helper()
	d, err := newLimiter(t, n, hourly("api", 10)).AllowN(t.Context(), "probe", 0)
	must(t, err)
	return d.Quota
}

func TestEveryMemberObeysAnOverride(t *testing.T) {
	s := usualSite(t, 3)
	l := newLimiter(t, s.nodes[1], limiter.Policy{Name: "api"})
	doubled := limiter.Override{Mode: limiter.ModeEnforce, Scale: 2, For: limiter.Forever}
	must(t, l.Override(node.WithCaller(t.Context(), "ops"), doubled))
	if got := s.nodes[1].Overrides(); !reflect.DeepEqual(got, map[string]limiter.Override{"api": doubled}) {
		t.Errorf("the member that set it has %+v", got)
	}
	obeyed(t, s.nodes, 20)
	var events []node.Event
	for _, r := range s.nodes[0].Survey(t.Context()) {
		if events = append(events, r.Events...); r.Stats.Overrides["api"] != doubled {
			t.Errorf("%s reports %+v", r.Member.Name, r.Stats.Overrides)
		}
	}
	if len(events) != 1 || events[0].Kind != node.EventOverride || events[0].Override != doubled || events[0].Caller != "ops" || events[0].Detail != "enforce, scale 2" {
		t.Errorf("the events are %+v", events)
	}
	awaitLog(t, &s.log, "a policy is overridden")

	must(t, newLimiter(t, s.nodes[2], hourly("api", 10)).ClearOverride(t.Context()))
	obeyed(t, s.nodes, 10)
	awaitLog(t, &s.log, "override has ended")

	must(t, l.Override(t.Context(), limiter.Override{Scale: 3, For: time.Second}))
	obeyed(t, s.nodes, 30)
	poll.Until(t, "it has run out", func() bool { return len(s.nodes[1].Overrides()) == 0 })
	obeyed(t, s.nodes, 10)
}

func TestAnOverrideOvertakesShortcutsAndLines(t *testing.T) {
	nodes := cluster(t, 2, node.Config{})
	p, key := hourly("api", 10), keyOwnedBy(nodes[1], "api")
	p.Lease = true
	l := newLimiter(t, nodes[0], p)
	poll.Until(t, "a denial is remembered", func() bool { return !allow(t, l, key).Allowed && nodes[0].Stats().Remembered > 0 })
	must(t, l.Override(t.Context(), limiter.Override{Mode: limiter.ModeOff, For: time.Hour}))
	if d := allow(t, l, key); !d.Allowed || d.Reason != limiter.OK {
		t.Errorf("switched off: %+v", d)
	}
	poll.Equal(t, "the overrides that the other member knows", func() int { return len(nodes[1].Overrides()) }, 1)
	must(t, l.ClearOverride(t.Context()))
	poll.Equal(t, "the overrides that the other member knows", func() int { return len(nodes[1].Overrides()) }, 0)

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Hour)
	var waiters sync.WaitGroup
	defer waiters.Wait()
	defer cancel()
	admitted := make(chan error, 2)
	for _, n := range nodes {
		through := newLimiter(t, n, p)
		waiters.Go(func() {
			_, err := through.Wait(ctx, key, 9, "")
			admitted <- err
		})
	}
	poll.Equal(t, "those in line", func() int { return nodes[1].Stats().Waiting }, 2)
	must(t, l.Override(t.Context(), limiter.Override{Scale: 100, For: time.Hour}))
	poll.Equal(t, "the waits that have ended", func() int { return len(admitted) }, 2)
	must(t, <-admitted)
	must(t, <-admitted)
}

func TestADryRunIsCountedApart(t *testing.T) {
	n := cluster(t, 1, node.Config{})[0]
	l := newLimiter(t, n, hourly("api", 0))
	allow(t, l, "k")
	must(t, l.Override(t.Context(), limiter.Override{Mode: limiter.ModeDryRun, For: time.Hour}))
	reason := allow(t, l, "k").Reason
	want := []node.DecisionCount{{Policy: "api", Reason: reason, Count: 1}, {Policy: "api", Reason: reason, Count: 1, DryRun: true}}
	if got := n.Stats().Decisions; !slices.Equal(got, want) {
		t.Errorf("%+v", got)
	}
}

func TestAnOverrideOutlivesADeployAndAStopOfAll(t *testing.T) {
	testmode.Long(t)
	s := usualSite(t, 3)
	must(t, newLimiter(t, s.nodes[0], hourly("api", 10)).Override(t.Context(), limiter.Override{Scale: 2, For: time.Hour}))
	banAll(t, s.nodes[0], someKeys)
	for i := range s.dirs {
		s.dirs[i] = t.TempDir()
		if joiner := s.start(i); quotaAt(t, joiner) != 20 || joiner.Stats().Bans != someKeys {
			t.Fatalf("a member started with %+v and %d bans", joiner.Overrides(), joiner.Stats().Bans)
		}
		must(t, s.nodes[0].Close())
		s.nodes = s.nodes[1:]
	}
	s.awaitDisks()
	s.crash()
	s.start(2, 0, 1)
	obeyed(t, s.nodes, 20)
	awaitBans(t, s.nodes, someKeys)
}

func TestAnOldDiskUndoesNoClearOrUnlock(t *testing.T) {
	testmode.Long(t)
	s := usualSite(t, 2)
	l := newLimiter(t, s.nodes[0], hourly("api", 10))
	must(t, l.Override(t.Context(), limiter.Override{Scale: 2, For: limiter.Forever}))
	banAll(t, s.nodes[0], 2)
	s.awaitDisks()
	crash(s.nodes[1])
	s.nodes = s.nodes[:1]
	settle(t, s.nodes)
	must(t, l.ClearOverride(t.Context()))
	must(t, l.Unlock(t.Context(), "0"))
	must(t, l.Reset(t.Context(), "1"))

	if back := s.start(1); quotaAt(t, back) != 10 || back.Stats().Bans != 0 {
		t.Errorf("it came back with %+v and %d bans", back.Overrides(), back.Stats().Bans)
	}
	settle(t, s.nodes)
	if obeyed(t, s.nodes, 10); lockedOf(t, s.nodes[0], hourly("api", 10), 2) != 0 {
		t.Error("a ban has come back")
	}
}

func TestAnImportReachesEveryMember(t *testing.T) {
	from := cluster(t, 1, node.Config{})[0]
	must(t, newLimiter(t, from, hourly("api", 10)).Override(t.Context(), limiter.Override{Scale: 2, For: time.Hour}))
	banAll(t, from, someKeys)
	var file bytes.Buffer
	must(t, from.Export(t.Context(), &file))
	nodes := cluster(t, 3, node.Config{})
	must(t, nodes[0].Import(t.Context(), &file))
	obeyed(t, nodes, 20)
	awaitBans(t, nodes, someKeys)
}
