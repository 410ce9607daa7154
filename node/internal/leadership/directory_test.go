package leadership_test

import (
	"slices"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/route"
)

func TestAMemberBackFromAPauseIsNotAskedWhileItsStandInLeads(t *testing.T) {
	checked := 0
	for seed := range 20 {
		w := newWorld(seed, scenario{}, noFlaw)
		w.start()
		w.flow()
		w.grow(2)
		w.runUntil("the cluster settled", w.settled)
		paused, caller, standIn := w.members[0], w.members[1], w.members[2]
		w.pause(paused, 5*time.Second)
		w.runFor(5*time.Second - time.Millisecond)
		for range 5000 {
			w.runFor(100 * time.Microsecond)
			if !slices.ContainsFunc(caller.machine.Roster(), func(s leadership.Standing) bool { return s.Suspect }) {
				break
			}
		}
		for p := range partitions {
			search := route.Search{Directory: caller.machine.Directory(), Call: &store.Call{Partition: p}}
			if standIn.machine.Directory().Leads(p) && paused.machine.Directory().Leads(p) {
				if checked++; search.Start() != standIn.Name {
					t.Errorf("seed %d: a call for partition %d would go to the stale primary", seed, p)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("no partition had two primaries")
	}
}
