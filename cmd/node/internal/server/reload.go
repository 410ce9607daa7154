package server

import (
	"context"
	"strings"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/internal/policyset"
)

// reloader keeps the rules in force in step with the file.
type reloader struct {
	Options
	file    policyset.Watcher[*config.Config]
	started config.Process
}

// load gives the config to start with.
func (r *reloader) load() (cfg *config.Config, err error) {
	r.file = policyset.Watcher[*config.Config]{Path: r.File, Parse: config.Parse, Log: r.Log, Reload: r.Reload}
	if r.File == "" {
		cfg = config.Default()
	} else if cfg, err = r.file.Load(); err != nil {
		return nil, err
	}
	r.Override(&cfg.Process)
	r.started = cfg.Process
	return cfg, nil
}

// watch reloads until ctx ends, and tells report how each reload ended.
func (r *reloader) watch(ctx context.Context, live *policies.Live, report func(error)) {
	replace := func(cfg *config.Config) error {
		if err := live.Replace(cfg.Rules); err != nil {
			return err
		}
		r.Override(&cfg.Process)
		if fields := r.started.NeedsRestart(cfg.Process); len(fields) > 0 {
			r.Log.Warn("these changed settings need a restart", "fields", strings.Join(fields, ","))
		}
		return nil
	}
	r.file.Watch(ctx, replace, func(err error) {
		if report(err); err != nil {
			live.Refuse(err, time.Now())
		}
	})
}
