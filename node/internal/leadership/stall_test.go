package leadership_test

import (
	"testing"
	"time"

	"github.com/ringfence/ringfence/node/internal/leadership"
)

func TestStreamsThatEndedDuringAStallAreNotHeldAgainstTheOthers(t *testing.T) {
	w := newWorld(1, scenario{promises: promises{soundLinks: true}}, noFlaw)
	w.start()
	w.flow()
	w.grow(2)
	w.runUntil("the cluster settled", w.settled)
	m := w.members[0]
	w.pause(m, 3*time.Second)
	for range 4 {
		for _, other := range w.members[1:] {
			w.on(m, func(now time.Duration) { m.machine.Broken(now, other.Name) })
		}
	}
	w.runFor(3 * time.Second)
	if w.runUntil("the cluster settled", w.settled); w.failure != nil {
		t.Error(w.failure)
	}
}

// A member that wakes just before its timeout may ask before its own late answer has arrived.
func TestAMemberThatIsAboutToSuspectAnotherSaysThatItStandsIn(t *testing.T) {
	for overdue, want := range map[time.Duration]bool{10 * time.Millisecond: false, 200 * time.Millisecond: true} {
		w := newWorld(1, scenario{promises: promises{soundLinks: true}}, noFlaw)
		w.start()
		w.grow(1)
		w.runUntil("the cluster settled", w.settled)
		stalled, other := w.members[0], w.members[1]
		w.pause(stalled, time.Second)
		w.on(other, func(now time.Duration) { other.machine.Expect(now, stalled.Name, 0) })
		w.runFor(overdue)
		resp := other.machine.Handle(w.now+other.skew, stalled.Member, leadership.Request{Seq: 1 << 20})
		if answering := len(other.answering()); resp.StandsIn != want || answering != 2 {
			t.Errorf("with an answer owed for %v, StandsIn is %v, and %d members answer", overdue, resp.StandsIn, answering)
		}
	}
}
