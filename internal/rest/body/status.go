package body

import (
	"math"
	"time"

	"github.com/ringfence/ringfence/internal/notation"
)

// Status is how one key stands. It also answers every change of a key.
type Status struct {
	Target
	Tier     string    `json:"tier,omitempty"`
	InConfig bool      `json:"in_config" doc:"If false, the policy's limits are unknown here, and usage lacks them."`
	Override *Override `json:"override,omitempty" doc:"Present if the policy has one. Then usage shows the scaled limits. A list of keys leaves it out."`
	Lock
	LockedByHand bool          `json:"locked_by_hand,omitempty"`
	PausedFor    string        `json:"paused_for,omitempty"`
	PausedForMS  int64         `json:"paused_for_ms,omitempty"`
	Rate         float64       `json:"rate,omitempty" doc:"Present while the key is backing off: the part of its limits' rates that is in force, below 1."`
	OwnLimits    bool          `json:"own_limits,omitempty" doc:"The key has limits of its own, in place of its tier's."`
	OwnLimitsFor string        `json:"own_limits_for,omitempty" doc:"Such as 6d23h or forever."`
	Offences     int           `json:"offences"`
	Waiting      int           `json:"waiting"`
	Usage        []Usage       `json:"usage"`
	Sharing      *Sharing      `json:"sharing,omitempty" doc:"Present if tenants have asked for the key of late. A list of keys leaves it out."`
	Credits      []Credit      `json:"credits,omitempty" doc:"The live ones, in the order in which they are spent."`
	EndedCredits []EndedCredit `json:"ended_credits,omitempty" doc:"The 64 that ended last, latest first. A list of keys leaves them out."`
	Periods      []Period      `json:"periods,omitempty" doc:"The windows that have ended, oldest first."`
	Degraded     bool          `json:"degraded,omitempty" doc:"The key has started from zero in the last 5 minutes, and its state may yet come back."`
	Warning      string        `json:"warning,omitempty" doc:"Why the request may not have done what was meant."`
}

// Usage is how one limit stands for one key.
type Usage struct {
	Limit string `json:"limit"`
	Quota int64  `json:"quota"`
	Used  int64  `json:"used"`
	Room
	ResetAfter   string `json:"reset_after"`
	ResetAfterMS int64  `json:"reset_after_ms"`
	Granted      int64  `json:"granted,omitempty" doc:"The part of quota that was granted for this window."`
	Billed       bool   `json:"billed,omitempty" doc:"This is the limit that draws on the key's credits."`
	RolledOver   int64  `json:"rolled_over,omitempty" doc:"The part of quota that earlier windows left unused."`
	Included     int64  `json:"included,omitempty" doc:"Of the billed limit: the part of used that came from the quota and its rollover."`
	FromCredit   int64  `json:"from_credit,omitempty" doc:"The part of used that credits and grants paid for."`
	Overage      int64  `json:"overage,omitempty" doc:"The part of used that is beyond quota and credit."`
	Previous     int64  `json:"previous,omitempty" doc:"The final usage of the window before, for a calendar limit of a durable policy."`
	Displaced    bool   `json:"displaced,omitempty" doc:"The key's own limits have replaced this one. It denies nothing, and goes on counting for the bill."`
}

// Room is what a limit would still admit.
type Room struct {
	Remaining int64 `json:"remaining" doc:"It includes credit and overage."`
	Unlimited bool  `json:"unlimited,omitempty" doc:"The overage has no cap. Then remaining is 999999999999999, which any JSON reader can hold."`
}

// RoomOf describes what remains of a limit. Like the headers, it lets credit and overage add up to no more than 15 digits.
func RoomOf(remaining, quota, maxOverage int64) Room {
	return Room{min(remaining, max(quota, 999_999_999_999_999)), min(remaining, maxOverage) == math.MaxInt64}
}

// Lock is how much longer a key is locked.
type Lock struct {
	LockedFor   string `json:"locked_for,omitempty" doc:"Such as 9m58s or forever."`
	LockedForMS int64  `json:"locked_for_ms"`
}

// LockOf describes a lock that lasts for d more, or none.
func LockOf(d time.Duration) Lock { return Lock{TimeLeft(d), Milliseconds(d)} }

// TimeLeft is "" for none.
func TimeLeft(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return notation.TimeLeft(d)
}
