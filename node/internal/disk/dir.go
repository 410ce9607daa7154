package disk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

const (
	// stallLimit is how long opening a directory may go without progress.
	stallLimit = time.Minute
	// lastWrite is how long a run that stops dead waits for the write under way, to unlock its directory.
	lastWrite  = 100 * time.Millisecond
	slackBytes = 4 << 20
)

// Dir is a state directory that this process has locked.
type Dir struct {
	path     string
	log      *slog.Logger
	openFile opener
	journal  *Journal

	lock    *flock.Flock
	file    file    // the segment that is being written, or nil
	synced  Segment // that file, after its last write
	closing sync.Once

	// No system call on a disk that hangs can be interrupted, so a goroutine may have to be left to
	// one. After abandon it makes, renames and deletes no more files: the directory is the host's again.
	inUse    context.Context
	abandon  context.CancelFunc
	released chan struct{}
}

// Open locks a directory, which it makes if need be, restores all that it has to s, and starts a
// new segment. It changes no other file.
func Open(ctx context.Context, path, cluster string, log *slog.Logger, s *store.Store) (*Dir, error) {
	return open(ctx, path, cluster, log, s, func(path string, flag int) (file, error) { return os.OpenFile(path, flag, 0o600) })
}

func open(ctx context.Context, path, cluster string, log *slog.Logger, s *store.Store, openFile opener) (*Dir, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallLimit, func() { cancel(fmt.Errorf("it has not answered in %v", stallLimit)) })
	defer stall.Stop()

	d := &Dir{path: filepath.Clean(path), log: log, openFile: openFile, journal: NewJournal(s, cluster, slackBytes, rand.Uint64)}
	d.inUse, d.abandon = context.WithCancel(context.Background())
	d.released = make(chan struct{})
	opened := make(chan error)
	go func() {
		err := d.restore(watchedReader{ctx: ctx, stall: stall})
		if err != nil {
			d.release()
		}
		select {
		case opened <- err:
		case <-d.inUse.Done():
			d.release()
		}
	}()
	select {
	case err := <-opened:
		if err == nil {
			return d, nil
		} else if errors.Is(err, spec.ErrInvalid) {
			return nil, fmt.Errorf("%w, in %s", err, path)
		}
		return nil, fmt.Errorf("ringfence: the state directory: %w", err)
	case <-ctx.Done():
		d.stopDead()
		return nil, fmt.Errorf("ringfence: the state directory: %s: %w", path, context.Cause(ctx))
	}
}

// watchedReader puts off a timer at each read, and ends with a context.
type watchedReader struct {
	io.Reader
	ctx   context.Context
	stall *time.Timer
}

func (r watchedReader) Read(b []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	r.stall.Reset(stallLimit)
	return r.Reader.Read(b)
}

func (d *Dir) restore(r watchedReader) error {
	if err := d.claim(); err != nil {
		return err
	}
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return err
	}
	var names []string
	for _, e := range entries {
		names = append(names, e.Name())
	}
	segments := Segments(names)
	for _, segment := range segments {
		if err := d.read(segment, r); err != nil {
			return err
		}
	}
	if len(segments) > 0 && !segments[len(segments)-1].closed {
		d.log.Info("ringfence: the last run did not close the state directory, so its last second of plain changes may be missing", "dir", d.path)
	}
	return d.write(d.journal.Begin())
}

func (d *Dir) read(segment Segment, r watchedReader) error {
	path := filepath.Join(d.path, segment.Name)
	f, err := d.openFile(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	r.Reader = f
	switch loss, err := d.journal.Read(segment, r); {
	case err != nil:
		return err
	case loss.Damaged > 0:
		d.log.Error("ringfence: a file of the state directory is damaged; the rest of it is restored, and it is then set aside",
			"file", path, "bytes_lost", loss.Damaged+loss.Torn, "set_aside_as", path+damagedSuffix)
	case loss.Torn > 0:
		d.log.Warn("ringfence: a file of the state directory ends in the middle of a write; if a crash tore that write, it was never answered",
			"file", path, "bytes_lost", loss.Torn)
	}
	// A killed run may have left a write unsynced, on which answers will now rest. Not every system can sync here.
	_ = f.Sync()
	return nil
}

// ID names the directory for as long as it lasts. It is random, and never 0.
func (d *Dir) ID() uint64 { return d.journal.ID() }

// Roster is what [Writer.SetRoster] was last given, in this run or an earlier one.
func (d *Dir) Roster() []uint64 { return d.journal.Roster() }

// Close unlocks a directory that has no Writer, unless its disk hangs. It is safe to repeat.
func (d *Dir) Close() {
	defer d.abandon()
	go d.release()
	d.awaitRelease(hangAfter)
}

// stopDead leaves the directory as a crash would.
func (d *Dir) stopDead() {
	d.abandon()
	d.awaitRelease(lastWrite)
}

func (d *Dir) awaitRelease(most time.Duration) {
	select {
	case <-d.released:
	case <-time.After(most):
	}
}
