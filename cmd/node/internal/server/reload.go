package server

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/policies"
)

// Reading the path afresh follows a rename or a swapped symlink, on any file system.
const pollInterval = 500 * time.Millisecond

// reloader keeps the rules in force in step with the file.
type reloader struct {
	Options
	started config.Process
	inForce []byte
	tried   snapshot // the last that was applied or refused
}

// snapshot is one reading of the file.
type snapshot struct {
	data []byte
	file os.FileInfo
	err  error
}

func (r *reloader) read() (s snapshot) {
	s.data, s.file, s.err = config.Read(r.File)
	return s
}

func (s snapshot) equal(other snapshot) bool {
	if s.err != nil || other.err != nil {
		return s.err != nil && other.err != nil
	}
	return os.SameFile(s.file, other.file) && bytes.Equal(s.data, other.data)
}

func (r *reloader) parse(s snapshot) (*config.Config, error) {
	cfg, err := config.Default(), s.err
	if r.File != "" && err == nil {
		cfg, err = config.Parse(r.File, s.data)
	}
	if err != nil {
		return nil, err
	}
	r.Override(&cfg.Process)
	return cfg, nil
}

// load gives the config to start with.
func (r *reloader) load() (*config.Config, error) {
	if r.File != "" {
		r.tried = r.read()
	}
	cfg, err := r.parse(r.tried)
	if err == nil {
		r.started, r.inForce = cfg.Process, r.tried.data
		r.logWarnings(cfg)
	}
	return cfg, err
}

func (r *reloader) logWarnings(cfg *config.Config) {
	for _, w := range cfg.Warnings {
		r.Log.Warn("the config has a mistake", "warning", w.String())
	}
}

// watch reloads on a signal, and when the file has changed and then stood still for one
// interval. It tells report how each reload ended.
func (r *reloader) watch(ctx context.Context, live *policies.Live, report func(error)) {
	var polls <-chan time.Time
	// A pipe, as from a shell's <(...), cannot be read twice.
	if r.File != "" && r.tried.file.Mode().IsRegular() {
		polls = time.Tick(pollInterval)
	}
	previous := r.tried
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-r.Reload:
			if polls == nil {
				r.Log.Warn("there is no config file to reload")
				continue
			}
			previous = r.read()
			err = r.apply(live, previous, false)
		case <-polls:
			now := r.read()
			steady := now.equal(previous)
			if previous = now; !steady || now.equal(r.tried) {
				continue
			}
			err = r.apply(live, now, os.SameFile(now.file, r.tried.file))
		}
		r.tried = previous
		if report(err); err != nil {
			live.Refuse(err, time.Now())
			r.Log.Error("config refused; the previous one stays in force", "error", err)
		}
	}
}

// apply puts a snapshot in force. The first part of a file is often valid YAML, so
// one that mayBeCut is refused if it looks like that.
func (r *reloader) apply(live *policies.Live, s snapshot, mayBeCut bool) error {
	cfg, err := r.parse(s)
	if err != nil {
		return err
	}
	if mayBeCut {
		if sign := r.signOfCut(live.Current().Rules, cfg.Rules, s.data); sign != "" {
			return fmt.Errorf("%s was rewritten in place and %s, so it may be half-written; if it is whole, send SIGHUP", r.File, sign)
		}
	}
	if err := live.Replace(cfg.Rules); err != nil {
		return err
	}
	r.inForce = s.data
	r.logWarnings(cfg)
	if fields := r.started.NeedsRestart(cfg.Process); len(fields) > 0 {
		r.Log.Warn("these changed settings need a restart", "fields", strings.Join(fields, ","))
	}
	r.Log.Info("config reloaded", "file", r.File, "policies", len(cfg.Policies))
	return nil
}

func (r *reloader) signOfCut(old, next config.Rules, data []byte) string {
	for _, p := range old.Policies {
		if !slices.ContainsFunc(next.Policies, func(q config.Policy) bool { return q.Name == p.Name }) {
			return fmt.Sprintf("lacks the policy %q", p.Name)
		}
	}
	if rest, ok := bytes.CutPrefix(r.inForce, data); ok && len(bytes.TrimSpace(rest)) > 0 {
		return "is only the start of the file in force"
	}
	return ""
}
