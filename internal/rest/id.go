package rest

import (
	"net/http"
	"strings"
)

// IDHeader makes a request safe to repeat.
const IDHeader = "Idempotency-Key"

const (
	scopeHeader = "Idempotency-Scope"
	maxIDBytes  = 1000
)

type idHeaders struct {
	Key   string `header:"Idempotency-Key" doc:"Up to 1,000 bytes, bare or in double quotes. For 10 minutes, a repeat with the same policy, key and value counts once."`
	Scope string `header:"Idempotency-Scope" enum:"call," doc:"With call, the value is kept for 30 seconds: enough to try another daemon."`
}

// ID names a request and its repeats. The zero value names none.
type ID struct {
	Text  string
	Brief bool // It need last no longer than the call.
}

// IDOf reads a request's Idempotency-Key and Idempotency-Scope.
func IDOf(r *http.Request) (ID, error) {
	text, scope := r.Header.Get(IDHeader), r.Header.Get(scopeHeader)
	if strings.HasPrefix(text, `"`) {
		if text = unquote(text); text == "" {
			return ID{}, BadRequest(`%s starts with a quote, so it must end with one, hold something, and escape only \ and "`, IDHeader)
		}
	}
	switch {
	case len(r.Header[IDHeader]) > 1:
		return ID{}, BadRequest("%s is given more than once", IDHeader)
	case len(text) > maxIDBytes:
		return ID{}, BadRequest("%s is over the limit of %d bytes", IDHeader, maxIDBytes)
	case scope != "" && !strings.EqualFold(scope, "call"):
		return ID{}, BadRequest(`%s must be "call", or be left out`, scopeHeader)
	}
	return ID{text, scope != ""}, nil
}

// unquote reads a String of RFC 9651, as the IETF's draft writes the header. It gives "" for a bad one.
func unquote(quoted string) string {
	var text []byte
	for i := 1; i < len(quoted); i++ {
		switch last := i == len(quoted)-1; {
		case quoted[i] == '"' && last:
			return string(text)
		case quoted[i] == '\\' && !last && (quoted[i+1] == '\\' || quoted[i+1] == '"'):
			i++
		case quoted[i] == '"' || quoted[i] == '\\':
			return ""
		}
		text = append(text, quoted[i])
	}
	return ""
}

// Identify gives a check its ID. C is limiter.Check, which this package is below.
func Identify[C interface {
	Once(string) C
	Briefly(string) C
}](check C, id ID) C {
	switch {
	case id.Text == "":
		return check
	case id.Brief:
		return check.Briefly(id.Text)
	}
	return check.Once(id.Text)
}
