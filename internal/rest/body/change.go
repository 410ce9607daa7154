package body

import (
	"time"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/rest"
)

// Duration is a length of time as text.
type Duration string

// Parse reads the field "duration".
func (d Duration) Parse() (time.Duration, error) {
	length, err := notation.ParseDuration(string(d))
	if err != nil {
		return 0, rest.BadRequest("duration: %v", err)
	}
	return length, nil
}

// LockRequest is the body of POST /v1/lock.
type LockRequest struct {
	Target
	Duration Duration `json:"duration" example:"10m" doc:"Such as 30s, 1h30m, 7d or forever."`
}

// PauseRequest is the body of POST /v1/pause.
type PauseRequest struct {
	TierTarget
	Duration Duration `json:"duration" example:"250ms" doc:"Such as 250ms, 30s or 1h30m. Over an hour needs the admin token."`
}

// ChargeRequest is the body of POST /v1/charge.
type ChargeRequest struct {
	TierTarget
	Cost *rest.Whole `json:"cost" doc:"A negative cost refunds, down to zero, and needs the admin token."`
	Share
}

// LimitsRequest is the body of POST /v1/limits.
type LimitsRequest struct {
	Target
	Limits   []string `json:"limits" maxItems:"8" example:"[\"500000/month\"]" doc:"As in the config. None means unlimited."`
	Duration Duration `json:"duration,omitempty" example:"7d" doc:"How long they last; forever by default."`
}

// LimitTarget is one limit of one key.
type LimitTarget struct {
	TierTarget
	Limit string `json:"limit,omitempty" example:"100000/month" doc:"One of the key's limits. It may be left out if there is just one."`
}

// UsedRequest is the body of POST /v1/used.
type UsedRequest struct {
	LimitTarget
	Used *rest.Whole `json:"used" minimum:"0"`
}

// GrantRequest is the body of POST /v1/grant.
type GrantRequest struct {
	LimitTarget
	Extra *rest.Whole `json:"extra" example:"500" doc:"What to add to the quota of the current window."`
}
