package disk

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"time"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/arrears"
)

const (
	// hangAfter is how long a write may take before the disk counts as failed.
	hangAfter = 3 * time.Second
	// lastWrite is how long a member that stops dead waits for the write under way, to unlock its directory.
	lastWrite  = 100 * time.Millisecond
	slackBytes = 4 << 20
)

var errHangs = fmt.Errorf("a write has not ended in %v", hangAfter)

// volume is where a Writer writes.
type volume interface {
	write(*Write) error
	name() string
	Close()
}

func (d *Dir) write(w *Write) error { return d.current.write(w) }
func (d *Dir) name() string         { return d.current.path }

// Writer runs a Journal for real, on a goroutine of its own. It is safe for concurrent use.
type Writer struct {
	journal *Journal
	volume  volume
	log     *slog.Logger

	wake    chan struct{}
	closing chan struct{} // all that is left is to be written
	dead    chan struct{} // nothing more is
	outcome chan error    // of closing
	closed  chan struct{} // the volume has been

	// For run's goroutine alone:
	writing chan error // of the write under way, or nil
	failure error
}

// Follow starts writing the changes of an empty store, and of its arrears. The Writer takes over closing d.
func (d *Dir) Follow(s *store.Store, owed *arrears.Book) *Writer {
	return follow(d, s, owed, d.cluster, d.log)
}

func follow(v volume, s *store.Store, owed *arrears.Book, cluster string, log *slog.Logger) *Writer {
	w := &Writer{
		volume: v, log: log, wake: make(chan struct{}, 1), outcome: make(chan error, 1),
		closing: make(chan struct{}), dead: make(chan struct{}), closed: make(chan struct{}),
	}
	w.journal = NewJournal(s, owed, cluster, slackBytes, func() {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	})
	go func() {
		w.run(s)
		if w.outcome <- w.finish(); w.writing != nil {
			<-w.writing
		}
		v.Close()
		close(w.closed)
	}()
	return w
}

func (w *Writer) run(s *store.Store) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for !isClosed(w.closing) {
		// The scheduler runs a woken goroutine next, and a sync then keeps the processor. Without
		// this, each of the callers that are ready to run would get a write to itself.
		runtime.Gosched()
		if w.writing == nil && w.journal.Due(s.Now(false).Mono) == 0 && w.start(false) {
			w.await()
			continue
		}
		if timer.Stop(); w.writing == nil {
			timer.Reset(w.journal.Due(s.Now(false).Mono))
		}
		select {
		case <-w.closing:
		case <-w.wake:
		case <-timer.C:
		case err := <-w.writing:
			w.written(err)
		}
	}
}

// finish writes what is left, unless the disk hangs or fails.
func (w *Writer) finish() error {
	for w.writing == nil && !isClosed(w.dead) {
		if !w.start(true) {
			return nil
		}
		if w.await(); w.failure != nil {
			break
		}
	}
	return w.failure
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// start begins the next write, if there is one. It has a goroutine to itself, as it may hang.
func (w *Writer) start(closing bool) bool {
	write := w.journal.Next(closing)
	if write != nil {
		done := make(chan error, 1)
		w.writing = done
		go func() { done <- w.volume.write(write) }()
	}
	return write != nil
}

// await waits for the write under way, until it counts as hanging.
func (w *Writer) await() {
	select {
	case err := <-w.writing:
		w.written(err)
	case <-time.After(hangAfter):
		w.note(errHangs)
		w.journal.SetFailure(w.failure)
	}
}

func (w *Writer) written(err error) {
	w.writing = nil
	w.note(err)
	w.journal.Written(w.failure)
}

// note logs when the disk fails, and when it works again.
func (w *Writer) note(err error) {
	failed, name := w.failure != nil, w.volume.name()
	if err == nil {
		if w.failure = nil; failed {
			w.log.Info("ringfence: the state directory is being written again", "file", name)
		}
		return
	}
	if w.failure = fmt.Errorf("%w: %s: %w", store.ErrDisk, name, cause(name, err)); !failed {
		w.log.Error("ringfence: the state directory cannot be written, so Durable policies are refused here until it can; others go on in memory",
			"file", name, "error", cause(name, err))
	}
}

// Lag is the age of the oldest change that the disk lacks.
func (w *Writer) Lag() time.Duration { return w.journal.Lag() }

// Close writes what is left and unlocks the directory. It gives up on a disk that fails or hangs,
// and when ctx ends. It is called once, when the store has stopped changing.
func (w *Writer) Close(ctx context.Context) (err error) {
	if err = ctx.Err(); err != nil {
		close(w.dead)
	}
	if close(w.closing); err == nil {
		select {
		case err = <-w.outcome:
		case <-ctx.Done():
			err = ctx.Err()
			close(w.dead)
		}
	}
	wait, cancel := context.WithTimeout(ctx, hangAfter)
	if err != nil {
		cancel()
		wait, cancel = context.WithTimeout(context.WithoutCancel(ctx), lastWrite)
	}
	defer cancel()
	select {
	case <-w.closed:
	case <-wait.Done():
	}
	return err
}
