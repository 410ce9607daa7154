package limitertest

import (
	"time"

	"github.com/ringfence/ringfence/limiter"
)

func anchoredWindows(f *fixture) {
	s := f.limits(limiter.Calendar(10, limiter.Week, nil).From(time.Now().Add(-time.Hour)))
	for range s.limiters {
		f.wantAbout("ResetAfter", s.expect("k", 1, limiter.OK).ResetAfter, 7*24*time.Hour-time.Hour)
	}
	s.wantUsed("k", int64(len(s.limiters)))
}
