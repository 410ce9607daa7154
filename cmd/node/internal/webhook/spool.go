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
)

const (
	spoolName     = "webhook.jsonl"
	spoolInterval = 5 * time.Second
)

// Spool queues what an earlier run left in dir, and from now on keeps a copy of the queues there,
// which is at most 5 s old. The caller must have dir to itself.
func (s *Sender) Spool(dir string) {
	path := filepath.Join(dir, spoolName)
	if err := s.load(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.log.Error("the webhook's file is damaged, and the rest of its events are dropped", "file", path, "error", err)
	}
	s.mu.Lock()
	s.spool = path
	s.mu.Unlock()
	s.tasks.Go(func() {
		for saved := -1; ; {
			select {
			case <-time.After(spoolInterval):
			case <-s.running.Done():
				return
			}
			if all, changes := s.pending(); changes != saved && s.save(path, all) {
				saved = changes
			}
		}
	})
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

// save reports whether the file now holds just these messages.
func (s *Sender) save(path string, all []message) bool {
	err := replace(path, all)
	if err != nil {
		s.tally.unsaved.Do(func() { s.log.Error("the webhook's events cannot be saved", "error", err) })
	}
	return err == nil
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
