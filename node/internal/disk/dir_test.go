package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}

func names(t *testing.T, dir string) (all []string) {
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, e := range entries {
		all = append(all, e.Name())
	}
	return all
}

func wantFile(t *testing.T, path string, want []byte) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s has changed: %v", path, err)
	}
}

func TestAFileStaysUntilItIsRestored(t *testing.T) {
	content := written(t)
	dir, path := dirWith(t, content)
	must(t, os.WriteFile(filepath.Join(dir, "notes.txt"), nil, 0o600))
	for range 3 {
		d, err := newMember(t, nil).open(dir)
		must(t, err)
		d.Tidy()
		d.Close()
		wantFile(t, path, content)
	}

	m := newMember(t, nil).hold()
	d, err := m.open(dir)
	must(t, err)
	defer d.Close()
	m.restore(d.Images()...)
	d.Tidy()
	if got, want := names(t, dir), []string{"notes.txt", lockName, "state-000005.db"}; !slices.Equal(got, want) {
		t.Errorf("the directory has %v, want %v", got, want)
	}
	if got := m.Stats().Keys; got != batches*keysPerBatch || m.log.String() != "" {
		t.Errorf("%d keys were restored, and the log has: %s", got, &m.log)
	}
}

func TestADirectoryIsForOneMember(t *testing.T) {
	t.Parallel()
	dir, m := t.TempDir(), newMember(t, nil)
	d, err := m.open(dir)
	must(t, err)
	_, err = m.open(dir)
	wantError(t, err, filepath.Join(dir, lockName), "another process holds it")
	d.Close()
	d, err = m.open(dir)
	must(t, err)
	d.Close()
}

func TestAFileThatIsNotOursToReadIsLeftAlone(t *testing.T) {
	for want, h := range map[string]head{
		`written by the cluster "other", and this member is of "sample"`: {format, 1, 1, "other"},
		"it is of format 2, and this release reads up to 1":              {format + 1, 1, 1, testCluster},
	} {
		dir, path := dirWith(t, nil)
		f, err := openFile(path, false)
		must(t, err)
		must(t, f.write(&Write{Head: h.encode()}))
		f.close()
		content, err := os.ReadFile(path)
		must(t, err)

		_, err = newMember(t, nil).open(dir)
		if wantError(t, err, path, want); !errors.Is(err, rule.ErrInvalid) {
			t.Errorf("%v is not ErrInvalid", err)
		}
		wantFile(t, path, content)
	}
}

func TestADirectoryThatIsAFile(t *testing.T) {
	_, path := dirWith(t, nil)
	_, err := newMember(t, nil).open(path)
	wantError(t, err, path, "not a directory")
}

func TestADamagedLockIsReplaced(t *testing.T) {
	good := written(t)
	for _, content := range [][]byte{[]byte("text"), good[:2*pageBytes], append(bytes.Clone(good[:2*pageBytes]), make([]byte, len(good))...)} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, lockName), content, 0o600))
		d, err := newMember(t, nil).open(dir)
		must(t, err)
		d.Close()
	}
}

func TestADamagedFileIsSalvagedAndSetAside(t *testing.T) {
	good := written(t)
	flipped := bytes.Clone(good)
	flipped[bytes.Index(good, []byte("plain417"))] ^= 1
	for name, test := range map[string]struct {
		content     []byte
		cause       string
		least, most int // keys
	}{
		"empty":       {[]byte{}, "it is empty", 0, 0},
		"foreign":     {bytes.Repeat([]byte("text "), 5000), "invalid database", 0, 0},
		"cut":         {good[:5*pageBytes+100], "it is cut short", 0, batches*keysPerBatch - 1},
		"cut to meta": {good[:2*pageBytes], "it is cut short", 0, 0},
		"one bit":     {flipped, "batch 11 is damaged", (batches - 1) * keysPerBatch, (batches - 1) * keysPerBatch},
	} {
		t.Run(name, func(t *testing.T) {
			dir, path := dirWith(t, test.content)
			m := newMember(t, nil).hold()
			d, err := m.open(dir)
			must(t, err)
			defer d.Close()
			m.restore(d.Images()...)
			d.Tidy()

			wantError(t, errors.New(m.log.String()), "level=ERROR", path, test.cause)
			wantFile(t, path+damagedSuffix, test.content)
			if got := m.Stats().Keys; got < test.least || got > test.most {
				t.Errorf("%d keys were restored, want %d to %d", got, test.least, test.most)
			}
		})
	}
}

