package disk

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/internal/store"
)

// writing runs a test in made-up time, with a member whose disk is up to date.
func writing(t *testing.T, name string, test func(*testing.T, *member)) {
	inBubble(t, name, func(t *testing.T) {
		m := start(t, filepath.Join(t.TempDir(), "state"))
		pass(time.Second)
		m.faults.syncs.Store(0)
		test(t, m)
	})
}

func TestWhenChangesAreWritten(t *testing.T) {
	writing(t, "plain ones within a second", func(t *testing.T, m *member) {
		for range 300 {
			m.chargeKeys(1, 1)
			if pass(10 * time.Millisecond); m.writer.Lag() > gap {
				t.Fatalf("the disk lags by %v", m.writer.Lag())
			}
		}
		if got, syncs := m.reborn().used(plain, "0"), m.faults.syncs.Load(); got < 230 || syncs > 5 {
			t.Errorf("after 3 s the disk has %d of 300 charges, from %d syncs", got, syncs)
		}
		if m.close(); m.reborn().used(plain, "0") != 300 || m.writer.Lag() != 0 {
			t.Errorf("after Close the disk has %d of 300 charges, and lags by %v", m.reborn().used(plain, "0"), m.writer.Lag())
		}
	})
	writing(t, "Durable ones and the roster at once", func(t *testing.T, m *member) {
		began := time.Now()
		for range 3 {
			must(t, m.chargeDurably("key", 2))
		}
		m.writer.SetRoster([]uint64{5})
		synctest.Wait()
		if r := m.reborn(); r.used(billed, "key") != 6 || !slices.Equal(r.roster, []uint64{5}) || time.Since(began) > 0 {
			t.Errorf("after %v the disk has %d of 6, and the roster %v", time.Since(began), r.used(billed, "key"), r.roster)
		}
	})
	writing(t, "Durable ones together", func(t *testing.T, m *member) {
		m.slowSyncs(20 * time.Millisecond)
		var callers sync.WaitGroup
		for c := range 16 {
			callers.Go(func() {
				for range 10 {
					if err := m.chargeDurably(strconv.Itoa(c), 1); err != nil {
						t.Error(err)
					}
				}
			})
		}
		if callers.Wait(); m.faults.syncs.Load() > 21 {
			t.Errorf("160 calls took %d syncs", m.faults.syncs.Load())
		}
	})
	writing(t, "nothing while idle", func(t *testing.T, m *member) {
		if pass(time.Minute); m.faults.syncs.Load() > 0 {
			t.Errorf("there were %d syncs", m.faults.syncs.Load())
		}
	})
}

func TestStateAgesWhileAllIsDown(t *testing.T) {
	writing(t, "", func(t *testing.T, m *member) {
		m.chargeKeys(1, 1)
		m.close()
		if pass(plain.Limits[0].Per - time.Second); m.reborn().used(plain, "0") != 1 {
			t.Error("the window has ended early")
		}
		if pass(time.Second); m.reborn().used(plain, "0") != 0 {
			t.Error("the window has not ended")
		}
	})
}

func TestAnErrorThatPassesRefusesNothing(t *testing.T) {
	for _, op := range []string{"write", "sync"} {
		writing(t, op, func(t *testing.T, m *member) {
			must(t, m.chargeDurably("before", 1))
			m.faults.fail(op, 1, syscall.ENOMEM)
			must(t, m.chargeDurably("during", 1))
			must(t, m.chargeDurably("after", 1))
			r := m.reborn()
			for _, key := range []string{"before", "during", "after"} {
				if r.used(billed, key) != 1 {
					t.Errorf("the disk has %d for %q", r.used(billed, key), key)
				}
			}
			if wantText(t, m.log.String(), syscall.ENOMEM.Error()); len(m.segments()) != 2 {
				t.Errorf("the segments are %v", m.segments())
			}
		})
	}
}

func TestAFailingDiskRefusesOnlyDurableChangesAndRecovers(t *testing.T) {
	always := func(op string, err error) func(*member) func() {
		return func(m *member) func() { m.faults.fail(op, -1, err); return m.faults.mend }
	}
	for cause, fail := range map[string]func(*member) (mend func()){
		syscall.ENOSPC.Error():        always("write", syscall.ENOSPC),
		syscall.EIO.Error():           always("sync", syscall.EIO),
		"a write has not ended in 3s": func(m *member) func() { return m.hang("sync") },
	} {
		writing(t, cause, func(t *testing.T, m *member) {
			mend := fail(m)
			for range 10 {
				m.chargeKeys(1, 1)
				pass(time.Second)
			}
			err := m.chargeDurably("key", 1)
			if wantError(t, err, m.dir, cause); !errors.Is(err, store.ErrDisk) || m.used(billed, "key") != 0 {
				t.Errorf("%v is not ErrDisk, or the call was counted", err)
			}
			if log := m.log.String(); m.writer.Lag() != 10*time.Second || strings.Count(log, "level=ERROR") != 1 || len(m.segments()) != 1 {
				t.Errorf("the disk lags by %v, the segments are %v, and the log has: %s", m.writer.Lag(), m.segments(), log)
			}

			mend()
			pass(2 * time.Second)
			must(t, m.chargeDurably("key", 1))
			if wantText(t, m.log.String(), "written again"); m.reborn().used(plain, "0") != 10 || m.writer.Lag() != 0 {
				t.Errorf("the disk has %d of 10 charges, and lags by %v", m.reborn().used(plain, "0"), m.writer.Lag())
			}
		})
	}
}

