package gossip

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"
)

const (
	warnEvery    = time.Minute // for each kind of warning
	maxDetailLen = 512

	warnKey     = "gossip: a member has a different secret key, or one of us has none"
	warnCluster = "gossip: refused a member with another cluster name"
	warnHangUp  = "gossip: an address keeps hanging up on us; it may have another cluster name"
	warnMember  = "gossip: ignored a member"
	warnUDP     = "gossip: a member answers over TCP but not UDP; the gossip port needs both"
	warnGuess   = "gossip: guessed which of this machine's addresses to advertise; set Advertise if others cannot reach it"
	warnAlone   = "gossip: found no other member at Join; running alone and still looking"
)

// A journal is the group's log. It is silent once ctx ends, since memberlist's
// timers go on firing after a shutdown.
type journal struct {
	ctx    context.Context
	logger *slog.Logger

	mu     sync.Mutex
	warned map[string]time.Time
}

func newJournal(ctx context.Context, logger *slog.Logger) *journal {
	return &journal{ctx: ctx, logger: logger, warned: make(map[string]time.Time)}
}

// Write takes one line of memberlist's log. Its levels are no guide: it reports
// each departure and each health check as an error.
func (j *journal) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	if warning := diagnose(line); warning != "" {
		j.warn(warning, line)
	} else {
		j.log(slog.LevelDebug, "gossip: memberlist", line)
	}
	return len(p), nil
}

// diagnose returns the warning that memberlist's text calls for, if any.
func diagnose(text string) string {
	has := func(part string) bool { return strings.Contains(text, part) }
	switch {
	case has(`unacceptable label "` + labelPrefix):
		return warnCluster
	case has("could decrypt"), has("encryption is configured but"), has("encryption is not configured"):
		return warnKey
	case has("ignoring alive message"):
		return warnMember
	case has("over TCP but UDP probes failed"):
		return warnUDP
	}
	return ""
}

// warn lowers repeats to the Debug level.
func (j *journal) warn(warning, detail string) {
	level := slog.LevelDebug
	j.mu.Lock()
	if last, ok := j.warned[warning]; !ok || time.Since(last) >= warnEvery {
		j.warned[warning] = time.Now()
		level = slog.LevelWarn
	}
	j.mu.Unlock()
	j.log(level, warning, detail)
}

func (j *journal) log(level slog.Level, msg, detail string) {
	if j.ctx.Err() == nil {
		j.logger.Log(j.ctx, level, msg, "detail", detail[:min(len(detail), maxDetailLen)])
	}
}
