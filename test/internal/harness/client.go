//go:build unix

package harness

import (
	"bytes"
	"cmp"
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

// Request is the body of any POST. Each route takes some of its fields.
type Request struct {
	ID string `json:"-"` // its Idempotency-Key

	Policy   string   `json:"policy,omitempty"`
	Key      string   `json:"key,omitempty"`
	Cost     int64    `json:"cost,omitempty"`
	Duration string   `json:"duration,omitempty"`
	Limits   []string `json:"limits,omitempty"`
	Extra    int64    `json:"extra,omitempty"`
	Costs    []int64  `json:"costs,omitempty"`
	Ticket   string   `json:"ticket,omitempty"`
}

// Answer is the decision of a check.
type Answer struct {
	Allowed, Degraded bool
	Reason, Ticket    string
	Quota, Remaining  int64
}

// Refusal is an answer with another status than 200.
type Refusal struct {
	Status int
	Code   string
	body   []byte
}

func (r *Refusal) Error() string { return fmt.Sprintf("%d %s", r.Status, bytes.TrimSpace(r.body)) }

// CodeOf gives the code with which a daemon refused a request, or "".
func CodeOf(err error) string {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r.Code
	}
	return ""
}

// Charge implements Member.
func (d *Daemon) Charge(ctx context.Context, key string) (int64, error) {
	return d.Check(ctx, Counted().Name, key)
}

// Check is Charge under any policy. A denial is an error.
func (d *Daemon) Check(ctx context.Context, policy, key string) (int64, error) {
	var a Answer
	err := d.decode(ctx, d.http+"/v1/check", &Request{Policy: policy, Key: key}, &a)
	if a.Degraded {
		err = ErrDegraded
	}
	return a.Quota - a.Remaining, err
}

// Ask makes a check, with a ticket. A denial is no error.
func (d *Daemon) Ask(ctx context.Context, r Request) (a Answer, err error) {
	body, err := json.Marshal(struct {
		Request
		Ticket bool `json:"ticket"`
	}{r, true})
	if err != nil {
		return a, err
	}
	text, err := d.exchange(ctx, http.MethodPost, d.http+"/v1/check", r.ID, body)
	if json.Unmarshal(text, &a) == nil && a.Reason != "" {
		return a, nil
	}
	return a, cmp.Or(err, fmt.Errorf("%q is no decision", text))
}

// Post sends a request to a route of the admin listener, which has those of http too.
func (d *Daemon) Post(ctx context.Context, route string, r Request) error {
	_, err := d.send(ctx, d.admin+route, &r)
	return err
}

// Lock implements Member.
func (d *Daemon) Lock(ctx context.Context, key string) error {
	return d.Post(ctx, "/v1/lock", Request{Policy: Counted().Name, Key: key, Duration: "forever"})
}

// Reset implements Member.
func (d *Daemon) Reset(ctx context.Context, key string) error {
	return d.Post(ctx, "/v1/reset", Request{Policy: Counted().Name, Key: key})
}

// State implements Member.
func (d *Daemon) State(ctx context.Context, key string) (State, error) {
	status, err := d.Status(ctx, Counted().Name, key)
	return State{status.Usage[0].Used, status.LockedForMS > 0}, err
}

// Status is how a key stands under a policy with up to two limits.
type Status struct {
	LockedForMS int64 `json:"locked_for_ms"`
	Offences    int
	Usage       [2]struct{ Quota, Used, Granted int64 }
}

// Status is State under any policy.
func (d *Daemon) Status(ctx context.Context, policy, key string) (status Status, err error) {
	query := url.Values{"policy": {policy}, "key": {key}}
	err = d.decode(ctx, d.admin+"/v1/status?"+query.Encode(), nil, &status)
	return status, err
}

// List gives the first thousand keys of a policy.
func (d *Daemon) List(ctx context.Context, policy string) ([]Status, error) {
	var page struct{ Keys []Status }
	err := d.decode(ctx, d.admin+"/v1/keys?count=1000&policy="+url.QueryEscape(policy), nil, &page)
	return page.Keys, err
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

func (d *Daemon) decode(ctx context.Context, route string, body *Request, into any) error {
	text, err := d.send(ctx, route, body)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// send makes a POST if there is a request, and otherwise a GET.
func (d *Daemon) send(ctx context.Context, route string, r *Request) ([]byte, error) {
	if r == nil {
		return d.exchange(ctx, http.MethodGet, route, "", nil)
	}
	body, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	return d.exchange(ctx, http.MethodPost, route, r.ID, body)
}

func (d *Daemon) exchange(ctx context.Context, method, route, id string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if id != "" {
		req.Header.Set("Idempotency-Key", id)
	}
	resp, err := d.client.Do(req)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	} else if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		refusal := &Refusal{Status: resp.StatusCode, body: text}
		_ = json.Unmarshal(text, refusal) // a denial has no code
		err = fmt.Errorf("%s: %w", route, refusal)
	}
	return text, err
}
