package disk

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/ringfence/ringfence/internal/logtest"
	"github.com/ringfence/ringfence/internal/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testCluster = "sample"

var errTest = errors.New("a fault of the test's")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("got %q, want %q in it", text, part)
		}
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", parts)
	}
	wantText(t, err.Error(), parts...)
}

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// files gives all that a directory has, by path.
func files(t testing.TB, dir string) map[string][]byte {
	entries, err := os.ReadDir(dir)
	must(t, err)
	all := map[string][]byte{}
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		all[path], err = os.ReadFile(path)
		must(t, err)
	}
	return all
}

// member is a store that is alone, and its directory.
type member struct {
	*store.Store
	t      testing.TB
	dir    string
	slack  int64
	log    logtest.Book
	faults faults
	writer *Writer
	closed bool

	// Of one that is reborn:
	id     uint64
	roster []uint64
}

func newMember(t testing.TB, dir string) *member {
	return &member{Store: newStore(), t: t, dir: dir, slack: slackBytes}
}

func (m *member) open(ctx context.Context) (*Dir, error) {
	return open(ctx, m.dir, testCluster, m.log.Logger(slog.LevelInfo), m.Store, m.faults.open)
}

func start(t testing.TB, dir string) *member { return newMember(t, dir).start() }

func (m *member) start() *member {
	m.t.Helper()
	d, err := m.open(m.t.Context())
	must(m.t, err)
	d.journal.slack = m.slack
	m.writer = d.Follow(m.Store)
	m.t.Cleanup(m.close)
	return m.lead()
}

func (m *member) close() {
	if m.t.Helper(); !m.closed {
		m.closed = true
		must(m.t, m.writer.Close(context.Background()))
	}
}

// reborn is a member that has what the directory has now, as if m had crashed.
func (m *member) reborn() *member {
	r, all := newMember(m.t, m.dir), files(m.t, m.dir)
	j := NewJournal(r.Store, testCluster, slackBytes, rand.Uint64)
	var names []string
	for path := range all {
		names = append(names, filepath.Base(path))
	}
	for _, s := range Segments(names) {
		loss, err := j.Read(s, bytes.NewReader(all[filepath.Join(m.dir, s.Name)]))
		if must(m.t, err); loss.Damaged > 0 {
			m.t.Errorf("%s is damaged: %+v", s.Name, loss)
		}
	}
	r.id, r.roster = j.ID(), j.Roster()
	return r.lead()
}

func (m *member) segments() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files(m.t, m.dir))), func(path string) bool { return !strings.HasSuffix(path, ".seg") })
}

func (m *member) onlySegment() string {
	m.t.Helper()
	segments := m.segments()
	if len(segments) != 1 {
		m.t.Fatalf("the segments are %v, want one", segments)
	}
	return segments[0]
}

// hang has one kind of operation wait.
func (m *member) hang(op string) (resume func()) {
	resumed := make(chan struct{})
	m.faults.set(func(got, _ string) error {
		if got == op {
			<-resumed
		}
		return nil
	})
	return func() {
		close(resumed)
		synctest.Wait()
	}
}

func (m *member) slowSyncs(d time.Duration) {
	m.faults.set(func(op, path string) error {
		if op == "sync" && strings.HasSuffix(path, ".seg") {
			time.Sleep(d)
		}
		return nil
	})
}

// chargeKeys charges the plain keys below a number.
func (m *member) chargeKeys(keys int, cost int64) {
	for i := range keys {
		must(m.t, m.charge(plain, strconv.Itoa(i), cost))
	}
}

func (m *member) chargeDurably(key string, cost int64) error { return m.charge(billed, key, cost) }

// keysWith counts the plain keys below a number that have some usage.
func (m *member) keysWith(keys int, used int64) (n int) {
	for i := range keys {
		if m.used(plain, strconv.Itoa(i)) == used {
			n++
		}
	}
	return n
}
