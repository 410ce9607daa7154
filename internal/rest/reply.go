package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/limiter"
)

// Failure is the body of every error.
type Failure struct {
	Error string `json:"error" doc:"The cause, for a person to read."`
	Code  string `json:"code,omitempty" enum:"unavailable,in_doubt,full,upgrade" doc:"With a 5xx. After in_doubt the request may have been counted; after the others it is safe to repeat."`
}

// refusal is an error that chooses its status.
type refusal struct {
	status int
	cause  string
}

func (r refusal) Error() string { return r.cause }

// Refuse gives an error that is answered with status.
func Refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Sprintf(format, args...)}
}

// BadRequest gives an error that is answered with 400.
func BadRequest(format string, args ...any) error {
	return Refuse(http.StatusBadRequest, format, args...)
}

// Handler is a handler that leaves its errors to be answered.
type Handler func(http.ResponseWriter, *http.Request) error

func (serve Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := serve(w, r); err != nil {
		Fail(w, err)
	}
}

// Fail answers with err.
func Fail(w http.ResponseWriter, err error) {
	status, failure := FailureOf(err)
	Reply(w, status, failure)
}

// FailureOf gives the answer to err. A 503 means that another try, or another daemon, may do
// better, so the faults that only an operator can mend have other statuses.
func FailureOf(err error) (int, Failure) {
	cause := strings.Replace(err.Error(), "ringfence: ", "", 1)
	cause = strings.ReplaceAll(cause, "\nringfence: ", "; ") // between the errors of several checks
	chosen, ok := errors.AsType[refusal](err)
	switch {
	case ok && chosen.status == http.StatusServiceUnavailable:
		return chosen.status, Failure{cause, "unavailable"}
	case ok:
		return chosen.status, Failure{Error: cause}
	case errors.Is(err, limiter.ErrInvalid):
		return http.StatusBadRequest, Failure{Error: cause}
	case errors.Is(err, limiter.ErrFull):
		return http.StatusInsufficientStorage, Failure{strings.Replace(cause, "MaxKeys", "MaxKeys, which is cluster.max_keys in a daemon", 1), "full"}
	case errors.Is(err, errors.ErrUnsupported):
		return http.StatusNotImplemented, Failure{cause, "upgrade"}
	case errors.Is(err, limiter.ErrUnavailable) && !errors.Is(err, backend.ErrInDoubt):
		return http.StatusServiceUnavailable, Failure{cause, "unavailable"}
	case errors.Is(err, context.Canceled):
		cause = "the daemon is shutting down"
	case errors.Is(err, context.DeadlineExceeded):
		cause = "the cluster did not answer in time"
	}
	// The call may have reached its holder, whatever went wrong afterwards.
	return http.StatusServiceUnavailable, Failure{cause, "in_doubt"}
}

// Reply answers with body as JSON, which no cache may keep.
func Reply[T any](w http.ResponseWriter, status int, body T) {
	Describe(w.Header(), "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}

// Describe sets the headers of an answer that no cache may keep.
func Describe(h http.Header, mediaType string) {
	// The names are canonical already, and one array holds the three values.
	values := []string{mediaType, "nosniff", "no-store"}
	h["Content-Type"], h["X-Content-Type-Options"], h["Cache-Control"] = values[0:1:1], values[1:2:2], values[2:3:3]
}
