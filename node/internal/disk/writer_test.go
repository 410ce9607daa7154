package disk

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

// memory is a volume that can fail and hang.
type memory struct {
	mu      sync.Mutex
	head    []byte
	batches map[uint64][]byte
	writes  int
	failure error
	hang    chan struct{}
}

func (v *memory) name() string { return "/disk/state.db" }
func (v *memory) Close()       {}

func (v *memory) set(failure error, hang chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.failure, v.hang = failure, hang
}

func (v *memory) write(w *Write) error {
	v.mu.Lock()
	hang := v.hang
	v.mu.Unlock()
	if hang != nil {
		<-hang
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.writes++; v.failure == nil {
		v.head, v.batches[w.Number] = w.Head, bytes.Clone(w.Batch)
		maps.DeleteFunc(v.batches, func(number uint64, _ []byte) bool { return number < w.First })
	}
	return v.failure
}

// reborn is a member that starts from the volume as it is now.
func (v *memory) reborn(t *testing.T) *member {
	v.mu.Lock()
	defer v.mu.Unlock()
	im := NewImage(testCluster, time.Now().UnixNano())
	for _, number := range slices.Sorted(maps.Keys(v.batches)) {
		im.AddBatch(number, v.batches[number])
	}
	im.AddHead(v.head)
	must(t, errors.Join(im.End(), im.Damage))
	return newMember(t, nil).hold().restore(im)
}

// writing runs a test in made-up time, with a member whose disk is up to date.
func writing(t *testing.T, test func(*testing.T, *member, *memory, *Writer)) {
	synctest.Test(t, func(t *testing.T) {
		m, v := newMember(t, nil), &memory{batches: map[uint64][]byte{}}
		w := follow(v, m.Store, m.owed, testCluster, m.log.Logger(slog.LevelInfo))
		defer func() {
			if !isClosed(w.closing) {
				must(t, w.Close(context.Background()))
			}
		}()
		m.hold()
		pass(time.Second)
		test(t, m, v, w)
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestTheDiskIsLessThanASecondBehind(t *testing.T) {
	writing(t, func(t *testing.T, m *member, v *memory, w *Writer) {
		before := v.writes
		for range 300 {
			m.try(call(store.OpAllow, plain, "key", 1))
			if pass(10 * time.Millisecond); w.Lag() > gap {
				t.Fatalf("the disk lags by %v", w.Lag())
			}
		}
		if got := v.reborn(t).used(plain, "key"); got < 300-int64(gap/(10*time.Millisecond)) || v.writes-before > 8 {
			t.Errorf("after 3 s the disk has %d of 300 charges, from %d writes", got, v.writes-before)
		}
		must(t, w.Close(t.Context()))
		if got := v.reborn(t).used(plain, "key"); got != 300 || w.Lag() != 0 {
			t.Errorf("after Close the disk has %d of 300 charges, and lags by %v", got, w.Lag())
		}
	})
}

func TestDurableChangesAreWrittenAtOnce(t *testing.T) {
	writing(t, func(t *testing.T, m *member, v *memory, _ *Writer) {
		began := time.Now()
		for range 3 {
			must(t, m.Do(t.Context(), call(store.OpAllow, billed, "key", 2)))
		}
		saved := make(chan struct{})
		_, err := m.owed.Try(call(store.OpAllow, billed, "key", 5), func() { close(saved) })
		must(t, err)
		<-saved
		if got := v.reborn(t).used(billed, "key"); got != 11 || time.Since(began) > 0 {
			t.Errorf("after %v the disk has %d of 11", time.Since(began), got)
		}
	})
}

func TestWindowsAndLocksAgeWhileAllIsDown(t *testing.T) {
	writing(t, func(t *testing.T, m *member, v *memory, w *Writer) {
		m.try(call(store.OpAllow, plain, "key", 1))
		lock := call(store.OpLock, plain, "key", 0)
		lock.For = 2 * time.Hour
		m.try(lock)
		for range 3000 {
			m.try(call(store.OpAllow, capped, "key", 1))
		}
		must(t, w.Close(t.Context()))

		pass(45 * time.Minute)
		m = v.reborn(t)
		if st := m.status(plain, "key"); st.LockedFor != 75*time.Minute || st.Usage[0].ResetAfter != 15*time.Minute || m.used(capped, "key") != 3000 {
			t.Errorf("after 45 minutes the key is %+v, and %d slots are held", st, m.used(capped, "key"))
		}
		pass(75 * time.Minute)
		if got := v.reborn(t).Stats().Keys; got != 0 {
			t.Errorf("after two hours %d keys are restored", got)
		}
	})
}

func TestAnIDIsRememberedThroughARestart(t *testing.T) {
	writing(t, func(t *testing.T, m *member, v *memory, _ *Writer) {
		once := func(admission uint64) *store.Call {
			c := call(store.OpAllow, billed, "key", 2)
			c.More = &store.More{Once: c.OnceID("id"), Admission: admission}
			return c
		}
		must(t, m.Do(t.Context(), once(1)))
		m = v.reborn(t)
		if m.try(once(2)); m.used(billed, "key") != 2 {
			t.Errorf("the key has used %d, want 2", m.used(billed, "key"))
		}
	})
}

func TestAFailingDiskRefusesOnlyDurableChanges(t *testing.T) {
	for cause, fail := range map[string]func(*memory) (mend func()){
		"read-only file system": func(v *memory) func() {
			v.set(syscall.EROFS, nil)
			return func() { v.set(nil, nil) }
		},
		"a write has not ended in 3s": func(v *memory) func() {
			hang := make(chan struct{})
			v.set(nil, hang)
			return func() { close(hang) }
		},
	} {
		writing(t, func(t *testing.T, m *member, v *memory, w *Writer) {
			mend := fail(v)
			for range 10 {
				must(t, m.Do(t.Context(), call(store.OpAllow, plain, "key", 1)))
				pass(time.Second)
			}
			_, fellBack := m.owed.Try(call(store.OpAllow, billed, "key", 1), nil)
			for _, err := range []error{m.Do(t.Context(), call(store.OpAllow, billed, "key", 1)), fellBack} {
				if wantError(t, err, v.name(), cause); !errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrInDoubt) {
					t.Errorf("%v is not a plain ErrUnavailable", err)
				}
			}
			if log := m.log.String(); w.Lag() != 10*time.Second || strings.Count(log, cause) != 1 || m.used(billed, "key") != 0 {
				t.Errorf("the disk lags by %v, the Durable key has used %d, and the log has: %s", w.Lag(), m.used(billed, "key"), log)
			}

			mend()
			pass(2 * time.Second)
			must(t, m.Do(t.Context(), call(store.OpAllow, billed, "key", 1)))
			if got := v.reborn(t).used(plain, "key"); got != 10 || w.Lag() != 0 || !strings.Contains(m.log.String(), "written again") {
				t.Errorf("the disk has %d of 10 charges and lags by %v, and the log has: %s", got, w.Lag(), &m.log)
			}
		})
	}
}

func TestCloseDoesNotWaitLongForADisk(t *testing.T) {
	for _, test := range []struct {
		failure        error
		deadline, most time.Duration
		want           string
	}{
		{syscall.ENOSPC, time.Hour, 0, "/disk/state.db: no space left on device"},
		{nil, time.Hour, hangAfter + lastWrite, "/disk/state.db: a write has not ended"},
		{nil, time.Second, time.Second + lastWrite, "deadline exceeded"},
	} {
		writing(t, func(t *testing.T, m *member, v *memory, w *Writer) {
			if v.set(test.failure, nil); test.failure == nil {
				hang := make(chan struct{})
				defer close(hang)
				v.set(nil, hang)
			}
			m.try(call(store.OpAllow, plain, "key", 1))
			ctx, cancel := context.WithTimeout(t.Context(), test.deadline)
			defer cancel()
			began := time.Now()
			if wantError(t, w.Close(ctx), test.want); time.Since(began) > test.most {
				t.Errorf("Close took %v, want %v at most", time.Since(began), test.most)
			}
		})
	}
}

func TestAFileStaysInProportionToTheState(t *testing.T) {
	const keys, slack = 5000, 64 << 10
	m, v := newMember(t, nil), &memory{batches: map[uint64][]byte{}}
	j := NewJournal(m.Store, m.owed, testCluster, slack, func() {})
	m.hold()
	_, err := m.owed.Try(call(store.OpAllow, billed, "owed", 5), func() {})
	must(t, err)
	size := func() (n int) {
		for _, b := range v.batches {
			n += len(b)
		}
		return n
	}
	charge := func(p *rule.Policy, from, n int) {
		for i := range n {
			m.try(call(store.OpAllow, p, strconv.Itoa((from+i)%keys), 1))
		}
		writeAll(t, j, v)
	}
	charge(plain, 0, keys)
	state := size()
	for round := range 200 {
		// Most keys lie idle for half of the time, and must be kept all the same.
		if charge(plain, 500*round*min(round/100, 1), 500); size() > 4*state+slack {
			t.Fatalf("in round %d the file has %d bytes, for a state of %d", round, size(), state)
		}
	}
	reborn := v.reborn(t)
	if first, last, owed := reborn.used(plain, "0"), reborn.used(plain, "4999"), reborn.used(billed, "owed"); first != 111 || last != 11 || owed != 5 {
		t.Errorf("the keys have used %d, %d and %d, want 111, 11 and 5", first, last, owed)
	}
}
