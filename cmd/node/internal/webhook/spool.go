package webhook

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/time/rate"
)

const (
	spoolName     = "webhook.jsonl"
	spoolInterval = 5 * time.Second
	saveTimeout   = 3 * time.Second
)

// A spool is the goroutine that copies the queues to a file.
type spool struct {
	quit  chan struct{}
	saved chan bool // whether the last copy was made
}

// Spool queues what an earlier run left in dir, and from now on renews a copy of the queues there
// every 5 s. The caller must have dir to itself, and must not call Close meanwhile.
func (s *Sender) Spool(dir string) {
	path := filepath.Join(dir, spoolName)
	if err := s.load(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.log.Error("the webhook's file is damaged, and the rest of its events are dropped", "file", path, "error", err)
	}
	s.spool = &spool{quit: make(chan struct{}), saved: make(chan bool, 1)}
	go s.keepSaving(path)
}

func (s *Sender) keepSaving(path string) {
	rarely := rate.Sometimes{Interval: time.Minute}
	saved, last := -1, false
	var err error
	for !last {
		select {
		case <-time.After(spoolInterval):
		case <-s.spool.quit:
			last = true
		}
		all, changes := s.pending()
		if changes == saved {
			continue
		}
		if err = replace(path, all); err != nil {
			rarely.Do(func() { s.log.Error("the webhook's events cannot be saved", "error", err) })
			continue
		}
		saved = changes
	}
	s.spool.saved <- err == nil
}

// close makes a last copy, and gives up on a disk that hangs.
func (s *spool) close() (saved bool) {
	close(s.quit)
	select {
	case saved = <-s.saved:
	case <-time.After(saveTimeout):
	}
	return saved
}

func (s *Sender) load(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	for lines := json.NewDecoder(f); ; {
		var m message
		if err := lines.Decode(&m); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		s.add(m)
	}
}

func replace(path string, all []message) error {
	if len(all) == 0 {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(f)
	lines := json.NewEncoder(buffered)
	for i := 0; i < len(all) && err == nil; i++ {
		err = lines.Encode(all[i])
	}
	if err := errors.Join(err, buffered.Flush(), f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return os.Rename(f.Name(), path)
}
