package disk

import (
	"slices"
	"testing"
	"time"
)

// manyKeys take a compaction several steps.
const manyKeys = 30_000

func (m *member) diskBytes() (n int64) {
	for _, content := range files(m.t, m.dir) {
		n += int64(len(content))
	}
	return n
}

func TestSegmentsStayInProportionToTheState(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		const slack = 64 << 10
		m := newMember(t, t.TempDir())
		m.slack = slack
		m.start().chargeKeys(someKeys, 1)
		pass(time.Second)
		state := m.diskBytes()
		for round := range 50 {
			m.chargeKeys(someKeys/2, 1) // the rest lie idle, and must be kept all the same
			if pass(time.Second); m.diskBytes() > 3*state+slack {
				t.Fatalf("in round %d the segments have %d bytes, for a state of %d", round, m.diskBytes(), state)
			}
		}
		if r := m.reborn(); r.keysWith(someKeys, 51) != someKeys/2 || r.keysWith(someKeys, 1) != someKeys/2 {
			t.Errorf("the disk has %d busy and %d idle keys", r.keysWith(someKeys, 51), r.keysWith(someKeys, 1))
		}
	})
}

func TestWhatHasExpiredLeavesTheDiskWithinADay(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		m := newMember(t, t.TempDir())
		j := m.journal()
		m.chargeKeys(someKeys, 1)
		for _, idle := range []time.Duration{0, compactEvery - time.Second, time.Second} {
			pass(idle)
			m.Sweep()
			w := j.Next(false)
			if obsolete, _ := j.Written(nil); w.Create != (idle == time.Second) || w.Create && (len(obsolete) != 1 || len(w.Data) > 1000) {
				t.Errorf("after %v more, %d bytes are written to %s, and %v are obsolete", idle, len(w.Data), w.Name, obsolete)
			}
		}
	})
}

// compacting runs a test with a member that is one step into its first compaction.
func compacting(t *testing.T, name string, test func(t *testing.T, m *member, older []string)) {
	inBubble(t, name, func(t *testing.T) {
		m := start(t, t.TempDir())
		pass(time.Second)
		m.chargeKeys(manyKeys, 1)
		m.close()
		older := m.segments()
		m = start(t, m.dir)
		pass(0)
		test(t, m, older)
	})
}

func TestACompaction(t *testing.T) {
	wantAll := func(t *testing.T, m *member) {
		t.Helper()
		if got := m.reborn().keysWith(manyKeys, 1); got != manyKeys {
			t.Errorf("the disk has %d of %d keys", got, manyKeys)
		}
	}
	compacting(t, "holds up no Durable change, and deletes only at its end", func(t *testing.T, m *member, older []string) {
		before, began := m.diskBytes(), time.Now()
		if must(t, m.chargeDurably("key", 1)); time.Since(began) > 0 || m.diskBytes()-before > 1000 || !slices.Contains(m.segments(), older[0]) {
			t.Errorf("a change took %v and %d bytes, and the segments are %v", time.Since(began), m.diskBytes()-before, m.segments())
		}
		<-m.writer.Compacted()
		m.onlySegment()
		wantAll(t, m)
	})
	compacting(t, "goes on past a failed sync", func(t *testing.T, m *member, older []string) {
		m.faults.fail("sync", 3, errTest)
		if <-m.writer.Compacted(); slices.Contains(m.segments(), older[0]) {
			t.Errorf("the segments are %v", m.segments())
		}
		wantAll(t, m)
	})
	compacting(t, "is given up by Close", func(t *testing.T, m *member, _ []string) {
		before := m.diskBytes()
		if m.close(); m.diskBytes() != before {
			t.Errorf("the segments went from %d to %d bytes", before, m.diskBytes())
		}
		wantAll(t, m)
	})
	compacting(t, "is given up by a leaver, which starts no other", func(t *testing.T, m *member, _ []string) {
		before := m.segments()
		m.writer.Leave()
		m.dropAll()
		pass(time.Minute)
		if m.close(); len(m.segments()) != len(before) {
			t.Errorf("the segments were %v, and are %v", before, m.segments())
		}
		wantAll(t, m)
	})
}
