package store

import (
	"errors"
	"fmt"
	"time"

	"github.com/ringfence/ringfence/internal/state"
)

// Errors that package limiter exports, and describes.
var (
	ErrUnavailable = errors.New("ringfence: no member answered")
	ErrInDoubt     = fmt.Errorf("%w in time, so the call may or may not have been counted", ErrUnavailable)
	ErrIncomplete  = errors.New("ringfence: part of the state is with members or directories that have not come back")
	ErrExpired     = errors.New("ringfence: the admission has expired: it is too old to be settled again, or its slots have gone")
	ErrFull        = errors.New("ringfence: the store is full of keys or ids that it may not forget; raise MaxKeys")
)

// Errors after which nothing has changed.
var (
	// ErrNotPrimary means that the key's partition is not decided here, at least for the moment.
	ErrNotPrimary = errors.New("not the partition's primary")
	// ErrMoved ends a wait whose partition went to another member.
	ErrMoved = errors.New("partition moved")
	// ErrDisk refuses a change that must be on a disk, which is failing.
	ErrDisk error = unavailable("ringfence: a member's state directory cannot be written")
	// ErrAway refuses a call for a key whose state may be on a directory that has not come back.
	ErrAway error = unavailable("ringfence: the key's state may be on a directory that has not come back")
)

// ErrConflict is the ErrInDoubt of a change whose partition turned out to have had two primaries.
// An admission has been withdrawn, and the call may be made again at once.
var ErrConflict = fmt.Errorf("%w: two members decided for its key", ErrInDoubt)

// Overtaken refuses a change that was issued before the latest. See [Dating].
type Overtaken struct{ By state.Stamp }

func (Overtaken) Error() string { return "a later change has been made" }

// unavailable is an ErrUnavailable with a cause of its own.
type unavailable string

func (u unavailable) Error() string { return string(u) }
func (unavailable) Unwrap() error   { return ErrUnavailable }

// alarm is a kind of loss, which is logged at most once in each alarmInterval.
type alarm uint8

const (
	evicting alarm = iota
	refusing
	damaged
	alarmCount

	alarmInterval = time.Minute
)

// warn must be called with no lock held.
func (s *Store) warn(a alarm, message string, attrs ...any) {
	now, due := s.Now(false).Mono, s.alarms[a].Load()
	if s.cfg.Logger != nil && int64(now) >= due && s.alarms[a].CompareAndSwap(due, int64(now+alarmInterval)) {
		s.cfg.Logger.Warn(message, attrs...)
	}
}

// warnOf logs a call's error if it is one for the operator to mend, and any evictions.
func (s *Store) warnOf(err error) {
	if errors.Is(err, ErrFull) {
		s.warn(refusing, "ringfence: the store is full of keys or ids that it may not forget, so new ones are refused; raise MaxKeys",
			"max_keys", s.cfg.MaxKeys, "refused", s.refusals.Load())
	}
	if n := s.evictions.Load(); n != s.reported.Load() {
		s.reported.Store(n)
		s.warn(evicting, "ringfence: the store is full, so keys still in use are being forgotten; raise MaxKeys",
			"max_keys", s.cfg.MaxKeys, "evictions", n)
	}
}

// noteDamage keeps err for Sweep to log.
func (s *Store) noteDamage(err error) { s.damage.Store(&err) }

func (s *Store) refuse() error {
	s.refusals.Add(1)
	return ErrFull
}
