package rest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

// Failure is an error with its status, and the body of its answer.
type Failure struct {
	Status int    `json:"-"`
	Cause  string `json:"error" doc:"The cause, for a person to read."`
	Code   string `json:"code,omitempty" doc:"One of id_reused, expired, unavailable, in_doubt, incomplete and full. Only after in_doubt may the request have been counted."`
}

func (f Failure) Error() string { return f.Cause }

func (f Failure) ServeHTTP(w http.ResponseWriter, _ *http.Request) { Reply(w, f.Status, f) }

// Refuse gives an error that is answered with status.
func Refuse(status int, format string, args ...any) Failure {
	f := Failure{Status: status, Cause: fmt.Sprintf(format, args...)}
	if status == http.StatusServiceUnavailable {
		f.Code = "unavailable"
	}
	return f
}

// BadRequest gives an error that is answered with 400.
func BadRequest(format string, args ...any) error {
	return Refuse(http.StatusBadRequest, format, args...)
}

// FailureOf gives the Failure that err wraps, with all of err's text, or else what explain makes of it.
func FailureOf(err error, explain func(error) Failure) Failure {
	f, ok := errors.AsType[Failure](err)
	if !ok {
		return explain(err)
	}
	f.Cause = err.Error()
	return f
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
