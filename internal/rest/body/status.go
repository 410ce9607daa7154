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
	Offences int     `json:"offences"`
	Waiting  int     `json:"waiting"`
	Usage    []Usage `json:"usage"`
	Warning  string  `json:"warning,omitempty" doc:"Why the request may not have done what was meant."`
}

// StatusOf describes a key of a policy that is in the config.
func StatusOf(policy, tier, key string, st limiter.Status) Status {
	answer := Status{
		Target:   Target{policy, KeyOf(key)},
		Tier:     tier,
		InConfig: true,
		Lock:     LockOf(st.LockedFor),
		Offences: st.Offences,
		Waiting:  st.Waiting,
		Usage:    []Usage{},
	}
	for _, u := range st.Usage {
		answer.Usage = append(answer.Usage, Usage{
			Limit: u.Limit.String(), Quota: u.Quota, Used: u.Used, Remaining: u.Remaining,
			ResetAfter: notation.TimeLeft(u.ResetAfter), ResetAfterMS: milliseconds(u.ResetAfter),
		})
	}
	return answer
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

// Lock is how much longer a key is locked.
type Lock struct {
	LockedFor   string `json:"locked_for,omitempty" doc:"Such as 9m58s or forever."`
	LockedForMS int64  `json:"locked_for_ms"`
}

// LockOf describes a lock that lasts for d more, or none.
func LockOf(d time.Duration) Lock {
	if d == 0 {
		return Lock{}
	}
	return Lock{notation.TimeLeft(d), milliseconds(d)}
}
