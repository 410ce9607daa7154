package body

import (
	"time"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/limiter"
)

// Status is how one key stands. It also answers every change of a key.
type Status struct {
	Target
	Tier     string `json:"tier,omitempty"`
	InConfig bool   `json:"in_config" doc:"If false, the policy's limits are unknown here, and usage lacks them."`
	Lock
	LockedByHand bool    `json:"locked_by_hand,omitempty"`
	PausedFor    string  `json:"paused_for,omitempty"`
	PausedForMS  int64   `json:"paused_for_ms,omitempty"`
	OwnLimits    bool    `json:"own_limits,omitempty" doc:"The key has limits of its own, in place of its tier's."`
	OwnLimitsFor string  `json:"own_limits_for,omitempty" doc:"Such as 6d23h or forever."`
	Offences     int     `json:"offences"`
	Waiting      int     `json:"waiting"`
	Usage        []Usage `json:"usage"`
	Warning      string  `json:"warning,omitempty" doc:"Why the request may not have done what was meant."`
}

// StatusOf describes a key of a policy that is in the config.
func StatusOf(policy, tier, key string, st limiter.Status) Status {
	answer := Status{
		Target:       Target{policy, KeyOf(key)},
		Tier:         tier,
		InConfig:     true,
		Lock:         LockOf(st.LockedFor),
		LockedByHand: st.LockedByHand,
		PausedFor:    timeLeft(st.PausedFor),
		PausedForMS:  milliseconds(st.PausedFor),
		OwnLimits:    st.OwnLimits,
		OwnLimitsFor: timeLeft(st.OwnLimitsFor),
		Offences:     st.Offences,
		Waiting:      st.Waiting,
		Usage:        []Usage{},
	}
	for _, u := range st.Usage {
		answer.Usage = append(answer.Usage, Usage{
			Limit: u.Limit.String(), Quota: u.Quota, Used: u.Used, Remaining: u.Remaining,
			ResetAfter: notation.TimeLeft(u.ResetAfter), ResetAfterMS: milliseconds(u.ResetAfter),
			Granted: u.Granted, Previous: u.Previous,
		})
	}
	return answer
}

// AfterChange makes a warning of an error in reading a key that was just changed. To answer
// with the error would invite the caller to make the change again.
func (s Status) AfterChange(readErr error) Status {
	if readErr != nil {
		s.Warning = "the change was made, but these figures are blank, as the key could not be read afterwards: " + readErr.Error()
	}
	return s
}

// Usage is how one limit stands for one key.
type Usage struct {
	Limit        string `json:"limit"`
	Quota        int64  `json:"quota"`
	Used         int64  `json:"used"`
	Remaining    int64  `json:"remaining"`
	ResetAfter   string `json:"reset_after"`
	ResetAfterMS int64  `json:"reset_after_ms"`
	Granted      int64  `json:"granted,omitempty" doc:"The part of quota that was granted for this window."`
	Previous     int64  `json:"previous,omitempty" doc:"The final usage of the window before, for a calendar limit of a durable policy."`
}

// Lock is how much longer a key is locked.
type Lock struct {
	LockedFor   string `json:"locked_for,omitempty" doc:"Such as 9m58s or forever."`
	LockedForMS int64  `json:"locked_for_ms"`
}

// LockOf describes a lock that lasts for d more, or none.
func LockOf(d time.Duration) Lock { return Lock{timeLeft(d), milliseconds(d)} }

func timeLeft(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return notation.TimeLeft(d)
}
