package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const (
	lockName      = "ringfence.lock"
	damagedSuffix = ".damaged"

	// lockWait lets a run that has just been stopped let go of the directory.
	lockWait  = 2 * time.Second
	lockRetry = 20 * time.Millisecond
)

// file is an open segment or directory. Tests give ones that fail.
type file interface {
	io.ReadWriteCloser
	Sync() error
	Stat() (os.FileInfo, error)
}

type opener func(path string, flag int) (file, error)

// check gives ErrLost unless a path names a file of at least a size: the one that is open, if any is.
func check(path string, size int64, open interface{ Stat() (os.FileInfo, error) }) error {
	named, err := os.Stat(path)
	opened := named
	if err == nil && open != nil {
		opened, err = open.Stat()
	}
	if errors.Is(err, os.ErrNotExist) || err == nil && (named.Size() < size || !os.SameFile(named, opened)) {
		return fmt.Errorf("%s: %w", path, ErrLost)
	}
	return err
}

// change makes, renames or deletes a file, unless the directory has been abandoned.
func (d *Dir) change(do func() error) error {
	if err := d.inUse.Err(); err != nil {
		return err
	}
	return do()
}

// claim makes the directory and locks it, unless the lock is still in place.
func (d *Dir) claim() error {
	path := filepath.Join(d.path, lockName)
	if d.lock != nil {
		if err := check(path, 0, d.lock); !errors.Is(err, ErrLost) {
			return err
		}
		_ = d.lock.Close() // it locks nothing any more
		d.lock = nil
	}
	if err := d.change(func() error { return os.MkdirAll(d.path, 0o700) }); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(d.inUse, lockWait)
	defer cancel()
	lock := flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR))
	if _, err := lock.TryLockContext(ctx, lockRetry); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s: another process holds it: each member needs a directory of its own", path)
	} else if err != nil {
		return fmt.Errorf("locking %s: %w", d.path, err)
	}
	d.lock = lock
	return nil
}

// write makes a Write. After an error, the next must be one that creates a segment.
func (d *Dir) write(w *Write) (err error) {
	path := filepath.Join(d.path, w.Name)
	if err = d.claim(); err == nil && w.Create {
		err = d.create(path)
	}
	if err == nil && len(w.Data) > 0 {
		if _, err = d.file.Write(w.Data); err == nil {
			err = d.file.Sync()
		}
	}
	// A write must not succeed unless a later run would find it, and all before it.
	last := len(w.Segments) - 1
	for _, s := range w.Segments[:last] {
		err = cmp.Or(err, check(filepath.Join(d.path, s.Name), s.Size, nil))
	}
	d.synced = w.Segments[last]
	if err = cmp.Or(err, check(path, d.synced.Size, d.file)); err != nil {
		if d.closeFile(); w.Create {
			// It has nothing that was answered, and may fill the disk.
			_ = d.change(func() error { return os.Remove(path) })
		}
	}
	return err
}

func (d *Dir) create(path string) error {
	d.closeFile()
	err := d.change(func() error {
		f, err := d.openFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND)
		if err == nil {
			d.file = f
		}
		return err
	})
	if err != nil {
		return err
	}
	return cmp.Or(d.syncDir(d.path), d.syncDir(filepath.Join(d.path, "..")))
}

// syncDir makes a directory's names outlive a loss of power, where the system offers that.
func (d *Dir) syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := d.openFile(path, os.O_RDONLY)
	if err == nil {
		defer dir.Close()
		err = dir.Sync()
	}
	for _, unoffered := range []error{os.ErrPermission, errors.ErrUnsupported, syscall.EINVAL, syscall.EROFS} {
		if errors.Is(err, unoffered) {
			return nil
		}
	}
	return err
}

// remove deletes obsolete segments, or sets them aside. One that stays is only restored again.
func (d *Dir) remove(obsolete []Segment) {
	for _, s := range obsolete {
		path := filepath.Join(d.path, s.Name)
		err := d.change(func() error {
			if s.Damaged {
				return os.Rename(path, path+damagedSuffix)
			}
			return os.Remove(path)
		})
		if err != nil && !errors.Is(err, os.ErrNotExist) && !errors.Is(err, context.Canceled) {
			d.log.Warn("ringfence: a file of the state directory is no longer needed, but cannot be put away", "error", err)
		}
	}
}

func (d *Dir) closeFile() {
	if d.file != nil {
		_ = d.file.Close() // all that counts has been synced
		d.file = nil
	}
}

// release closes the segment, and unlocks the directory.
func (d *Dir) release() {
	d.closing.Do(func() {
		defer close(d.released)
		if d.file != nil {
			d.closeFile()
			// If this fails, the next run only takes this one to have crashed.
			_ = d.change(func() error {
				return os.Rename(filepath.Join(d.path, d.synced.Name), filepath.Join(d.path, d.synced.ClosedName()))
			})
		}
		if d.lock != nil {
			_ = d.lock.Close() // the lock ends with the process at the latest
		}
	})
}
