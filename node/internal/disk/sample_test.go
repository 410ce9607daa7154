package disk

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"
)

var writeSample = flag.Bool("write-sample", false, "write testdata/format-2, which must never change once it is released")

func TestTheSampleOfFormat2OpensWhole(t *testing.T) {
	const sample = "testdata/format-2"
	if *writeSample {
		inBubble(t, "write", func(t *testing.T) {
			must(t, os.RemoveAll(sample))
			m := start(t, sample)
			<-m.writer.Compacted()
			m.chargeKeys(10, 3)
			must(t, m.chargeDurably("alice", 40))
			m.writer.SetRoster([]uint64{8, 1 << 63})
			m.close()
			must(t, os.Remove(sample+"/"+lockName))
		})
	}
	inBubble(t, "read", func(t *testing.T) {
		pass(time.Minute) // every bubble starts at the same time
		m := newMember(t, sample).reborn()
		if m.keysWith(10, 3) != 10 || m.used(billed, "alice") != 40 || !slices.Equal(m.roster, []uint64{8, 1 << 63}) {
			t.Errorf("%d keys and a usage of %d were restored, and the roster is %v", m.keysWith(10, 3), m.used(billed, "alice"), m.roster)
		}
	})
}
