package disk

import (
	"compress/gzip"
	"errors"
	"flag"
	"io"
	"os"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

var newSample = flag.String("new-sample", "", "where to write a sample of a new format; those there are never change")

// sampledAt is when the samples were written.
var sampledAt = time.Date(2026, time.March, 14, 12, 0, 0, 0, time.UTC)

func clockAt(t time.Time, mono time.Duration) func() rule.Now {
	return func() rule.Now { return rule.Now{Mono: mono, Wall: t.UnixNano()} }
}

func sampleOnce(admission uint64) *store.Call {
	c := call(store.OpAllow, billed, "acme", 40)
	c.More = &store.More{Once: c.OnceID("order-1"), Admission: admission}
	return c
}

func writeSample(t *testing.T, path string) {
	m := newMember(t, clockAt(sampledAt, time.Hour))
	d, err := m.open(t.TempDir())
	must(t, err)
	defer d.Close()
	j := NewJournal(m.Store, m.owed, testCluster, slackBytes, func() {})
	lock := call(store.OpLock, plain, "\xffeve", 0)
	lock.For = time.Hour
	for _, c := range []*store.Call{
		call(store.OpAllow, plain, "alice", 3), call(store.OpAllow, plain, "alice", 4), lock, sampleOnce(1),
		call(store.OpAllow, capped, "job", 2), call(store.OpAllow, plain, "bob", 1), call(store.OpReset, plain, "bob", 0),
	} {
		m.TakeOver(c.Partition, 0)
		m.Follow(c.Partition, nil)
		m.try(c)
		writeAll(t, j, d)
	}
	_, err = m.owed.Try(call(store.OpAllow, billed, "acme", 2), func() {})
	must(t, err)
	writeAll(t, j, d)

	content, err1 := os.ReadFile(d.name())
	out, err2 := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	must(t, errors.Join(err1, err2))
	packed := gzip.NewWriter(out)
	_, err = packed.Write(content)
	must(t, errors.Join(err, packed.Close(), out.Close()))
}

func TestEveryFormatOpens(t *testing.T) {
	if *newSample != "" {
		writeSample(t, *newSample)
	}
	for _, sample := range []string{"testdata/format-1.db.gz"} {
		packed, err := os.Open(sample)
		must(t, err)
		defer packed.Close()
		unpacked, err := gzip.NewReader(packed)
		must(t, err)
		content, err := io.ReadAll(unpacked)
		must(t, err)
		_, path := dirWith(t, content)

		later := sampledAt.Add(5 * time.Minute)
		im := NewImage(testCluster, later.UnixNano())
		must(t, errors.Join(readFile(path, im), im.End(), im.Damage))
		m := newMember(t, clockAt(later, time.Second)).hold().restore(im)
		m.try(sampleOnce(2))
		got := [...]int64{m.used(plain, "alice"), m.used(plain, "bob"), m.used(billed, "acme"), m.used(capped, "job")}
		if want, locked := [...]int64{7, 0, 42, 2}, m.status(plain, "\xffeve").LockedFor; got != want || locked != 55*time.Minute {
			t.Errorf("%s has the usages %v and a lock of %v, want %v and 55m", sample, got, locked, want)
		}
	}
}
