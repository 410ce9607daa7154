package disk

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

const someKeys = 1000

// closedDir gives a directory with one segment, in which each of someKeys keys has used 3.
func closedDir(t *testing.T) (dir, segment string, id uint64) {
	m := start(t, t.TempDir())
	m.writer.SetRoster([]uint64{8, 9})
	pass(time.Second)
	m.chargeKeys(someKeys, 3)
	m.close()
	return m.dir, m.onlySegment(), m.writer.dir.ID()
}

// asAfterACrash gives a closed segment the name that it had while it was written.
func asAfterACrash(t *testing.T, segment string) string {
	open := segment[:strings.LastIndex(segment, "-")] + ".seg"
	must(t, os.Rename(segment, open))
	return open
}

func TestDamageIsLoggedAndCostsOnlyItsFrames(t *testing.T) {
	flip := func(at func([]byte) int) func([]byte) []byte {
		return func(b []byte) []byte { b[at(b)] ^= 1; return b }
	}
	cut := func(b []byte) []byte { return b[:len(b)*99/100+1] }
	lastFrame := func(b []byte) int { return bytes.LastIndex(b, b[:8]) }
	for name, test := range map[string]struct {
		damage  func([]byte) []byte
		crashed bool
		level   string
		most    int // keys lost
	}{
		"cut at 99%":                {cut, false, "ERROR", someKeys/100 + 3},
		"cut after a crash":         {func(b []byte) []byte { return b[:len(b)-1] }, true, "WARN", 3},
		"cut between frames":        {func(b []byte) []byte { return b[:lastFrame(b)] }, false, "ERROR", 3},
		"a bit of the first salt":   {flip(func([]byte) int { return 0 }), true, "ERROR", 0},
		"a bit of the newest head":  {flip(func(b []byte) int { return bytes.LastIndex(b, []byte("roster")) }), true, "ERROR", 0},
		"a bit of the last length":  {flip(func(b []byte) int { return lastFrame(b) + lengthAt + 1 }), true, "ERROR", 3},
		"a bit of the last records": {flip(func(b []byte) int { return len(b) - 10 }), true, "ERROR", 3},
		"a block of zeros":          {func(b []byte) []byte { clear(b[8192:][:4096]); return b }, true, "ERROR", 100},
	} {
		inBubble(t, name, func(t *testing.T) {
			dir, segment, id := closedDir(t)
			if test.crashed {
				segment = asAfterACrash(t, segment)
			}
			damaged := test.damage(files(t, dir)[segment])
			must(t, os.WriteFile(segment, damaged, 0o600))

			m := start(t, dir)
			wantText(t, m.log.String(), "level="+test.level, segment)
			if lost := someKeys - m.keysWith(someKeys, 3); lost > test.most {
				t.Errorf("%d keys were lost, want %d at most", lost, test.most)
			}
			if d := m.writer.dir; d.ID() != id || !slices.Equal(d.Roster(), []uint64{8, 9}) {
				t.Errorf("the id is %d, want %d, and the roster is %v", d.ID(), id, d.Roster())
			}
			<-m.writer.Compacted()
			m.onlySegment()
			if aside := files(t, dir)[segment+damagedSuffix]; bytes.Equal(aside, damaged) != (test.level == "ERROR") {
				t.Errorf("%d bytes were set aside", len(aside))
			}
		})
	}
}

func TestAStartThatFailsTouchesNoFile(t *testing.T) {
	for name, fault := range map[string]func(op string, n int) bool{
		"open":         func(op string, _ int) bool { return op == "open" },
		"first read":   func(op string, _ int) bool { return op == "read" },
		"a later read": func(_ string, n int) bool { return n == 5 },
		"write":        func(op string, _ int) bool { return op == "write" },
		"sync":         func(op string, _ int) bool { return op == "sync" },
	} {
		inBubble(t, name, func(t *testing.T) {
			dir, _, _ := closedDir(t)
			before, m, n := files(t, dir), newMember(t, dir), 0
			m.faults.set(func(op, _ string) error {
				if n++; fault(op, n) {
					return syscall.EIO
				}
				return nil
			})
			if _, err := m.open(t.Context()); !errors.Is(err, syscall.EIO) || !strings.Contains(err.Error(), dir) {
				t.Errorf("got %v", err)
			}
			if !maps.EqualFunc(before, files(t, dir), bytes.Equal) || m.log.String() != "" {
				t.Errorf("the files have changed, or the log has: %s", &m.log)
			}
			if got := start(t, dir).keysWith(someKeys, 3); got != someKeys {
				t.Errorf("the next start has %d keys", got)
			}
		})
	}
}

