package rest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/limiter"
)

func TestEachErrorSaysWhetherToTryAgain(t *testing.T) {
	for _, c := range []struct {
		err         error
		status      int
		code, cause string
	}{
		{limiter.ErrInvalid, 400, "", "invalid"},
		{Refuse(404, "no such"), 404, "", "no such"},
		{Refuse(503, "busy"), 503, "unavailable", "busy"},
		{limiter.ErrFull, 507, "full", "cluster.max_keys"},
		{backend.ErrUpgrade, 501, "upgrade", "finish the upgrade"},
		{limiter.ErrUnavailable, 503, "unavailable", "no member answered"},
		{store.ErrDisk, 503, "unavailable", "state directory cannot be written"},
		{backend.ErrInDoubt, 503, "in_doubt", "may or may not"},
		{errors.Join(limiter.ErrUnavailable, backend.ErrInDoubt), 503, "in_doubt", "may or may not"},
		{context.DeadlineExceeded, 503, "in_doubt", "in time"},
		{context.Canceled, 503, "in_doubt", "shutting down"},
	} {
		status, f := FailureOf(fmt.Errorf("wrapped: %w", c.err))
		if status != c.status || f.Code != c.code || !strings.Contains(f.Error, c.cause) || strings.Contains(f.Error, "ringfence:") {
			t.Errorf("%v gave %d %+v, want %d %s with %q", c.err, status, f, c.status, c.code, c.cause)
		}
	}
}
