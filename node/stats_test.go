package node_test

import (
	"log/slog"
	"slices"
	"strconv"
	"testing"

	"github.com/ringfence/ringfence/internal/logtest"
	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/ring"
)

func TestStatsCountDecisionsWhereTheyWereAsked(t *testing.T) {
	nodes := cluster(t, 2, node.Config{})
	l := newLimiter(t, nodes[0], hourly("api", 2))
	for range 3 {
		allow(t, l, keyOwnedBy(nodes[0], "api"))
		allow(t, l, keyOwnedBy(nodes[1], "api"))
	}
	st := nodes[0].Stats()
	want := []node.DecisionCount{{"api", limiter.OK, 4, false}, {"api", limiter.Limited, 2, false}}
	if !slices.Equal(st.Decisions, want) || st.Forwards != 3 || st.ForwardLatency.Count != 3 || st.Keys != 1 {
		t.Errorf("got %+v", st)
	}
	if other := nodes[1].Stats(); len(other.Decisions) > 0 || other.Keys != 1 {
		t.Errorf("the other has %+v", other)
	}
	poll.Until(t, "each has a copy", func() bool { return nodes[0].Stats().Copies == 1 && nodes[1].Stats().Copies == 1 })
}

func TestStatsFollowCustody(t *testing.T) {
	var log logtest.Book
	nodes := cluster(t, 3, node.Config{Logger: log.Logger(slog.LevelInfo)})
	poll.Until(t, "each partition has one copy", func() bool {
		return nodes[0].Stats().BackedUp+nodes[1].Stats().BackedUp+nodes[2].Stats().BackedUp == ring.Partitions
	})
	before := nodes[2].Stats()
	if err := nodes[2].Close(); err != nil {
		t.Fatal(err)
	}
	if after := nodes[2].Stats(); after.HandOvers-before.HandOvers != int64(before.Held) {
		t.Errorf("it held %d, and handed over %d", before.Held, after.HandOvers-before.HandOvers)
	}
	settle(t, nodes[:2])
	if text := log.String(); text != "" {
		t.Errorf("all was well, but the log has:\n%s", text)
	}

	lost := nodes[1].Stats().Held
	crash(nodes[1])
	settle(t, nodes[:1])
	if st := nodes[0].Stats(); st.Takeovers != int64(lost) || st.Silent != 1 || st.Merges != 0 {
		t.Errorf("after %d partitions lost their holder: %+v", lost, st)
	}
	awaitLog(t, &log, "does not answer")
}

func TestPolicyNamesInStatsAreBounded(t *testing.T) {
	n := start(t, node.Config{})
	for i := range 1000 {
		allow(t, newLimiter(t, n, hourly(strconv.Itoa(i), 1)), "k")
	}
	if counts := n.Stats().Decisions; len(counts) != 257 || counts[0] != (node.DecisionCount{Count: 1000 - 256}) {
		t.Errorf("%d counts, the first %+v", len(counts), counts[0])
	}
}

func TestCopiesCountTowardsMaxKeys(t *testing.T) {
	var log logtest.Book
	nodes := cluster(t, 2, node.Config{MaxKeys: 500, Logger: log.Logger(slog.LevelInfo)})
	l := newLimiter(t, nodes[0], hourly("api", 1))
	for i := range 3000 {
		allow(t, l, strconv.Itoa(i))
	}
	added := 0
	for _, n := range nodes {
		poll.Until(t, "it is full, with copies too", func() bool {
			// Both may have evicted for one burst, and left room. Single keys fill that.
			added++
			allow(t, l, "late-"+strconv.Itoa(added))
			st := n.Stats()
			return st.Copies > 0 && st.Keys+st.Copies == 500 && st.Evictions > 0
		})
	}
	awaitLog(t, &log, "MaxKeys")
}
