package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/ringfence/ringfence/internal/rule"
)

const (
	lockName      = "ringfence.lock"
	unbornName    = "state.new" // a file has its head before it has its name
	filePrefix    = "state-"
	fileSuffix    = ".db"
	damagedSuffix = ".damaged"

	// OpenLimit bounds the opening of a directory, and the reading of all that it holds.
	OpenLimit = time.Minute
)

// Dir is a state directory that this process has locked.
type Dir struct {
	path, cluster string
	log           *slog.Logger
	lock, current *file
	earlier       []earlierFile
}

type earlierFile struct {
	path  string
	image *Image
}

// Open locks a directory, which it makes if need be, reads the files of earlier runs, and starts a new one.
func Open(ctx context.Context, path, cluster string, log *slog.Logger) (*Dir, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, OpenLimit, fmt.Errorf("it has not answered in %v", OpenLimit))
	defer cancel()
	d, opened := &Dir{path: path, cluster: cluster, log: log}, make(chan error)
	// No system call on a disk that hangs can be interrupted, so this goroutine may have to be left to it.
	go func() {
		err := d.open()
		if err != nil {
			d.Close()
		}
		select {
		case opened <- err:
		case <-ctx.Done():
			d.Close()
		}
	}()
	select {
	case err := <-opened:
		if err != nil {
			return nil, err
		}
		return d, nil
	case <-ctx.Done():
		return nil, failure(path, context.Cause(ctx))
	}
}

// failure names the file at fault.
func failure(path string, err error) error {
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = errors.New("another process holds it: each member needs a directory of its own")
	}
	return fmt.Errorf("ringfence: the state directory: %s: %w", path, cause(path, err))
}

// cause leaves out of err a path that is about to be named.
func cause(path string, err error) error {
	if named, ok := errors.AsType[*os.PathError](err); ok && named.Path == path {
		return named.Err
	}
	return err
}

// isDamage tells an error in what a file holds from one of the system's.
func isDamage(err error) bool {
	_, system := errors.AsType[syscall.Errno](err)
	return err != nil && !system && !errors.Is(err, bolterrors.ErrTimeout)
}

func (d *Dir) open() error {
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return failure(d.path, err)
	}
	if err := d.takeLock(); err != nil {
		return err
	}
	runs, last, err := d.list()
	if err != nil {
		return failure(d.path, err)
	}
	for _, name := range runs {
		if err := d.read(filepath.Join(d.path, name)); err != nil {
			return err
		}
	}
	d.Tidy()
	return d.create(filepath.Join(d.path, fmt.Sprintf("%s%06d%s", filePrefix, last+1, fileSuffix)))
}

// takeLock replaces a lock file that is damaged, as it holds nothing.
func (d *Dir) takeLock() (err error) {
	path := filepath.Join(d.path, lockName)
	if d.lock, err = openFile(path, false); isDamage(err) {
		if err = os.Remove(path); err == nil {
			d.lock, err = openFile(path, false)
		}
	}
	if err != nil {
		return failure(path, err)
	}
	return nil
}

// list names the files of earlier runs, and gives the highest number of any, set aside or not.
func (d *Dir) list() (runs []string, last uint64, err error) {
	entries, err := os.ReadDir(d.path)
	for _, e := range entries {
		rest, prefixed := strings.CutPrefix(e.Name(), filePrefix)
		digits, after, suffixed := strings.Cut(rest, fileSuffix)
		if number, err := strconv.ParseUint(digits, 10, 63); prefixed && suffixed && err == nil {
			if last = max(last, number); after == "" {
				runs = append(runs, e.Name())
			}
		}
	}
	return runs, last, err
}

func (d *Dir) read(path string) error {
	im := NewImage(d.cluster, time.Now().UnixNano())
	if err := readFile(path, im); isDamage(err) {
		im.noteDamage(err)
	} else if err != nil {
		return failure(path, err)
	}
	if err := im.End(); err != nil {
		return rule.Invalid("Config.StateDir", "%s: %v", path, err)
	}
	if im.Damage != nil {
		d.log.Error("ringfence: a file of the state directory is damaged; what can be read is restored, and the file is then set aside",
			"file", path, "error", im.Damage, "set_aside_as", path+damagedSuffix)
	}
	d.earlier = append(d.earlier, earlierFile{path, im})
	return nil
}

func readFile(path string, im *Image) error {
	// bbolt would try to make a new database of an empty file.
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return errors.New("it is empty")
	}
	f, err := openFile(path, true)
	if err != nil {
		return err
	}
	defer f.close()
	return f.readInto(im)
}

func (d *Dir) create(path string) error {
	unborn := filepath.Join(d.path, unbornName)
	if err := os.Remove(unborn); err != nil && !errors.Is(err, os.ErrNotExist) {
		return failure(unborn, err)
	}
	f, err := openFile(unborn, false)
	if err == nil {
		err = f.write(&Write{Head: EmptyHead(d.cluster)})
		f.close()
	}
	if err != nil {
		return failure(unborn, err)
	}
	if err = cmp.Or(os.Rename(unborn, path), syncDir(d.path), syncDir(filepath.Dir(d.path))); err == nil {
		d.current, err = openFile(path, false)
	}
	if err != nil {
		return failure(path, err)
	}
	return nil
}

// syncDir makes a directory's names outlive a loss of power, where it may be opened.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if errors.Is(err, os.ErrPermission) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	if runtime.GOOS == "windows" {
		return nil // it cannot sync one
	}
	return dir.Sync()
}

// Images gives what the earlier runs left.
func (d *Dir) Images() (images []*Image) {
	for _, e := range d.earlier {
		images = append(images, e.image)
	}
	return images
}

// Tidy removes each earlier file whose image is spent, or sets it aside if it is damaged. One
// that stays is only restored again.
func (d *Dir) Tidy() {
	d.earlier = slices.DeleteFunc(d.earlier, func(e earlierFile) bool {
		if !e.image.Spent() {
			return false
		}
		var err error
		if e.image.Damage == nil {
			err = os.Remove(e.path)
		} else {
			err = setAside(e.path)
		}
		if err != nil {
			d.log.Warn("ringfence: a file of the state directory has been restored, but cannot be put away", "file", e.path, "error", err)
		}
		return true
	})
}

func setAside(path string) error {
	for aside := path + damagedSuffix; ; aside += damagedSuffix {
		if _, err := os.Lstat(aside); err != nil {
			return os.Rename(path, aside)
		}
	}
}

// Close unlocks a directory that has no Writer. It is safe to repeat.
func (d *Dir) Close() {
	for _, f := range []**file{&d.current, &d.lock} {
		if *f != nil {
			(*f).close()
			*f = nil
		}
	}
}
