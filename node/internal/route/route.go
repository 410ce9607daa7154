// Package route finds a call's way to the holder of its partition. It is a pure function of
// what custody believes, what members have answered, and the time: its caller does the asking.
package route

import (
	"errors"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/node/internal/wire"
)

// Pause is how long a Search rests when it has run out of members to ask.
const Pause = 10 * time.Millisecond

// How asking a member can fail, besides by what it answers.
var (
	// ErrNotSent means that the call certainly had no effect.
	ErrNotSent = errors.New("the link is down, or full")
	// ErrBroken means that the call may have had its effect, and the stream then ended.
	ErrBroken = errors.New("the link broke")
	// ErrNoAnswer means that the call may have had its effect, or may yet.
	ErrNoAnswer = errors.New("the member fell silent, or the call timed out")
)

// Search is one call's way to a holder.
type Search struct {
	Directory *custody.Directory
	Call      *store.Call
	Patience  time.Duration
	Deadline  time.Duration // for finding the holder; time spent in its line moves it

	standIn string // while it is the one being asked
	tried   [4]string
	hops    int
	inDoubt bool // an attempt may have had its effect
}

// Start names the member to ask first, and again after each Pause.
func (s *Search) Start() string {
	d, p := s.Directory, s.Call.Partition
	if s.standIn != "" {
		d.DropStandIn(p, s.standIn)
		s.standIn = ""
	}
	s.tried[0], s.hops = d.Self(), 1
	if !d.Holds(p) {
		if s.standIn = d.StandIn(p); s.standIn != "" {
			return s.standIn
		}
		s.tried[0] = d.Owner(p)
	}
	return s.tried[0]
}

// After takes the error that asking gave. It names the member to ask next; or gives an error
// to end with; or gives neither, and then the caller rests for Pause and starts again.
func (s *Search) After(failure error, now time.Duration) (member string, err error) {
	notHere, redirected := errors.AsType[wire.NotHere](failure)
	broken := errors.Is(failure, ErrBroken)
	lost := broken || errors.Is(failure, ErrNoAnswer)
	s.inDoubt = s.inDoubt || lost
	switch {
	case redirected:
		if next, ok := s.follow(notHere.Try); ok {
			return next, nil
		}
	case lost && !s.mayRepeat(broken):
		return "", s.unavailable()
	case s.Call.Op == store.OpWait && (lost || errors.Is(failure, store.ErrMoved)):
		s.Deadline = now + s.Patience
	case s.inDoubt && errors.Is(failure, backend.ErrUnavailable):
		return "", backend.ErrInDoubt
	case !lost && !errors.Is(failure, ErrNotSent):
		return "", failure
	}
	if now+Pause >= s.Deadline || s.Directory.Outnumbered() {
		return "", s.unavailable()
	}
	return "", nil
}

// mayRepeat is stricter with a Durable charge, which must not count twice. Even one that has an id
// is not repeated past a silent holder, which may still be running and make it in a term of its own.
func (s *Search) mayRepeat(broken bool) bool {
	c := s.Call
	charges := c.Ask.Cost > 0 || c.Op == store.OpSettle
	return c.Repeatable() && (broken || !c.Policy.Durable || !charges)
}

func (s *Search) unavailable() error {
	if s.inDoubt {
		return backend.ErrInDoubt
	}
	return backend.ErrUnavailable
}

// follow names the member to ask after one that pointed to hint. If there is none, the
// partition is on the move.
func (s *Search) follow(hint string) (member string, ok bool) {
	if s.standIn != "" {
		return s.Start(), true
	}
	if hint == "" || s.hops == len(s.tried) || slices.Contains(s.tried[:s.hops], hint) {
		return "", false
	}
	s.tried[s.hops] = hint
	s.hops++
	return hint, true
}
