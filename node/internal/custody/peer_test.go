package custody_test

import (
	"testing"
	"time"
)

func TestAMemberThatWasOnlySlowCostsNoNewStream(t *testing.T) {
	w := newWorld(1, scenario{promise: greaterStands}, newKeys(), noFlaw)
	w.start()
	w.flow()
	w.grow(1)
	w.runUntil("the cluster settled", w.settled)
	m, slow := w.members[0], w.members[1]
	before := m.best(slow.Name)
	w.pause(slow, 4*time.Second)
	w.runUntil("it was passed over", func() bool { return m.silent[slow.Name] })
	w.runUntil("the cluster settled", w.settled)
	if w.failure != nil || before.closed {
		t.Errorf("failure: %v; stream closed: %v", w.failure, before.closed)
	}
}

func TestAForgottenMemberLeavesNothingInMemory(t *testing.T) {
	w := newWorld(1, scenario{promise: greaterStands}, newKeys(), noFlaw)
	w.start()
	w.grow(4)
	for range 5 {
		w.runUntil("the cluster settled", w.settled)
		w.retire([]*member{w.members[1]})
		w.grow(1)
	}
	elder := w.members[0].machine
	w.runUntil("the leavers were forgotten", func() bool { return len(elder.Roster()) == len(w.members) })
	if n := elder.Strays(); w.failure != nil || n > 0 {
		t.Errorf("failure: %v; %d pointers to forgotten members", w.failure, n)
	}
}
