package migrate

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/node/internal/export"
)

const (
	format        = 1
	damagedSuffix = ".damaged"
	lockWait      = 2 * time.Second // for a run that has just been stopped to let go of its file
)

// ReadDirectory shows restore the keys in a state directory's files of format 1, and changes
// nothing. retire puts those files away, once their keys are safe in the present format.
func ReadDirectory(path, cluster string, log *slog.Logger, now state.Now, restore func(p int, records []byte, at time.Duration)) (retire func(), err error) {
	entries, err := os.ReadDir(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("ringfence: the state directory: %w", err)
	}
	damaged := map[string]bool{} // by path, for every file
	for _, e := range entries {
		if old, _ := filepath.Match("state-[0-9]*.db", e.Name()); !old {
			continue
		}
		f := file{path: filepath.Join(path, e.Name()), cluster: cluster}
		if err := f.read(); errors.Is(err, spec.ErrInvalid) {
			return nil, err
		} else if err != nil {
			return nil, fmt.Errorf("ringfence: the state directory: %s: %w", f.path, err)
		}
		if f.restore(now, restore); f.damage != nil {
			log.Error("ringfence: a file of the state directory is damaged; the rest of it is restored, and it is then set aside",
				"file", f.path, "error", f.damage, "set_aside_as", f.path+damagedSuffix)
		}
		damaged[f.path] = f.damage != nil
	}
	return func() {
		for name, isDamaged := range damaged {
			putAway := os.Remove
			if isDamaged {
				putAway = func(name string) error { return os.Rename(name, name+damagedSuffix) }
			}
			if err := putAway(name); err != nil {
				log.Warn("ringfence: a file of the state directory has been restored, but cannot be put away", "file", name, "error", err)
			}
		}
	}, nil
}

// file is one run's changes. Its shelves are the partitions, and then what was owed to each.
type file struct {
	path, cluster string
	shelves       [2 * partition.Count]map[recordID]record
	damage        error // the first that was found
}

type recordID struct {
	policy, key string
	slot        uint64 // 0 for the key itself
}

// read gives the errors that must stop a start, and notes damage.
func (f *file) read() error {
	// bbolt would make a failed read look like damage, so the file is read plainly first.
	plain, err := os.Open(f.path)
	if err != nil {
		return err
	}
	size, err := io.Copy(io.Discard, plain)
	if plain.Close(); err != nil {
		return err
	}
	var tx *bbolt.Tx
	f.guard(func() error {
		if size == 0 {
			return errors.New("it is empty") // bbolt would make a new database of it
		}
		db, err := bbolt.Open(f.path, 0, &bbolt.Options{ReadOnly: true, Timeout: lockWait})
		if err == nil {
			tx, err = db.Begin(false)
		}
		return err
	})
	if _, system := errors.AsType[syscall.Errno](f.damage); system || errors.Is(f.damage, bolterrors.ErrTimeout) {
		return fmt.Errorf("it cannot be opened, or another process holds it: %w", f.damage)
	}
	if tx == nil {
		return nil
	}
	defer tx.DB().Close()
	defer func() { _ = tx.Rollback() }() // it has changed nothing
	return f.readBatches(tx, size)
}

// guard notes as damage an error, and what bbolt does with a damaged page: a panic, or a fault.
func (f *file) guard(use func() error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			f.damage = cmp.Or(f.damage, fmt.Errorf("a page cannot be read: %v", cause))
		}
	}()
	f.damage = cmp.Or(f.damage, use())
}

// readBatches looks each batch up by its number, since a cursor cannot go on past damage.
func (f *file) readBatches(tx *bbolt.Tx, size int64) error {
	value := func(bucket, covered []byte) (r reader) {
		f.guard(func() error {
			b := tx.Bucket(bucket).Get([]byte("v"))
			end, table := len(b)-crc32.Size, crc32.MakeTable(crc32.Castagnoli)
			if end < 0 || binary.LittleEndian.Uint32(b[end:]) != crc32.Update(crc32.Checksum(covered, table), table, b[:end]) {
				return fmt.Errorf("its part %q does not match its checksum", bucket)
			}
			r.rest = bytes.Clone(b[:end])
			return nil
		})
		return r
	}
	head := value([]byte("head"), nil)
	version, first, next := head.word(), head.word(), head.word()
	switch {
	case head.err != nil:
		f.guard(func() error {
			c := tx.Cursor()
			oldest, _ := c.First()
			c.Last() // the head
			newest, _ := c.Prev()
			first, next = binary.BigEndian.Uint64(oldest), binary.BigEndian.Uint64(newest)+1
			next = min(next, first+uint64(size))
			return nil
		})
	case version != format || string(head.rest) != f.cluster:
		return spec.Invalid("Config.StateDir", "%s was written in format %d by the cluster %q, and this member is of %q", f.path, version, head.rest, f.cluster)
	}
	for number := first; number < next; number++ {
		covered := append(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, format), number), f.cluster...)
		if batch := value(binary.BigEndian.AppendUint64(nil, number), covered); batch.rest != nil {
			f.damage = cmp.Or(f.damage, f.apply(batch))
		}
	}
	return nil
}

// apply takes a batch, each of whose records replaces the one before of the same name.
func (f *file) apply(batch reader) error {
	epoch := -wall(batch.word()) + wall(batch.word())
	for len(batch.rest) > 0 {
		tag := batch.upTo(2*len(f.shelves) - 1)
		shelf, whole := &f.shelves[tag>>1], tag&1 != 0
		if whole {
			batch.word()
		}
		if whole || *shelf == nil {
			*shelf = map[recordID]record{}
		}
		for records := (reader{rest: batch.text()}); len(records.rest) > 0; {
			switch r := records.record(epoch); {
			case records.err != nil:
				return records.err
			case r.kind == memoRecord:
			case r.deletes:
				delete(*shelf, recordID{r.policy, r.key, r.slot})
			default:
				(*shelf)[recordID{r.policy, r.key, r.slot}] = r
			}
		}
	}
	return batch.err
}

func (f *file) restore(now state.Now, restore func(p int, records []byte, at time.Duration)) {
	var k key
	var s state.State
	for i, shelf := range f.shelves {
		slots := map[recordID][]record{}
		for id, r := range shelf {
			if id.slot = 0; r.kind == slotRecord {
				slots[id] = append(slots[id], r)
			}
		}
		var records []byte
		for id, r := range shelf {
			if r.kind != keyRecord {
				continue
			}
			err := k.read(r, slots[id])
			if i >= partition.Count {
				k.Usage, k.Lock, k.Pause = nil, nil, nil // only what is billed was owed
			}
			if s.Clear(); err == nil {
				err = k.convert(&s, &export.File{Now: now})
			}
			if f.damage = cmp.Or(f.damage, err); err == nil {
				records = state.AppendKey(records, r.policy, r.key, &s, now.Mono)
			}
		}
		if f.shelves[i] = nil; len(records) > 0 {
			restore(i%partition.Count, records, now.Mono)
		}
	}
}
