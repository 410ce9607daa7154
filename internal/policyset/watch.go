package policyset

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/yamlfile"
)

// PollInterval is how often a file is read. Reading the path afresh follows a rename or a swapped
// symlink, on any file system.
const PollInterval = 500 * time.Millisecond

// Contents is what a file says. It embeds Rules.
type Contents interface{ rules() *Rules }

// Watcher keeps what is in force in step with a file.
type Watcher[C Contents] struct {
	Path  string
	Parse func(path string, data []byte) (C, error)
	Log   *slog.Logger
	// Reload applies the file at once, even if it looks half-written. It may be nil.
	Reload <-chan os.Signal

	inForce  []byte
	policies []Policy // of inForce
	tried    snapshot // the last that was applied or refused
}

// snapshot is one reading of the file.
type snapshot struct {
	data []byte
	file os.FileInfo
	err  error
}

func (w *Watcher[C]) read() (s snapshot) {
	s.data, s.file, s.err = yamlfile.Read(w.Path)
	return s
}

func (s snapshot) equal(other snapshot) bool {
	if s.err != nil || other.err != nil {
		return s.err != nil && other.err != nil
	}
	return os.SameFile(s.file, other.file) && bytes.Equal(s.data, other.data)
}

func (w *Watcher[C]) parse(s snapshot) (c C, err error) {
	if s.err != nil {
		return c, s.err
	}
	return w.Parse(w.Path, s.data)
}

// Load gives the contents to start with.
func (w *Watcher[C]) Load() (C, error) {
	w.tried = w.read()
	c, err := w.parse(w.tried)
	if err == nil {
		w.accept(w.tried, c.rules())
	}
	return c, err
}

func (w *Watcher[C]) accept(s snapshot, r *Rules) {
	w.inForce, w.policies = s.data, r.Policies
	for _, warning := range r.Warnings {
		w.Log.Warn("the config has a mistake", "warning", warning.String())
	}
}

// Watch follows a Load, and runs until ctx ends. It reloads on a signal, and when the file has changed and
// then stood still for one interval. It has replace put the contents in force, and tells report how that ended.
func (w *Watcher[C]) Watch(ctx context.Context, replace func(C) error, report func(error)) {
	var polls <-chan time.Time
	// A pipe, as from a shell's <(...), cannot be read twice.
	if w.tried.file != nil && w.tried.file.Mode().IsRegular() {
		polls = time.Tick(PollInterval)
	}
	previous := w.tried
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-w.Reload:
			if polls == nil {
				w.Log.Warn("there is no config file to reload")
				continue
			}
			previous = w.read()
			err = w.apply(previous, false, replace)
		case <-polls:
			now := w.read()
			steady := now.equal(previous)
			if previous = now; !steady || now.equal(w.tried) {
				continue
			}
			err = w.apply(now, os.SameFile(now.file, w.tried.file), replace)
		}
		w.tried = previous
		if report(err); err != nil {
			w.Log.Error("config refused; the previous one stays in force", "error", err)
		}
	}
}

// apply puts a snapshot in force. The first part of a file is often valid YAML, so
// one that mayBeCut is refused if it looks like that.
func (w *Watcher[C]) apply(s snapshot, mayBeCut bool, replace func(C) error) error {
	c, err := w.parse(s)
	if err != nil {
		return err
	}
	if sign := w.signOfCut(c.rules().Policies, s.data); mayBeCut && sign != "" {
		remedy := "send SIGHUP"
		if w.Reload == nil {
			remedy = "copy it, and rename the copy over it"
		}
		return fmt.Errorf("%s was rewritten in place and %s, so it may be half-written; if it is whole, %s", w.Path, sign, remedy)
	}
	if err := replace(c); err != nil {
		return err
	}
	w.accept(s, c.rules())
	w.Log.Info("config reloaded", "file", w.Path, "policies", len(w.policies))
	return nil
}

func (w *Watcher[C]) signOfCut(next []Policy, data []byte) string {
	for _, p := range w.policies {
		if !slices.ContainsFunc(next, func(q Policy) bool { return q.Name == p.Name }) {
			return fmt.Sprintf("lacks the policy %q", p.Name)
		}
	}
	if rest, ok := bytes.CutPrefix(w.inForce, data); ok && len(bytes.TrimSpace(rest)) > 0 {
		return "is only the start of the file in force"
	}
	return ""
}
