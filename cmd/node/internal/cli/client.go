package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/rest"
)

const (
	callTimeout    = 15 * time.Second
	maxAnswerBytes = 128 << 20 // room for the longest list of the longest keys
)

// daemon is the flags of every command that calls one.
type daemon struct {
	Admin string `env:"RINGFENCE_ADMIN" placeholder:"ADDR" help:"The daemon's admin address or URL. Default ${admin}. If it needs a token, set RINGFENCE_ADMIN_TOKEN. The address may also be set as ${env}."`
	JSON  bool   `help:"Print JSON, for scripts."`
}

// request is one call of a route: a POST if it has a body.
type request struct {
	path  string
	query url.Values
	body  []byte
}

func post[T any](path string, body T) request {
	data, _ := json.Marshal(body) // strings and integers cannot fail
	return request{path: path, body: data}
}

// ask calls a route, and prints its answer as JSON or through show.
func ask[T any](in invocation, d daemon, req request, show func(*table, T)) (answer T, err error) {
	data, err := d.call(in, req)
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(data, &answer); err != nil {
		return answer, fmt.Errorf("the daemon's answer cannot be read: %w", err)
	}
	if d.JSON {
		return answer, printJSON(in.stdout, answer)
	}
	t := newTable(in.stdout)
	show(t, answer)
	return answer, t.Flush()
}

func (d daemon) url() (*url.URL, error) {
	addr := strings.TrimSpace(d.Admin)
	if addr == "" {
		addr = config.DefaultAdmin
	}
	if u, err := url.Parse(addr); err == nil && (u.Scheme == "http" || u.Scheme == "https") {
		return u, nil
	}
	if _, err := config.BindAddress(addr); err != nil {
		return nil, fmt.Errorf("--admin or RINGFENCE_ADMIN: %w", err)
	}
	if strings.HasPrefix(addr, ":") {
		addr = "localhost" + addr
	}
	return &url.URL{Scheme: "http", Host: addr}, nil
}

func (d daemon) call(in invocation, req request) ([]byte, error) {
	base, err := d.url()
	if err != nil {
		return nil, err
	}
	token, err := config.AdminToken("")
	if err != nil {
		return nil, err
	}
	target, method := base.JoinPath(req.path), http.MethodGet
	target.RawQuery = req.query.Encode()
	if req.body != nil {
		method = http.MethodPost
	}
	r, err := http.NewRequestWithContext(in.ctx, method, target.String(), bytes.NewReader(req.body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Content-Type", "application/json")
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	// A Transport of its own keeps the token from any proxy in the environment.
	client := http.Client{Timeout: callTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Do(r)
	if err != nil {
		return nil, fmt.Errorf("no daemon answered at %s: %w\n"+
			`start one with "ringfence serve", or give its address with --admin or RINGFENCE_ADMIN`, base.Host, errors.Unwrap(err))
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if err != nil {
		return nil, err
	}
	return data, failureIn(resp, data)
}

// failureIn tells an error from an answer, which a denial is too.
func failureIn(resp *http.Response, data []byte) error {
	var body struct {
		rest.Failure
		Reason string `json:"reason"`
	}
	err := json.Unmarshal(data, &body)
	switch {
	case err == nil && body.Error != "" && resp.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("%s: set RINGFENCE_ADMIN_TOKEN or RINGFENCE_ADMIN_TOKEN_FILE", body.Error)
	case err == nil && body.Error != "":
		return errors.New(body.Error)
	case err != nil || resp.StatusCode != http.StatusOK && body.Reason == "":
		return fmt.Errorf("%s answered %q, and is not a ringfence daemon's admin listener", resp.Request.URL.Host, resp.Status)
	}
	return nil
}
