package admin

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ringfence/ringfence/node"
)

func TestEventsAmendAListOfLocks(t *testing.T) {
	walked := time.Now()
	list := lockList{at: walked, locks: []lockRow{{"freed", 60_000}, {"long", 60_000}, {"over", 4000}, {"relocked", 60_000}}}
	before := slices.Clone(list.locks)
	event := func(second time.Duration, kind node.EventKind, policy, key string) node.Event {
		return node.Event{Kind: kind, Policy: policy, Key: key, At: walked.Add(second * time.Second), For: 10 * time.Second}
	}
	got := list.amended("api", []node.Event{
		event(4, node.EventLock, "api", "relocked"),
		event(3, node.EventReset, "api", "relocked"),
		event(2, node.EventPenalty, "api", "\xff"),
		event(2, node.EventLock, "api", "long"),
		event(1, node.EventUnlock, "api", "freed"),
		event(1, node.EventLock, "login", "another policy's"),
		event(1, node.EventPause, "api", "paused"),
		event(-1, node.EventLock, "api", "before the walk"),
	}).page("", 0, 10, walked.Add(5*time.Second))
	if diff := cmp.Diff([]lockRow{{"esc:%FF", 7000}, {"long", 55_000}, {"relocked", 9000}}, got.Locks); diff != "" || got.Total != 3 {
		t.Errorf("%d in all, %s", got.Total, diff)
	}
	if !slices.Equal(before, list.locks) {
		t.Error("the list that other requests share was changed")
	}
}

func TestPagesOfLocks(t *testing.T) {
	list := lockList{at: time.Now(), locks: []lockRow{{"Ax", 1}, {"ay", 1}, {"b", 1}, {"c", 1}, {"da", 1}}}
	for _, c := range []struct {
		filter             string
		offset, wantOffset int
		want               []lockRow
	}{
		{"", 0, 0, list.locks[:2]}, {"", 2, 2, list.locks[2:4]}, {"", 99, 4, list.locks[4:]}, {"", -1, 0, list.locks[:2]},
		{"a", 0, 0, list.locks[:2]}, {"a", 2, 2, list.locks[4:]}, {"z", 2, 0, nil},
	} {
		if got := list.page(c.filter, c.offset, 2, list.at); got.Total != 5 || got.Offset != c.wantOffset || !slices.Equal(got.Locks, c.want) {
			t.Errorf("%q from %d gave %+v", c.filter, c.offset, got)
		}
	}
}
