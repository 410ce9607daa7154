package disk

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// A member that writes format 1 holds its directory in this way.
func TestTheLockIsAFlock(t *testing.T) {
	m := start(t, t.TempDir())
	f, err := os.Open(filepath.Join(m.dir, lockName))
	must(t, err)
	defer f.Close()
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
		t.Errorf("locking it again gave %v", err)
	}
}
