package spec

import (
	"errors"
	"fmt"
	"time"
)

// The bounds on what a caller, or another member, may ask for.
const (
	MaxKeyBytes  = 1024
	MaxNameBytes = 128 // of a policy, a class or a zone
	MaxLimits    = 8   // in one policy
	MaxCounters  = 32  // live for one key, over all the tiers of its policy
	MaxClasses   = 16
	maxWeight    = 1_000_000
	MaxSlots     = 10_000 // of one Concurrent limit
	MaxPeriod    = 100 * 366 * 24 * time.Hour
	MaxLimitText = 256
	maxEvery     = 100_000 // units in a calendar window, which also lasts no more than 10 years
	MaxNotices   = 8       // percentages in NotifyAt
	maxPercent   = 1000
)

// ErrInvalid is the root of every error that bad input causes.
var ErrInvalid = errors.New("ringfence: invalid")

// Invalid names the field at fault and the cause.
func Invalid(field, cause string, args ...any) error {
	return fmt.Errorf("%w %s: %s", ErrInvalid, field, fmt.Sprintf(cause, args...))
}

// CheckKey refuses a key that is empty or too long.
func CheckKey(key string) error {
	switch {
	case key == "":
		return Invalid("key", "it is empty")
	case len(key) > MaxKeyBytes:
		return Invalid("key", "%d bytes is over the limit of %d", len(key), MaxKeyBytes)
	}
	return nil
}

// CheckCost refuses a negative cost.
func CheckCost(cost int64) error {
	if cost < 0 {
		return Invalid("cost", "%d is negative", cost)
	}
	return nil
}
