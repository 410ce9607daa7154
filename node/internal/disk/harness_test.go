package disk

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ringfence/ringfence/internal/logtest"
	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/arrears"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testCluster = "sample"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func policyOf(terms rule.Terms) *rule.Policy {
	p, err := rule.NewPolicy(terms)
	if err != nil {
		panic(err)
	}
	return p
}

var (
	plain  = policyOf(rule.Terms{Name: "plain", Limits: []rule.Limit{{Kind: rule.Fixed, N: 1e9, Per: time.Hour}}})
	billed = policyOf(rule.Terms{Name: "billed", Limits: []rule.Limit{{Kind: rule.Calendar, N: 1e9, Unit: rule.Month}}, Durable: true})
	capped = policyOf(rule.Terms{Name: "capped", Limits: []rule.Limit{{Kind: rule.Concurrent, N: 5000, Per: time.Hour}}})
)

// member is a store that holds every partition alone, and its arrears.
type member struct {
	*store.Store
	t    testing.TB
	owed *arrears.Book
	log  logtest.Book
}

// newMember holds nothing until hold. A nil clock is the system's.
func newMember(t testing.TB, clock func() rule.Now) *member {
	fallback := store.New(store.Config{MaxKeys: 1000, HoldAll: true, Clock: clock})
	return &member{
		Store: store.New(store.Config{MaxKeys: 100_000, Clock: clock, CommitTimeout: time.Hour}),
		t:     t, owed: arrears.New(fallback, rand.Uint64),
	}
}

func (m *member) hold() *member {
	for p := range partition.Count {
		m.TakeOver(p, 0)
		m.Follow(p, nil)
	}
	return m
}

func call(op store.Op, p *rule.Policy, key string, cost int64) *store.Call {
	c := &store.Call{Op: op, Ask: rule.Ask{Cost: cost, Slot: rand.Uint64() | 1}}
	c.Address(p, key)
	return c
}

// try makes a call, and does not wait for it to be safe.
func (m *member) try(c *store.Call) *store.Call {
	m.t.Helper()
	_, err := m.Try(c, m.Now(true))
	must(m.t, err)
	return c
}

func (m *member) status(p *rule.Policy, key string) *store.Status {
	m.t.Helper()
	return m.try(call(store.OpStatus, p, key, 0)).Detail.Status
}

func (m *member) used(p *rule.Policy, key string) int64 { return m.status(p, key).Usage[0].Used }

func (m *member) restore(images ...*Image) *member {
	r := NewRestore(m.Store, images)
	for _, p := range r.Owed() {
		bundles, delivered := r.Bundles(p)
		for i := range bundles {
			m.try(&store.Call{Op: store.OpMerge, Partition: p, More: &store.More{Bundle: &bundles[i]}})
		}
		delivered()
	}
	return m
}

func (m *member) open(dir string) (*Dir, error) {
	return Open(context.Background(), dir, testCluster, m.log.Logger(slog.LevelInfo))
}

// writeAll brings a volume up to date.
func writeAll(t testing.TB, j *Journal, v volume) {
	t.Helper()
	for w := j.Next(false); w != nil; w = j.Next(false) {
		must(t, v.write(w))
		j.Written(nil)
	}
}

const (
	batches      = 20
	keysPerBatch = 40
)

// written gives a file in which each of batches*keysPerBatch keys has used 3.
func written(t testing.TB) []byte {
	m := newMember(t, nil)
	d, err := m.open(t.TempDir())
	must(t, err)
	defer d.Close()
	j := NewJournal(m.Store, m.owed, testCluster, slackBytes, func() {})
	for i := range batches * keysPerBatch {
		c := call(store.OpAllow, plain, strconv.Itoa(i), 3)
		m.TakeOver(c.Partition, 0)
		if m.try(c); i%keysPerBatch == keysPerBatch-1 {
			writeAll(t, j, d)
		}
	}
	content, err := os.ReadFile(d.name())
	must(t, err)
	return content
}

// dirWith gives a new directory that has one file of an earlier run, and that file's path.
func dirWith(t testing.TB, content []byte) (dir, path string) {
	dir = t.TempDir()
	path = filepath.Join(dir, "state-000001.db")
	must(t, os.WriteFile(path, content, 0o600))
	return dir, path
}

func (im *Image) keys() (n int) {
	for _, c := range im.shelves {
		if c != nil {
			n += c.records.Keys()
		}
	}
	return n
}
