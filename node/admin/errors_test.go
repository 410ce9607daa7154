package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/limiter"
)

func TestEachErrorSaysWhetherToTryAgain(t *testing.T) {
	for _, c := range []struct {
		err         error
		status      int
		code, cause string
	}{
		{limiter.ErrInvalid, 400, "", "invalid"},
		{rest.Refuse(404, "no such"), 404, "", "wrapped: no such"},
		{limiter.ErrExpired, 410, "expired", "too old"},
		{limiter.ErrIDReused, 422, "id_reused", "another cost"},
		{rest.Refuse(503, "busy"), 503, "unavailable", "busy"},
		{limiter.ErrFull, 507, "full", "cluster.max_keys"},
		{limiter.ErrUnavailable, 503, "unavailable", "no member answered"},
		{limiter.ErrIncomplete, 503, "incomplete", "have not come back"},
		{errors.Join(limiter.ErrUnavailable, limiter.ErrIncomplete), 503, "incomplete", "have not come back"},
		{limiter.ErrInDoubt, 503, "in_doubt", "may or may not"},
		{errors.Join(limiter.ErrExpired, limiter.ErrInDoubt), 503, "in_doubt", "may or may not"},
		{context.DeadlineExceeded, 503, "in_doubt", "in time"},
		{context.Canceled, 503, "in_doubt", "shutting down"},
	} {
		f := rest.FailureOf(fmt.Errorf("wrapped: %w", c.err), explain)
		if f.Status != c.status || f.Code != c.code || !strings.Contains(f.Cause, c.cause) || strings.Contains(f.Cause, "ringfence:") {
			t.Errorf("%v gave %#v, want %d %s with %q", c.err, f, c.status, c.code, c.cause)
		}
	}
}