func TestWhatIsLostWhileRunningIsWrittenAgain(t *testing.T) {
	for loss, lose := range map[string]func(*member) error{
		"segment deleted":   func(m *member) error { return os.Remove(m.onlySegment()) },
		"segment cut":       func(m *member) error { return os.Truncate(m.onlySegment(), 1000) },
		"directory deleted": func(m *member) error { return os.RemoveAll(m.dir) },
		"segment replaced": func(m *member) error {
			path := m.onlySegment()
			zeros := make([]byte, len(files(m.t, m.dir)[path]))
			return errors.Join(os.Remove(path), os.WriteFile(path, zeros, 0o600))
		},
	} {
		for when, then := range map[string]func(*member){
			"idle": func(m *member) {
				pass(2 * time.Second)
				m.onlySegment()
				_, err := newMember(m.t, m.dir).open(m.t.Context())
				wantError(m.t, err, "another process holds it")
			},
			"busy":    func(m *member) { must(m.t, m.chargeDurably("key", 1)); pass(time.Second) },
			"leaving": func(m *member) { m.writer.Leave(); pass(2 * time.Second) },
			"closing": (*member).close,
		} {
			writing(t, loss+" while "+when, func(t *testing.T, m *member) {
				m.chargeKeys(100, 3)
				m.writer.SetRoster([]uint64{5})
				pass(time.Second)
				must(t, lose(m))
				then(m)
				wantText(t, m.log.String(), "level=ERROR", "written again from memory")
				if r := m.reborn(); r.keysWith(100, 3) != 100 || r.id != m.writer.dir.ID() || !slices.Equal(r.roster, []uint64{5}) {
					t.Errorf("the disk has %d keys, the id %d and the roster %v", r.keysWith(100, 3), r.id, r.roster)
				}
			})
		}
	}
}

func TestADirectoryThatAnotherHasTakenIsNotWritten(t *testing.T) {
	writing(t, "", func(t *testing.T, m *member) {
		must(t, os.RemoveAll(m.dir))
		other := start(t, m.dir)
		pass(10 * time.Second)
		wantError(t, m.chargeDurably("key", 1), "another process holds it")
		other.onlySegment()
		other.close()
		pass(5 * time.Second)
		must(t, m.chargeDurably("key", 1))
	})
}

func TestCloseDoesNotWaitLongForADisk(t *testing.T) {
	for want, test := range map[string]struct {
		failure        error
		deadline, most time.Duration
	}{
		syscall.ENOSPC.Error():  {syscall.ENOSPC, time.Hour, 0},
		"a write has not ended": {nil, time.Hour, hangAfter},
		"deadline exceeded":     {nil, time.Second, time.Second + lastWrite},
	} {
		writing(t, want, func(t *testing.T, m *member) {
			if m.faults.fail("write", -1, test.failure); test.failure == nil {
				defer m.hang("write")()
			}
			m.chargeKeys(1, 1)
			ctx, cancel := context.WithTimeout(t.Context(), test.deadline)
			defer cancel()
			began := time.Now()
			m.closed = true
			if wantError(t, m.writer.Close(ctx), want); time.Since(began) > test.most {
				t.Errorf("Close took %v, want %v at most", time.Since(began), test.most)
			}
		})
	}
}

func TestCloseTakesTheTimeThatTheStateNeeds(t *testing.T) {
	writing(t, "", func(t *testing.T, m *member) {
		m.chargeKeys(manyKeys, 1)
		pass(time.Second)
		must(t, os.RemoveAll(m.dir))
		m.slowSyncs(2 * time.Second)
		began := time.Now()
		if m.close(); time.Since(began) < 2*hangAfter || m.reborn().keysWith(manyKeys, 1) != manyKeys {
			t.Errorf("after %v the disk has %d keys", time.Since(began), m.reborn().keysWith(manyKeys, 1))
		}
	})
}
