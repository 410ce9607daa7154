package node_test

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func TestSurveyReportsOnEveryMember(t *testing.T) {
	const key = "not text: \xff"
	nodes := cluster(t, 3, node.Config{Zone: " east "})
	other, gone := self(nodes[1]).Name, self(nodes[2]).Name
	if err := newLimiter(t, nodes[1], hourly("api", 1)).Lock(t.Context(), key, time.Hour); err != nil {
		t.Fatal(err)
	}
	crash(nodes[2])
	settle(t, nodes[:2])

	reports := nodes[0].Survey(t.Context())
	if len(reports) != 3 || !reports[0].Member.Self {
		t.Fatalf("%+v", reports)
	}
	for _, r := range reports {
		switch {
		case r.Member.Zone != "east":
			t.Errorf("%+v", r.Member)
		case r.Member.Name == gone:
			if !errors.Is(r.Err, limiter.ErrUnavailable) {
				t.Errorf("of the member that crashed: %v", r.Err)
			}
		case r.Err != nil || r.Stats.Members != 2 || len(r.Missing) != 1 || r.Missing[0].Member.Name != gone:
			t.Errorf("%+v", r)
		case r.Member.Name == other && (len(r.Events) != 1 || r.Events[0].Key != key):
			t.Errorf("events: %+v", r.Events)
		case r.Member.Name == other && !slices.Equal(r.Policies, []string{"api"}):
			t.Errorf("policies: %q", r.Policies)
		}
	}
}

func TestAFloodOfOneKindOfEventPushesOutNoOther(t *testing.T) {
	n := cluster(t, 1, node.Config{})[0]
	p := hourly("api", 1)
	p.Penalty.Lock = time.Minute
	l := newLimiter(t, n, p)
	if err := l.Lock(t.Context(), "by hand", time.Hour); err != nil {
		t.Fatal(err)
	}
	for i := range 600 {
		key := strconv.Itoa(i)
		allow(t, l, key)
		allow(t, l, key)
		if err := l.Pause(t.Context(), key, time.Second); err != nil {
			t.Fatal(err)
		}
	}
	events, counts := n.Survey(t.Context())[0].Events, map[node.EventKind]int{}
	for _, e := range events {
		counts[e.Kind]++
	}
	want := map[node.EventKind]int{node.EventLock: 1, node.EventPenalty: 25, node.EventPause: 25}
	if !maps.Equal(counts, want) || events[0].Key != "by hand" || events[len(events)-1].Key != "599" {
		t.Errorf("%v, from %+v to %+v", counts, events[0], events[len(events)-1])
	}
}
