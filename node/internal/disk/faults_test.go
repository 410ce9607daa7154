package disk

import (
	"os"
	"sync/atomic"
)

// faults is the real file system, but for what a test has it do. It counts syncs, and skips them.
type faults struct {
	hook  atomic.Pointer[func(op, path string) error]
	syncs atomic.Int64
}

// set has hook called before each open, read, write and sync, which fails with its error.
func (f *faults) set(hook func(op, path string) error) { f.hook.Store(&hook) }

func (f *faults) mend() { f.hook.Store(nil) }

// fail has one kind of operation fail, so many times.
func (f *faults) fail(op string, times int, err error) {
	f.set(func(got, _ string) error {
		if got != op || times == 0 {
			return nil
		}
		times--
		return err
	})
}

func (f *faults) before(op, path string) error {
	if hook := f.hook.Load(); hook != nil {
		if err := (*hook)(op, path); err != nil {
			return &os.PathError{Op: op, Path: path, Err: err}
		}
	}
	return nil
}

func (f *faults) open(path string, flag int) (file, error) {
	if err := f.before("open", path); err != nil {
		return nil, err
	}
	opened, err := os.OpenFile(path, flag, 0o600)
	return &faultyFile{File: opened, faults: f}, err
}

type faultyFile struct {
	*os.File
	faults   *faults
	unsynced int64 // bytes at the end
}

func (f *faultyFile) Read(b []byte) (int, error) {
	if err := f.faults.before("read", f.Name()); err != nil {
		return 0, err
	}
	return f.File.Read(b[:min(len(b), 4096)])
}

// Write writes half, if it fails.
func (f *faultyFile) Write(b []byte) (int, error) {
	if err := f.faults.before("write", f.Name()); err != nil {
		n, _ := f.File.Write(b[:len(b)/2])
		return n, err
	}
	f.unsynced += int64(len(b))
	return f.File.Write(b)
}

// Sync loses what it should have synced, if it fails.
func (f *faultyFile) Sync() error {
	err := f.faults.before("sync", f.Name())
	if info, _ := f.Stat(); err != nil && f.unsynced > 0 {
		_ = f.Truncate(info.Size() - f.unsynced)
	}
	f.unsynced = 0
	f.faults.syncs.Add(1)
	return err
}
