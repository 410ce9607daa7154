package disk

import (
	"bytes"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/state"
)

// journal follows m with no directory. Every salt is testSalt.
func (m *member) journal() *Journal {
	j := NewJournal(m.Store, testCluster, slackBytes, func() uint64 { return testSalt })
	j.Begin()
	j.Follow(func() {})
	m.lead()
	return j
}

func TestADeltaIsOneFrameAndALongSnapshotIsMany(t *testing.T) {
	const keys = 200
	m := newMember(t, "")
	j := m.journal()
	for i, n := 0, 0; n < keys; i++ {
		if key := strconv.Itoa(i); partition.Of(partition.Hash(plain.NameHash, key)) == 0 {
			must(t, m.charge(plain, key, 1))
			n++
		}
	}
	// The first write has the changes, and then the first compaction's snapshot.
	var records []int
	_, _, err := j.framing.scan(bytes.NewReader(j.Next(false).Data), testSalt, func(f frame) error {
		if f.partition == headPartition {
			return nil
		}
		records = append(records, 0)
		for range state.Records(f.body) {
			records[len(records)-1]++
		}
		return state.CheckRecords(f.body)
	})
	if must(t, err); len(records) < 4 || records[0] != keys || records[1] > keys/2 {
		t.Errorf("the frames have %v records", records)
	}
}

func TestAClockThatIsSetBackProlongsNothing(t *testing.T) {
	var written *Write
	synctest.Test(t, func(t *testing.T) {
		pass(24 * time.Hour)
		m := newMember(t, "")
		j := m.journal()
		m.chargeKeys(1, 1)
		written = j.Next(false)
	})
	synctest.Test(t, func(t *testing.T) { // a day earlier
		m := newMember(t, "")
		_, err := NewJournal(m.Store, testCluster, slackBytes, func() uint64 { return 1 }).Read(written.Segments[0], bytes.NewReader(written.Data))
		must(t, err)
		before := m.lead().used(plain, "0")
		if pass(time.Hour); before != 1 || m.used(plain, "0") != 0 {
			t.Errorf("the key had used %d, and an hour later %d", before, m.used(plain, "0"))
		}
	})
}

func TestALeaverDeletesNothingThoughItsCompactionEnds(t *testing.T) {
	for _, leaves := range []bool{false, true} {
		j := newMember(t, "").journal()
		if j.Next(false); leaves {
			j.Leave()
		}
		if _, compacted := j.Written(nil); compacted == leaves {
			t.Errorf("leaving is %v, and compacted is %v", leaves, compacted)
		}
	}
}
