package disk

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
)

const (
	pageBytes = 4096
	// lockWait lets a run that has just been stopped let go of its files.
	lockWait = 2 * time.Second

	headName  = "head"
	valueName = "v"
)

// errDamaged is the root of the errors of a file that bbolt cannot use.
var errDamaged = errors.New("it is damaged")

// file is a bbolt database. Its head and each batch are the one value of a bucket of their own:
// side by side in a leaf, a batch would be written again with each of its neighbours.
type file struct {
	path   string
	db     *bbolt.DB
	os     *os.File
	size   int64 // as last seen
	broken error // bbolt must not be used again
}

func openFile(path string, readOnly bool) (*file, error) {
	f := &file{path: path}
	err := f.guard(func() (err error) {
		// Not NoFreelistSync: bbolt would rebuild the list in a goroutine that damage makes panic.
		f.db, err = bbolt.Open(path, 0o600, &bbolt.Options{
			ReadOnly: readOnly, Timeout: lockWait, PageSize: pageBytes, NoStatistics: true,
			OpenFile: func(name string, flag int, mode os.FileMode) (*os.File, error) {
				var err error
				f.os, err = os.OpenFile(name, flag, mode)
				return f.os, err
			},
		})
		return err
	})
	if err != nil {
		if f.broken != nil {
			f.close()
		}
		return nil, err
	}
	return f, nil
}

// guard turns what bbolt does with a damaged file, a panic or a fault in mapped memory, into an error.
func (f *file) guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			f.broken = fmt.Errorf("%w: %v", errDamaged, cause)
			err = f.broken
		}
	}()
	return use()
}

func batchName(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }

// write makes a change and syncs it. One with no batch only puts the head.
func (f *file) write(w *Write) error {
	if err := cmp.Or(f.broken, f.checkInPlace()); err != nil {
		return err
	}
	return f.guard(func() error {
		return f.db.Update(func(tx *bbolt.Tx) error {
			var old [][]byte
			c, first := tx.Cursor(), batchName(w.First)
			for name, _ := c.First(); name != nil && bytes.Compare(name, first) < 0; name, _ = c.Next() {
				old = append(old, name)
			}
			for _, name := range old {
				if err := tx.DeleteBucket(name); err != nil {
					return err
				}
			}
			if err := put(tx, []byte(headName), w.Head); err != nil || w.Batch == nil {
				return err
			}
			return put(tx, batchName(w.Number), w.Batch)
		})
	})
}

func put(tx *bbolt.Tx, name, value []byte) error {
	b, err := tx.CreateBucketIfNotExists(name)
	if err != nil {
		return err
	}
	return b.Put([]byte(valueName), value)
}

// checkInPlace keeps writes from succeeding in a file that no later run would find.
func (f *file) checkInPlace() error {
	named, err1 := os.Stat(f.path)
	open, err2 := f.os.Stat()
	switch err := cmp.Or(err1, err2); {
	case errors.Is(err, os.ErrNotExist) || err == nil && !os.SameFile(named, open):
		return errors.New("it has been removed or replaced: restart the member")
	case err != nil:
		return err
	case open.Size() < f.size:
		f.broken = fmt.Errorf("%w: it has been cut short: restart the member", errDamaged)
		return f.broken
	}
	f.size = open.Size()
	return nil
}

// close has nothing to report, as every write has been synced.
func (f *file) close() {
	if f.broken != nil {
		_ = f.os.Close() // bbolt may have panicked with its locks held
	} else {
		_ = f.db.Close()
	}
}
