package rule

import "time"

// pause holds a key back before the instant until. The zero value is no pause.
type pause struct {
	until time.Duration
	stamp int64
}

// Pause admits nothing for d, unless the key is paused for longer already.
func (s *State) Pause(d time.Duration, now Now) {
	if d > 0 {
		stamp := s.nextStamp(now)
		s.makeManaged().pause = pause{now.After(max(d, s.PausedFor(now))), stamp}
	}
}

// PausedFor is how much of the key's pause remains.
func (s *State) PausedFor(now Now) time.Duration {
	if m := s.managed(); m != nil && m.pause.stamp != 0 {
		return now.Until(m.pause.until)
	}
	return 0
}

func (s *State) mergePause(other *State, now Now) {
	if other.PausedFor(now) == 0 {
		return
	}
	theirs, m := other.managed().pause, s.makeManaged()
	if s.PausedFor(now) > 0 {
		theirs = pause{max(m.pause.until, theirs.until), max(m.pause.stamp, theirs.stamp)}
	}
	m.pause = theirs
}
