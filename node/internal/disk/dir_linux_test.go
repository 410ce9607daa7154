package disk

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/store"
)

// smallDisk mounts a file system of the test's own.
func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=2m"); err != nil {
		if os.Getenv("RINGFENCE_TEST_INSIST") == "1" {
			t.Fatalf("needs the right to mount: %v", err)
		}
		t.Skipf("needs the right to mount: %v", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

func fill(t *testing.T, dir string) (path string) {
	path = filepath.Join(dir, "ballast")
	if err := os.WriteFile(path, make([]byte, 4<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	return path
}

func TestStartingOnADiskThatIsFullOrReadOnly(t *testing.T) {
	dir, content := smallDisk(t), written(t)
	path := filepath.Join(dir, "state-000001.db")
	must(t, os.WriteFile(path, content, 0o600))
	ballast := fill(t, dir)
	_, err := newMember(t, nil).open(dir)
	wantError(t, err, dir, "no space left on device")

	must(t, os.Remove(ballast))
	must(t, syscall.Mount("", dir, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	_, err = newMember(t, nil).open(dir)
	wantError(t, err, filepath.Join(dir, lockName), "read-only file system")
	wantFile(t, path, content)
}

func TestADiskThatFillsLosesNothingOnceItHasRoom(t *testing.T) {
	dir, m := smallDisk(t), newMember(t, nil)
	d, err := m.open(dir)
	must(t, err)
	w, ballast := d.Follow(m.Store, m.owed), fill(t, dir)
	m.hold()
	for i := range 2000 {
		m.try(call(store.OpAllow, plain, strconv.Itoa(i), 1))
	}
	poll.Until(t, "the failure is logged", func() bool { return strings.Contains(m.log.String(), "no space left on device") })
	poll.Until(t, "Durable calls are refused", func() bool { return m.Standing(0).Stored })
	wantError(t, m.Do(t.Context(), call(store.OpAllow, billed, "key", 1)), "state-000001.db", "no space left on device")

	must(t, os.Remove(ballast))
	poll.Until(t, "a Durable call is made", func() bool { return m.Do(t.Context(), call(store.OpAllow, billed, "key", 1)) == nil })
	must(t, w.Close(t.Context()))

	m = newMember(t, nil).hold()
	d, err = m.open(dir)
	must(t, err)
	defer d.Close()
	if m.restore(d.Images()...); m.Stats().Keys != 2001 || m.used(billed, "key") != 1 || m.log.String() != "" {
		t.Errorf("%d keys were restored, the Durable one has used %d, and the log has: %s", m.Stats().Keys, m.used(billed, "key"), &m.log)
	}
}

func TestOpeningADiskThatHangsEndsWithItsContext(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "state-000001.db")
	must(t, syscall.Mkfifo(path, 0o600)) // opening it waits for a writer
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := Open(ctx, dir, testCluster, slog.New(slog.DiscardHandler))
	if wantError(t, err, dir); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("%v is not the context's", err)
	}

	// When the disk comes back, the directory is let go.
	pipe, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	pipe.Close()
	lock, err := openFile(filepath.Join(dir, lockName), false)
	must(t, err)
	lock.close()
}
