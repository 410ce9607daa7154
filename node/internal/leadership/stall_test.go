package leadership_test

import (
	"testing"
	"time"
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
