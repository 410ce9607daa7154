package disk

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/store"
)

// hangAfter is how long a write may take before the disk counts as failed.
const hangAfter = 3 * time.Second

// Writer runs a Journal on a Dir, on a goroutine of its own. It is safe for concurrent use.
type Writer struct {
	dir     *Dir
	journal *Journal

	wake      chan struct{}
	compacted chan struct{}
	closing   chan context.Context // what is left is to be written, until it ends
	outcome   chan error           // of closing, once the directory is unlocked
	hung      chan error           // has one while a write hangs

	// For run's goroutine alone:
	failure       error
	removing      sync.WaitGroup
	noteCompacted func()
}

// Follow starts writing the store that d was opened with. The Writer takes over closing d.
func (d *Dir) Follow(s *store.Store) *Writer {
	w := &Writer{
		dir: d, journal: d.journal, wake: make(chan struct{}, 1), compacted: make(chan struct{}),
		closing: make(chan context.Context, 1), outcome: make(chan error, 1), hung: make(chan error, 1),
	}
	w.noteCompacted = sync.OnceFunc(func() { close(w.compacted) })
	w.journal.Follow(w.rouse)
	go func() {
		err := w.run(s)
		if err != nil {
			d.abandon() // the disk lacks changes, so the run must not pass for one that closed
		}
		w.watch(func() {
			w.removing.Wait()
			d.release()
		})
		w.outcome <- err
	}()
	return w
}

func (w *Writer) rouse() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *Writer) run(s *store.Store) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for len(w.closing) == 0 {
		// The scheduler runs a woken goroutine next. Without this, each of the callers that are
		// ready to run would get a sync to itself.
		runtime.Gosched()
		timer.Reset(w.journal.Due(s.Now(false).Mono))
		select {
		case <-w.wake:
		case <-timer.C:
			w.write(w.journal.Next(false))
		}
	}
	ctx := <-w.closing
	for ctx.Err() == nil {
		next := w.journal.Next(true)
		if next == nil {
			return nil
		}
		if w.write(next); w.journal.Failing() {
			return w.failure
		}
	}
	return ctx.Err()
}

func (w *Writer) write(next *Write) {
	var err error
	if w.watch(func() { err = w.dir.write(next) }); w.dir.inUse.Err() != nil {
		return
	}
	if err != nil {
		err = fmt.Errorf("%w: %w", store.ErrDisk, err)
	}
	if obsolete, compacted := w.journal.Written(err); compacted {
		// Deleting a large file takes long, and no change should wait for it.
		w.removing.Go(func() {
			w.dir.remove(obsolete)
			w.noteCompacted()
		})
	}
	switch {
	case err == nil && w.failure != nil:
		w.failure = nil
		w.dir.log.Info("ringfence: the state directory is being written again", "dir", w.dir.path)
	case errors.Is(err, ErrLost) && !w.journal.Failing():
		w.dir.log.Error("ringfence: a file of the state directory has been lost, so the state is being written again from memory", "error", err)
	case w.journal.Failing():
		w.noteFailure(err)
	case err != nil:
		w.dir.log.Warn("ringfence: a write to the state directory has failed, and is being repeated in a new file", "error", err)
	}
}

// watch has the disk count as failed while a use of it hangs.
func (w *Writer) watch(use func()) {
	noted := make(chan struct{})
	watchdog := time.AfterFunc(hangAfter, func() {
		defer close(noted)
		w.noteFailure(fmt.Errorf("%w: %s: a write has not ended in %v", store.ErrDisk, w.dir.path, hangAfter))
		w.journal.SetFailure(w.failure)
		w.hung <- w.failure
	})
	if use(); !watchdog.Stop() {
		<-noted
		select {
		case <-w.hung:
		default: // Close has it
		}
	}
}

func (w *Writer) noteFailure(err error) {
	if w.failure == nil {
		w.dir.log.Error("ringfence: the state directory cannot be written, so Durable policies and changes by hand are refused here until it can; other calls go on in memory", "error", err)
	}
	w.failure = err
}

// SetRoster records the ids of the cluster's other directories. It does not wait for the write.
func (w *Writer) SetRoster(ids []uint64) {
	w.journal.SetRoster(ids)
	w.rouse()
}

// Compacted is closed once all that the store had at Follow is in this run's segments, and the
// earlier ones are gone. It may stay open if Leave or Close comes first.
func (w *Writer) Compacted() <-chan struct{} { return w.compacted }

// Leave has the disk keep what the store drops from now on. A member that leaves may be followed by
// the rest, and not all of them need come back.
func (w *Writer) Leave() { w.journal.Leave() }

// Lag is the age of the oldest change that the disk lacks.
func (w *Writer) Lag() time.Duration { return w.journal.Lag() }

// Close writes what is left, however much that is, and unlocks the directory. It gives up on a disk
// that fails or hangs, and when ctx ends. It is called once, when the store has stopped changing.
// Once it has returned, no more files are made, renamed or deleted.
func (w *Writer) Close(ctx context.Context) (err error) {
	defer w.dir.abandon()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.closing <- ctx
	w.rouse()
	select {
	case err = <-w.outcome:
		return err
	case err = <-w.hung:
		return err
	case <-ctx.Done():
		w.dir.stopDead()
		return ctx.Err()
	}
}
