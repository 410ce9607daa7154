// Package route finds a call's way to the primary of its partition. It is a pure function of
// what leadership believes, what members have answered, and the time: its caller does the asking.
package route

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/wire"
)

// Pause is how long a Search rests when it has run out of members to ask.
const Pause = 10 * time.Millisecond

// maxAhead bounds how far a change is dated ahead: in a split, it outranks the other side's for that long.
const maxAhead = 50 * time.Millisecond

// How asking a member can fail, besides by what it answers.
var (
	// ErrNotSent means that the call certainly had no effect.
	ErrNotSent = errors.New("the link is down, or full")
	// ErrBroken means that the call may have had its effect, and the stream then ended.
	ErrBroken = errors.New("the link broke")
	// ErrNoAnswer means that the call may have had its effect, or may yet.
	ErrNoAnswer = errors.New("the member came under suspicion, or the call timed out")
)

// Search is one call's way to a primary.
type Search struct {
	Directory *leadership.Directory
	Call      *store.Call
	Patience  time.Duration
	Deadline  time.Duration // for finding the primary; time spent in its line moves it

	standIn string // while it is the one being asked
	tried   [4]string
	hops    int

	overtakenAt time.Duration // for the first time
}

// Start names the member to ask first, and again after each Pause.
func (s *Search) Start() string {
	d, p := s.Directory, s.Call.Partition
	if s.standIn != "" {
		d.DropStandIn(p, s.standIn)
		s.standIn = ""
	}
	s.tried[0], s.hops = d.Self(), 1
	if !d.Leads(p) {
		if s.standIn = d.StandIn(p); s.standIn != "" {
			return s.standIn
		}
		s.tried[0] = d.Preferred(p)
	}
	return s.tried[0]
}

// After takes the error that asking gave. It names the member to ask next; or gives an error
// to end with; or gives neither, and then the caller rests for Pause and starts again.
func (s *Search) After(failure error, now time.Duration) (member string, err error) {
	if overtaken, ok := errors.AsType[store.Overtaken](failure); ok && s.Call.More != nil {
		return s.dateAnew(overtaken.By, now)
	}
	notHere, redirected := errors.AsType[wire.NotHere](failure)
	lost := errors.Is(failure, ErrBroken) || errors.Is(failure, ErrNoAnswer) || errors.Is(failure, store.ErrInDoubt)
	if s.Call.Repeated = s.Call.Repeated || lost; lost && s.Call.Ask.Name != 0 {
		s.Call.Ask.Name += rule.NextTry
	}
	switch {
	case redirected:
		if next, ok := s.follow(notHere.Try); ok {
			return next, nil
		}
	case s.Call.Op == store.OpWait && (lost || errors.Is(failure, store.ErrMoved)):
		s.Deadline = now + s.Patience
	case !lost && s.Call.Repeated && errors.Is(failure, store.ErrUnavailable):
		return "", store.ErrInDoubt
	case !lost && !errors.Is(failure, ErrNotSent):
		return "", failure
	}
	if now+Pause >= s.Deadline || s.Directory.Outnumbered() {
		return "", s.unavailable()
	}
	return "", nil
}

// dateAnew has a change that was overtaken sent again. On a key that keeps changing, it would always
// be overtaken on its way, so from the second time on it is dated ahead by more than the trip takes.
func (s *Search) dateAnew(by state.Stamp, now time.Duration) (member string, err error) {
	m := s.Call.More
	if m.Dating != store.AsIssued {
		m.Dating, s.overtakenAt = store.AsIssued, now
	} else if now >= s.Deadline {
		return "", s.unavailable()
	}
	m.Issued = int64(spec.Plus(state.StampAfter(by, m.Issued), state.Stamp(min(2*(now-s.overtakenAt), maxAhead))))
	return cmp.Or(s.standIn, s.tried[s.hops-1]), nil
}

func (s *Search) unavailable() error {
	if s.Call.Repeated {
		return store.ErrInDoubt
	}
	return store.ErrUnavailable
}

// follow names the member to ask after one that pointed to hint. If there is none, the
// partition is on the move.
func (s *Search) follow(hint string) (member string, ok bool) {
	if s.standIn != "" {
		return s.Start(), true
	}
	// A newcomer knows of no primary until it has met everybody, and our own poll may have found one.
	if hint == "" && !s.Directory.Leads(s.Call.Partition) {
		hint = s.Directory.Primary(s.Call.Partition)
	}
	if hint == "" || s.hops == len(s.tried) || slices.Contains(s.tried[:s.hops], hint) {
		return "", false
	}
	s.tried[s.hops] = hint
	s.hops++
	return hint, true
}
