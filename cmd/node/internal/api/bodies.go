package api

import (
	"time"
	"unicode/utf8"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/limiter"
)

// Key carries any bytes through JSON, which holds only UTF-8. A request sets either
// field; one that is given back from a response may have both.
type Key struct {
	Text    string `json:"key,omitempty"`         // the key itself, if it is UTF-8
	Escaped string `json:"key_escaped,omitempty"` // as notation.Key writes it, if that differs
}

// KeyOf wraps a key.
func KeyOf(key string) Key {
	var k Key
	if utf8.ValidString(key) {
		k.Text = key
	}
	if shown := notation.Key(key); shown != key {
		k.Escaped = shown
	}
	return k
}

// Shown is the key as notation.Key writes it.
func (k Key) Shown() string {
	key, err := k.bytes()
	if err != nil {
		key = k.Escaped
	}
	return notation.Key(key)
}

func (k Key) bytes() (string, error) {
	if k.Escaped == "" {
		if k.Text == "" {
			return "", badRequest(`"key" is required`)
		}
		return k.Text, nil
	}
	key, err := notation.ParseKey(k.Escaped)
	switch {
	case err != nil:
		return "", badRequest("%v", err)
	case k.Text != "" && k.Text != key:
		return "", badRequest(`"key" and "key_escaped" name different keys`)
	}
	return key, nil
}

// Target is one key of one policy.
type Target struct {
	Policy string `json:"policy"`
	Key
}

// CheckRequest is the body of POST /v1/check.
type CheckRequest struct {
	Target
	Cost   int64  `json:"cost"`
	Tier   string `json:"tier,omitempty"`
	Class  string `json:"class,omitempty"`
	WaitMS int64  `json:"wait_ms,omitempty"`
}

// LockRequest is the body of POST /v1/lock.
type LockRequest struct {
	Target
	Duration string `json:"duration"`
}

// Decision answers a check.
type Decision struct {
	Allowed      bool   `json:"allowed"`
	Reason       string `json:"reason"`
	Remaining    int64  `json:"remaining"`
	Quota        int64  `json:"quota"`
	RetryAfterMS int64  `json:"retry_after_ms"`
	RetryAfter   string `json:"retry_after,omitempty"` // only ever "forever"
	ResetAfterMS int64  `json:"reset_after_ms"`
	Degraded     bool   `json:"degraded"`
}

func decisionOf(d limiter.Decision) Decision {
	body := Decision{
		Allowed:      d.Allowed,
		Reason:       d.Reason.String(),
		Remaining:    d.Remaining,
		Quota:        d.Quota,
		RetryAfterMS: milliseconds(d.RetryAfter),
		ResetAfterMS: milliseconds(d.ResetAfter),
		Degraded:     d.Degraded,
	}
	if d.RetryAfter == limiter.Forever {
		body.RetryAfter = notation.Duration(d.RetryAfter)
	}
	return body
}

// milliseconds rounds up, so that a client who waits this long is not early.
func milliseconds(d time.Duration) int64 {
	if d%time.Millisecond > 0 {
		return d.Milliseconds() + 1
	}
	return d.Milliseconds()
}

// Lock is how much longer a key is locked.
type Lock struct {
	LockedFor   string `json:"locked_for,omitempty"` // such as "9m58s" or "forever"
	LockedForMS int64  `json:"locked_for_ms"`
}

func lockOf(d time.Duration) Lock {
	if d == 0 {
		return Lock{}
	}
	return Lock{notation.TimeLeft(d), milliseconds(d)}
}

// Status is how one key stands. It answers status, lock, unlock and reset.
type Status struct {
	Target
	Tier     string `json:"tier,omitempty"`
	InConfig bool   `json:"in_config"` // if not, its limits are unknown and Usage is empty
	Lock
	Offences int     `json:"offences"`
	Waiting  int     `json:"waiting"`
	Usage    []Usage `json:"usage"`
}

// Usage is how one limit stands for one key.
type Usage struct {
	Limit        string `json:"limit"`
	Quota        int64  `json:"quota"`
	Used         int64  `json:"used"`
	Remaining    int64  `json:"remaining"`
	ResetAfter   string `json:"reset_after"`
	ResetAfterMS int64  `json:"reset_after_ms"`
}

// Locks answers GET /v1/locks.
type Locks struct {
	Policy    string      `json:"policy"`
	InConfig  bool        `json:"in_config"`
	Locks     []LockedKey `json:"locks"`
	Truncated bool        `json:"truncated"` // more keys are locked than were asked for
}

// LockedKey is one of Locks.
type LockedKey struct {
	Key
	Lock
}

// Members answers GET /v1/members.
type Members struct {
	Members []Member `json:"members"`
}

// Member is one member of the cluster.
type Member struct {
	Name     string  `json:"name"`
	Addr     string  `json:"addr"`
	PeerAddr string  `json:"peer_addr"`
	Self     bool    `json:"self"`
	Leaving  bool    `json:"leaving"`
	Share    float64 `json:"share"`
}

// Overview answers GET /v1/overview, for the status page. Its counts are this member's.
type Overview struct {
	Members
	Policies  []string `json:"policies"`
	Allowed   int64    `json:"allowed"`
	Denied    int64    `json:"denied"`
	Keys      int      `json:"keys"`
	Silent    int      `json:"silent"`
	Fallbacks int64    `json:"fallbacks"`
}

// Failure is the body of every error.
type Failure struct {
	Error string `json:"error"`
}
