package admin

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/limiter"
)

// explain gives the answer to an error of a limiter or a node. A 503 means that another try, or
// another member, may do better, so the faults that only an operator can mend have other statuses.
func explain(err error) rest.Failure {
	cause := strings.Replace(err.Error(), "ringfence: ", "", 1)
	cause = strings.ReplaceAll(cause, "\nringfence: ", "; ") // between the errors of several checks
	// A call may have reached its key, whatever went wrong afterwards, unless its error says otherwise.
	status, code := http.StatusServiceUnavailable, "in_doubt"
	switch {
	case errors.Is(err, limiter.ErrInDoubt):
	case errors.Is(err, limiter.ErrIDReused):
		status, code = http.StatusUnprocessableEntity, "id_reused"
	case errors.Is(err, limiter.ErrInvalid):
		status, code = http.StatusBadRequest, ""
	case errors.Is(err, limiter.ErrExpired):
		status, code = http.StatusGone, "expired"
	case errors.Is(err, limiter.ErrFull):
		status, code = http.StatusInsufficientStorage, "full"
		cause = strings.Replace(cause, "MaxKeys", "MaxKeys, which is cluster.max_keys in a daemon", 1)
	case errors.Is(err, limiter.ErrIncomplete):
		code = "incomplete"
	case errors.Is(err, limiter.ErrUnavailable):
		code = "unavailable"
	case errors.Is(err, context.Canceled):
		cause = "the daemon is shutting down"
	case errors.Is(err, context.DeadlineExceeded):
		cause = "the cluster did not answer in time"
	}
	return rest.Failure{Status: status, Cause: cause, Code: code}
}