func TestADirectoryThatCannotBeSyncedWillDo(t *testing.T) {
	for _, err := range []error{syscall.EINVAL, syscall.ENOTSUP, syscall.EACCES} {
		inBubble(t, err.Error(), func(t *testing.T) {
			m := newMember(t, filepath.Join(t.TempDir(), "new"))
			m.faults.set(func(op, path string) error {
				if op == "sync" && !strings.HasSuffix(path, ".seg") {
					return err
				}
				return nil
			})
			must(t, m.start().chargeDurably("key", 1))
		})
	}
}

func TestADirectoryThatIsNotOursIsRefusedByName(t *testing.T) {
	for want, head := range map[string]string{
		`written by the cluster "other", and this member is of "sample"`: `{"format":2,"cluster":"other","id":1}`,
		"it is of format 3, and this release reads up to 2":              `{"format":3,"cluster":{}}`,
	} {
		content := framingOf("other").append(nil, frame{partition: headPartition, body: []byte(head)})
		setSalt(content, testSalt)
		dir, name := t.TempDir(), "state-000001-0123456789abcdef.seg"
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		_, err := newMember(t, dir).open(t.Context())
		if !errors.Is(err, spec.ErrInvalid) {
			t.Fatalf("%v is not ErrInvalid", err)
		}
		if wantText(t, err.Error(), dir, name, want); len(files(t, dir)) != 2 {
			t.Errorf("the directory has %v", slices.Collect(maps.Keys(files(t, dir))))
		}
	}
}

func TestAnotherClustersRecordsAreNotTakenWithoutTheirHead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, segment, _ := closedDir(t)
		must(t, os.WriteFile(segment, bytes.ReplaceAll(files(t, dir)[segment], []byte("format"), []byte("??????")), 0o600))
		other := newMember(t, dir)
		d, err := Open(t.Context(), dir, "other", other.log.Logger(slog.LevelInfo), other.Store)
		must(t, err)
		defer d.Close()
		if got := other.lead().keysWith(someKeys, 3); got != 0 {
			t.Errorf("%d keys were restored", got)
		}
	})
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, others := t.TempDir(), []string{"state-000001.db", "state-000001-00000000000000ff.seg.damaged", "notes.seg", lockName}
		for _, name := range others {
			must(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600))
		}
		m := start(t, dir)
		<-m.writer.Compacted()
		m.close()
		for _, name := range others {
			if got := files(t, dir)[filepath.Join(dir, name)]; string(got) != name || m.log.String() != "" {
				t.Errorf("%s has %q, and the log has: %s", name, got, &m.log)
			}
		}
	})
}

func TestADirectoryIsForOneMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		first, err := newMember(t, dir).open(t.Context())
		must(t, err)
		_, err = newMember(t, dir).open(t.Context())
		wantError(t, err, filepath.Join(dir, lockName), "another process holds it")
		first.Close()
		first.Close()
		if second, other := start(t, dir).writer.dir, start(t, t.TempDir()).writer.dir; second.ID() != first.ID() || other.ID() == first.ID() {
			t.Errorf("the id was %d and is %d, and another directory's is %d", first.ID(), second.ID(), other.ID())
		}
	})
}

func TestOpeningLastsAsLongAsItMakesProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, _, _ := closedDir(t)
		m, began := newMember(t, dir), time.Now()
		m.faults.set(func(op, _ string) error {
			if op == "read" {
				time.Sleep(stallLimit / 2)
			}
			return nil
		})
		if got := m.start().keysWith(someKeys, 3); got != someKeys || time.Since(began) < 5*stallLimit {
			t.Errorf("%d keys were restored in %v", got, time.Since(began))
		}
	})
}

func TestOpeningADiskThatHangsEnds(t *testing.T) {
	for want, deadline := range map[string]time.Duration{"deadline exceeded": time.Second, "it has not answered in 1m0s": time.Hour} {
		inBubble(t, want, func(t *testing.T) {
			dir, _, _ := closedDir(t)
			m := newMember(t, dir)
			resume := m.hang("read")
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			defer cancel()
			_, err := m.open(ctx)
			wantError(t, err, dir, want)
			resume()
			start(t, dir) // the directory has been let go
		})
	}
}

// BenchmarkOpen starts with a million keys on disk.
func BenchmarkOpen(b *testing.B) {
	const keys = 1_000_000
	m := start(b, b.TempDir())
	<-m.writer.Compacted()
	m.writer.Leave()
	m.chargeKeys(keys, 1)
	m.close()
	for b.Loop() {
		m = newMember(b, m.dir)
		d, err := Open(b.Context(), m.dir, testCluster, m.log.Logger(slog.LevelInfo), m.Store)
		must(b, err)
		d.Close()
	}
	if got := m.lead().used(plain, strconv.Itoa(keys-1)); got != 1 {
		b.Errorf("the last key has used %d", got)
	}
}
