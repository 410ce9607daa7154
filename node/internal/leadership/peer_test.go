package leadership_test

import (
	"slices"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/node/internal/leadership"
)

func TestAMemberThatWasOnlySlowCostsNoNewStream(t *testing.T) {
	w := newWorld(1, scenario{}, noFlaw)
	w.start()
	w.flow()
	w.grow(1)
	w.runUntil("the cluster settled", w.settled)
	m, slow := w.members[0], w.members[1]
	before := m.best(slow.Name)
	w.pause(slow, 4*time.Second)
	w.runUntil("it was suspected", func() bool { return m.suspect[slow.Name] })
	w.runUntil("the cluster settled", w.settled)
	if w.failure != nil || before.closed {
		t.Errorf("failure: %v; stream closed: %v", w.failure, before.closed)
	}
}

func TestAForgottenMemberLeavesNothingInMemory(t *testing.T) {
	w := newWorld(1, scenario{}, noFlaw)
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

func TestAMemberThatVanishedIsMissedForAStatedTime(t *testing.T) {
	w := newWorld(1, scenario{}, noFlaw)
	w.start()
	w.grow(1)
	w.runUntil("the cluster settled", w.settled)
	m, gone := w.members[0], w.members[1]
	w.kill(gone)
	w.runFor(leadership.MissedFor - time.Second)
	if roster := m.machine.Roster(); len(roster) != 2 || !roster[1].Suspect || m.machine.Knows(gone.Name) {
		t.Errorf("just before the time is up: %+v", roster)
	}
	if w.runFor(time.Minute); len(m.machine.Roster()) != 1 || w.failure != nil {
		t.Errorf("afterwards: %+v; failure: %v", m.machine.Roster(), w.failure)
	}
}

func TestPartitionsWithNoCopyLeftAreCountedAsLost(t *testing.T) {
	for seed := range 20 {
		w := newWorld(seed, scenario{}, noFlaw)
		w.start()
		w.grow(2)
		w.runUntil("the cluster settled", w.settled)
		last := w.members[0].machine
		before := last.Stats()
		for _, m := range slices.Clone(w.members[1:]) {
			w.kill(m)
		}
		w.runUntil("the cluster settled", w.settled)
		if lost := last.Stats().Lost; before.Lost != 0 || lost != int64(partitions-before.Held-before.BackedUp) {
			t.Errorf("seed %d: it had %+v, and counts %d lost", seed, before, lost)
		}
	}
}

func TestAJoinStormMovesEachPartitionAboutOnce(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	const seeds = 5
	var moves int64
	for seed := range seeds {
		w := newWorld(seed, scenario{}, noFlaw)
		w.start()
		w.runUntil("the cluster settled", w.settled)
		w.flow()
		for range 40 {
			w.start()
		}
		if w.runUntil("the cluster settled", w.settled); w.failure != nil {
			t.Fatalf("seed %d: %v", seed, w.failure)
		}
		for _, m := range w.members {
			moves += m.machine.Stats().HandOvers
		}
	}
	if each := float64(moves) / seeds / partitions; each >= 2 {
		t.Errorf("a partition moved %.1f times", each)
	}
}

func TestARequestThatIsStuckMovesToAStreamThatWorks(t *testing.T) {
	w := newWorld(1, scenario{promises: promises{soundLinks: true}}, noFlaw)
	w.start()
	w.flow()
	w.grow(1)
	w.runUntil("the cluster settled", w.settled)
	m, other := w.members[0], w.members[1]
	m.best(other.Name).via = &member{dead: true}
	w.on(m, func(now time.Duration) { m.machine.Ping(now, other.Name) })
	w.runFor(peerTimeout / 2)
	w.on(m, func(now time.Duration) {
		direct := &stream{w: w, from: m, to: other.Name}
		m.streams = append(m.streams, direct)
		m.reached(direct, now)
	})
	if w.runFor(5 * time.Second); w.failure != nil || !m.best(other.Name).proven {
		t.Errorf("failure: %v; answered on the new stream: %v", w.failure, m.best(other.Name).proven)
	}
}

func TestTheMembersOfALostZoneAreMissedTogether(t *testing.T) {
	for seed := range 10 {
		w := newWorld(seed, scenario{}, noFlaw)
		w.zones = 2
		w.start()
		w.grow(9)
		w.runUntil("the cluster settled", w.settled)
		w.runFor(5 * time.Second)
		m, lost := w.members[0], 0
		for _, other := range slices.Clone(w.members) {
			if other.zone != m.zone {
				w.remove(other, true)
				if lost++; lost == 1 {
					w.on(m, func(now time.Duration) { m.machine.Expect(now, other.Name, 0) })
				}
			}
		}
		if w.runFor(3 * peerTimeout); len(m.answering()) != len(w.members) {
			t.Errorf("seed %d: it counts on %d members, of the %d left", seed, len(m.answering()), len(w.members))
		}
	}
}

func TestANewcomerCountsAsLostWhatMembersThatItNeverMetHad(t *testing.T) {
	for seed := range 20 {
		w := newWorld(seed, scenario{}, noFlaw)
		w.start()
		w.grow(2)
		w.runUntil("the cluster settled", w.settled)
		last, gone := w.members[0], slices.Clone(w.members[1:])
		before := last.machine.Stats()
		w.kill(gone...)
		newcomer := w.start()
		newcomer.machine.See(w.now+newcomer.skew, last.gossip)
		w.runUntil("the cluster settled", w.settled)
		if lost := last.machine.Stats().Lost + newcomer.machine.Stats().Lost; lost != int64(partitions-before.Held-before.BackedUp) {
			t.Errorf("seed %d: it had %+v, and the two count %d lost", seed, before, lost)
		}
	}
}

func TestACallFindsThePrimaryThatANewcomerHasYetToMeet(t *testing.T) {
	tried := 0
	for seed := range 20 {
		w := newWorld(seed, scenario{}, noFlaw)
		w.start()
		w.grow(1)
		w.runUntil("the cluster settled", w.settled)
		via, primary, newcomer := w.members[0], w.members[1], w.start()
		w.cut[way{newcomer, primary}], w.cut[way{primary, newcomer}] = true, true
		w.learn(newcomer, via)
		w.runFor(100 * time.Millisecond)
		for _, k := range w.keys {
			if via.machine.Directory().Preferred(k.partition) != newcomer.Name || !primary.machine.Directory().Leads(k.partition) {
				continue
			}
			tried++
			c, served := &call{via: via, Call: store.Call{Op: store.OpMerge, Policy: k.policy, Partition: k.partition, More: &store.More{}}}, false
			w.route(c, func(_ *try, err error) { served = err == nil })
			if w.runFor(200 * time.Millisecond); !served {
				t.Errorf("seed %d: partition %d has found no primary", seed, k.partition)
			}
			break
		}
	}
	if tried == 0 {
		t.Error("no newcomer was preferred for a partition of the primary")
	}
}
