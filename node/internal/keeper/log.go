package keeper

import (
	"cmp"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/wire"
)

const alarmInterval = time.Minute

// alarms logs each warning at most once a minute, since a peer can cause one at will.
type alarms struct {
	log  *slog.Logger
	mu   sync.Mutex
	last map[string]time.Time // by message, which is one of a few constants
}

func (a *alarms) raise(message string, attrs ...any) {
	a.mu.Lock()
	due := time.Since(a.last[message]) >= alarmInterval
	if due {
		a.last[message] = time.Now()
	}
	a.mu.Unlock()
	if due {
		a.log.Warn(message, attrs...)
	}
}

func (h host) Refused(remote string, err error) {
	if errors.Is(err, wire.ErrVersion) {
		h.alarms.raise("ringfence: refused a member whose protocol version this release cannot speak", "from", remote, "error", err)
	} else {
		h.alarms.raise("ringfence: hung up on a member that sent a malformed message", "from", remote, "error", err)
	}
}

// logSuspicion tells of a member that came under suspicion or came back. One that said it was
// leaving is expected to go.
func (k *Keeper) logSuspicion(s leadership.Standing, failure error) {
	switch {
	case s.Leaving:
	case s.Suspect:
		k.cfg.Logger.Warn("ringfence: a member does not answer, so the others stand in for it",
			"member", s.Name, "addr", s.PeerAddr, "error", cmp.Or(failure, errNoAnswer))
	default:
		k.cfg.Logger.Info("ringfence: a member answers again", "member", s.Name, "addr", s.PeerAddr)
	}
}
