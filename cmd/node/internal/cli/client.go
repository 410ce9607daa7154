package cli

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/rest"
)

const (
	callTimeout    = rest.Timeout + 5*time.Second
	maxAnswerBytes = 128 << 20 // room for the longest list of the longest keys
)

// request is one call of a route: a POST if it has a body.
type request struct {
	path      string
	query     url.Values
	body      io.Reader
	mediaType string
	id        string // its Idempotency-Key
}

func post[T any](path string, body T) request {
	data, _ := json.Marshal(body) // Strings and finite numbers cannot fail.
	return request{path: path, body: bytes.NewReader(data), mediaType: "application/json"}
}

// once is the flag of a command whose effect adds up.
type once struct {
	ID string `name:"id" placeholder:"ID" help:"Makes the command safe to repeat: for 10 minutes, the same ID counts once."`
}

func (o once) identify(req request) request {
	req.id = o.ID
	return req
}

// ask calls a route, and prints its answer as JSON or through show.
func ask[T any](in invocation, d daemon, req request, show func(*table, T)) (T, error) {
	answer, err := fetch[T](in, d, req)
	if err != nil {
		return answer, err
	}
	return answer, present(in, d, answer, show)
}

func present[T any](in invocation, d daemon, answer T, show func(*table, T)) error {
	if d.JSON {
		return printJSON(in.stdout, answer)
	}
	t := newTable(in.stdout)
	show(t, answer)
	return t.Flush()
}

// fetch calls a route, within callTimeout.
func fetch[T any](in invocation, d daemon, req request) (answer T, err error) {
	ctx, cancel := context.WithTimeout(in.ctx, callTimeout)
	defer cancel()
	resp, err := d.send(ctx, req)
	if err != nil {
		return answer, err
	}
	defer resp.Body.Close()
	return answerIn[T](resp, in.stderr)
}

func (d daemon) send(ctx context.Context, req request) (*http.Response, error) {
	base, err := d.url()
	if err != nil {
		return nil, err
	}
	client, err := d.client()
	if err != nil {
		return nil, err
	}
	token, err := token()
	if err != nil {
		return nil, err
	}
	target, method := base.JoinPath(req.path), http.MethodGet
	target.RawQuery = req.query.Encode()
	if req.body != nil {
		method = http.MethodPost
	}
	r, err := http.NewRequestWithContext(ctx, method, target.String(), req.body)
	if err != nil {
		return nil, err
	}
	if req.body != nil {
		r.Header.Set("Content-Type", req.mediaType)
	}
	if req.id != "" {
		r.Header.Set(rest.IDHeader, req.id)
	}
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := client.Do(r)
	if err != nil {
		return nil, fmt.Errorf("no daemon answered at %s: %w\n%s", base.Host, errors.Unwrap(err), adviceOn(err))
	}
	return resp, nil
}

func adviceOn(err error) string {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return "give the certificate of its authority with --ca, and use a name that its own certificate has"
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return "if it needs a client's certificate, give one that it trusts with --cert and --key"
	}
	return `start one with "ringfence serve", or give its address with --admin or RINGFENCE_ADMIN`
}

// answerIn tells an error from an answer, which a denial is too. It prints the answer's warning.
func answerIn[T any](resp *http.Response, warnings io.Writer) (answer T, err error) {
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if err != nil {
		return answer, err
	}
	var common struct {
		rest.Failure
		Reason  string `json:"reason"`
		Warning string `json:"warning"`
	}
	err = json.Unmarshal(data, &common)
	switch {
	case err == nil && common.Cause != "" && resp.StatusCode == http.StatusUnauthorized:
		return answer, fmt.Errorf("%s: set RINGFENCE_ADMIN_TOKEN or RINGFENCE_ADMIN_TOKEN_FILE", common.Cause)
	case err == nil && common.Cause != "":
		return answer, errors.New(common.Cause)
	case err != nil && resp.StatusCode == http.StatusBadRequest && resp.TLS == nil:
		return answer, fmt.Errorf("%s answered %q; if it serves TLS, start its address with https://", resp.Request.URL.Host, resp.Status)
	case err != nil || resp.StatusCode != http.StatusOK && common.Reason == "":
		return answer, notADaemon(resp)
	case common.Warning != "":
		fmt.Fprintln(warnings, "ringfence: warning:", notation.Printable(common.Warning))
	}
	if err := json.Unmarshal(data, &answer); err != nil {
		return answer, fmt.Errorf("the daemon's answer cannot be read: %w", err)
	}
	return answer, nil
}

func notADaemon(resp *http.Response) error {
	return fmt.Errorf("%s answered %q, and is not a ringfence daemon's admin listener", resp.Request.URL.Host, resp.Status)
}