// readDamaged wants no panic, and no loss that goes unnoticed. bbolt takes a damaged meta page for
// a commit that never ended, so the last batch may go without a word.
func readDamaged(t *testing.T, path string, content []byte, metaIntact bool) {
	must(t, os.WriteFile(path, content, 0o600))
	im := NewImage(testCluster, 0)
	if err := readFile(path, im); err != nil {
		if !isDamage(err) {
			t.Fatalf("%v is not taken for damage", err)
		}
		return
	}
	least := batches * keysPerBatch
	if !metaIntact {
		least -= keysPerBatch
	}
	if err := im.End(); err != nil || im.Damage == nil && im.keys() < least {
		t.Fatalf("%d keys were read with no damage found: %v", im.keys(), err)
	}
}

func TestDamageToTheTreeIsFound(t *testing.T) {
	good := written(t)
	_, path := dirWith(t, nil)
	seed := rand.Uint64()
	t.Log("seed", seed)
	r := rand.New(rand.NewPCG(seed, 0))
	for range 500 {
		content := bytes.Clone(good)
		page := r.IntN(len(good) / pageBytes)
		content[page*pageBytes+r.IntN(1<<(3+r.IntN(8)))] = byte(r.Uint32() >> r.IntN(32))
		readDamaged(t, path, content, page > 1)
	}
}

func TestAPageThatPointsToItselfIsFound(t *testing.T) {
	content := written(t)
	for id := 2; id < len(content)/pageBytes; id++ {
		page := content[id*pageBytes:]
		binary.NativeEndian.PutUint16(page[8:], branchPage)
		binary.NativeEndian.PutUint64(page[pageHeadBytes+8:], uint64(id))
	}
	_, path := dirWith(t, nil)
	readDamaged(t, path, content, true)
}

func FuzzFile(f *testing.F) {
	good := written(f)
	_, path := dirWith(f, nil)
	f.Add(uint32(3*pageBytes+8), []byte{1, 0, 9}, uint32(0))
	f.Add(uint32(0), []byte{}, uint32(7*pageBytes))
	f.Fuzz(func(t *testing.T, at uint32, patch []byte, cut uint32) {
		content, size := bytes.Clone(good), uint32(len(good))
		copy(content[at%size:], patch)
		readDamaged(t, path, content[:size-cut%size], at%size >= 2*pageBytes)
	})
}

// FuzzBatch gets past the checksum, as a writer with a fault would.
func FuzzBatch(f *testing.F) {
	from := newMember(f, nil)
	j := NewJournal(from.Store, from.owed, testCluster, slackBytes, func() {})
	for _, p := range []*rule.Policy{plain, billed, capped} {
		c := call(store.OpAllow, p, "key", 2)
		c.More = &store.More{Once: c.OnceID("id"), Admission: 1}
		from.TakeOver(c.Partition, 0)
		from.Follow(c.Partition, nil)
		from.try(c)
		batch := j.Next(true).Batch
		f.Add(bytes.Clone(batch[:len(batch)-sumBytes]))
		j.Written(nil)
	}
	f.Fuzz(func(t *testing.T, batch []byte) {
		m := newMember(t, nil)
		im := NewImage(testCluster, m.Now(true).Wall)
		im.AddBatch(1, endBatch(bytes.Clone(batch), testCluster, 1))
		for _, p := range NewRestore(m.Store, []*Image{im}).Owed() {
			m.TakeOver(p, 0)
		}
		if m.restore(im); !im.Spent() {
			t.Error("some records were not restored")
		}
	})
}

func TestAFileThatIsTamperedWithWhileInUse(t *testing.T) {
	for want, tamper := range map[string]func(path string) error{
		"removed or replaced": os.Remove,
		"cut short":           func(path string) error { return os.Truncate(path, 2*pageBytes) },
		"it is damaged": func(path string) error {
			content, _ := os.ReadFile(path)
			clear(content[2*pageBytes:])
			return os.WriteFile(path, content, 0o600)
		},
	} {
		d, err := newMember(t, nil).open(t.TempDir())
		must(t, err)
		must(t, d.write(&Write{Head: EmptyHead(testCluster), Number: 1, Batch: []byte(strconv.Itoa(1))}))
		must(t, tamper(d.name()))
		for range 2 {
			wantError(t, d.write(&Write{Head: EmptyHead(testCluster)}), want)
		}
		d.Close()
	}
}
