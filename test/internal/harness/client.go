//go:build unix

package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"

	"github.com/ringfence/ringfence/ring"
)

type target struct {
	Policy   string `json:"policy"`
	Key      string `json:"key"`
	Duration string `json:"duration,omitempty"`
}

// Charge implements Member.
func (d *Daemon) Charge(ctx context.Context, key string) (int64, error) {
	return d.Check(ctx, Counted().Name, key)
}

// Check is Charge under any policy. A denial is an error.
func (d *Daemon) Check(ctx context.Context, policy, key string) (int64, error) {
	var answer struct {
		Quota, Remaining int64
		Degraded         bool
	}
	err := d.decode(ctx, d.http+"/v1/check", &target{Policy: policy, Key: key}, &answer)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		err = fmt.Errorf("%w: %w", ErrNotSent, err)
	case answer.Degraded:
		err = ErrDegraded
	}
	return answer.Quota - answer.Remaining, err
}

// Lock implements Member.
func (d *Daemon) Lock(ctx context.Context, key string) error {
	_, err := d.send(ctx, d.admin+"/v1/lock", &target{Counted().Name, key, "forever"})
	return err
}

// Reset implements Member.
func (d *Daemon) Reset(ctx context.Context, key string) error {
	return d.ResetUnder(ctx, Counted().Name, key)
}

// ResetUnder is Reset under any policy.
func (d *Daemon) ResetUnder(ctx context.Context, policy, key string) error {
	_, err := d.send(ctx, d.admin+"/v1/reset", &target{Policy: policy, Key: key})
	return err
}

// State implements Member.
func (d *Daemon) State(ctx context.Context, key string) (State, error) {
	status, err := d.Status(ctx, Counted().Name, key)
	return State{status.Usage[0].Used, status.LockedForMS > 0}, err
}

// Status is how a key stands under a policy with one limit.
type Status struct {
	LockedForMS int64 `json:"locked_for_ms"`
	Offences    int
	Usage       [1]struct{ Used int64 }
}

// Status is State under any policy.
func (d *Daemon) Status(ctx context.Context, policy, key string) (status Status, err error) {
	query := url.Values{"policy": {policy}, "key": {key}}
	err = d.decode(ctx, d.admin+"/v1/status?"+query.Encode(), nil, &status)
	return status, err
}

// Standing implements Member.
func (d *Daemon) Standing(ctx context.Context) (s Standing, err error) {
	var list struct {
		Members []struct {
			Name  string
			Self  bool
			Share float64
		}
	}
	if err := d.decode(ctx, d.admin+"/v1/members", nil, &list); err != nil {
		return s, err
	}
	for _, m := range list.Members {
		if s.Sees = append(s.Sees, m.Name); m.Self {
			s.Name, s.Owns = m.Name, int(m.Share*ring.Partitions)
		}
	}
	err = d.Scrape(ctx, map[string]*int{
		"ringfence_partitions_held":      &s.Held,
		"ringfence_partitions_backed_up": &s.BackedUp,
		"ringfence_partitions_unsettled": &s.Unsettled,
		"ringfence_keys":                 &s.Keys,
		"ringfence_key_copies":           &s.Copies,
		"ringfence_takeovers_total":      &s.Takeovers,
		"ringfence_merges_total":         &s.Merges,
	})
	return s, err
}

// Scrape reads the named metrics, which must have no labels.
func (d *Daemon) Scrape(ctx context.Context, into map[string]*int) error {
	page, err := d.send(ctx, d.admin+"/metrics", nil)
	if err != nil {
		return err
	}
	for name, value := range into {
		_, rest, _ := strings.Cut(string(page), "\n"+name+" ")
		text, _, _ := strings.Cut(rest, "\n")
		number, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return fmt.Errorf("the metric %s: %w", name, err)
		}
		*value = int(number)
	}
	return nil
}

// HTTPAddr is the address of the daemon's http listener.
func (d *Daemon) HTTPAddr() string { return d.http }

// AdminAddr is the address of the daemon's admin listener.
func (d *Daemon) AdminAddr() string { return d.admin }

// CloseIdleConnections frees what the daemon keeps for this client.
func (d *Daemon) CloseIdleConnections() { d.client.CloseIdleConnections() }

func (d *Daemon) decode(ctx context.Context, route string, body *target, into any) error {
	text, err := d.send(ctx, route, body)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// send makes a POST if there is a body, and otherwise a GET.
func (d *Daemon) send(ctx context.Context, route string, body *target) (text []byte, err error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
		if text, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://"+route, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	resp, err := d.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if text, err = io.ReadAll(resp.Body); err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", route, resp.Status, bytes.TrimSpace(text))
	}
	return text, err
}
