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
