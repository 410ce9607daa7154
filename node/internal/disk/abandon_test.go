package disk

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"testing"
	"time"
)

// crash closes the writer with no time left.
func (m *member) crash() {
	m.t.Helper()
	ended, cancel := context.WithCancel(m.t.Context())
	cancel()
	m.closed = true
	wantError(m.t, m.writer.Close(ended), "canceled")
}

func TestADirectoryThatWasGivenUpIsLeftAlone(t *testing.T) {
	for name, giveUp := range map[string]func(*member) (resume func()){
		"a crash in a write": func(m *member) func() {
			m.start().chargeKeys(1, 1)
			pass(time.Second)
			resume := m.hang("sync")
			m.chargeKeys(1, 1)
			pass(time.Second)
			m.crash()
			return resume
		},
		"a crash in the write that ends a compaction": func(m *member) func() {
			d, err := m.open(m.t.Context())
			must(m.t, err)
			resume := m.hang("sync")
			m.writer = d.Follow(m.Store)
			pass(time.Second)
			m.crash()
			return resume
		},
		"a Close on a disk that hangs": func(m *member) func() {
			m.start()
			pass(time.Second)
			resume := m.hang("sync")
			m.chargeKeys(1, 1)
			m.closed = true
			wantError(m.t, m.writer.Close(m.t.Context()), "a write has not ended")
			return resume
		},
		"an Open that runs out of time": func(m *member) func() {
			resume := m.hang("sync")
			ctx, cancel := context.WithTimeout(m.t.Context(), time.Second)
			defer cancel()
			_, err := m.open(ctx)
			wantError(m.t, err, "deadline exceeded")
			return resume
		},
	} {
		stopped := func(t *testing.T) (dir string, resume func()) {
			dir, _, _ = closedDir(t)
			return dir, giveUp(newMember(t, dir))
		}
		inBubble(t, name+" changes no name", func(t *testing.T) {
			dir, resume := stopped(t)
			before := slices.Sorted(maps.Keys(files(t, dir)))
			resume()
			pass(time.Minute)
			if after := slices.Sorted(maps.Keys(files(t, dir))); !slices.Equal(after, before) {
				t.Errorf("the files were %v, and are %v", before, after)
			}
			start(t, dir) // it has been unlocked
		})
		inBubble(t, name+" does not make it again", func(t *testing.T) {
			dir, resume := stopped(t)
			must(t, os.RemoveAll(dir))
			resume()
			pass(time.Minute)
			if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
				t.Errorf("the directory is back: %v", err)
			}
		})
	}
}

func TestACloseThatWasCutShortCountsAsACrash(t *testing.T) {
	writing(t, "", func(t *testing.T, m *member) {
		m.chargeKeys(1, 1)
		m.crash()
		wantText(t, start(t, m.dir).log.String(), "the last run did not close the state directory")
	})
}
