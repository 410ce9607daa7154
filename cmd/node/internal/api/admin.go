package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/page"
	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

const (
	defaultLocks = 1000
	maxLocks     = 10_000
	maxListings  = 4 // at once, since each asks every partition
	adminTimeout = 10 * time.Second
)

// Cluster is what the admin routes read of a *node.Node.
type Cluster interface {
	Members() []node.Member
	Stats() node.Stats
}

// Admin is what the admin listener is made of.
type Admin struct {
	Live      *policies.Live
	Cluster   Cluster
	Decisions http.Handler // so that the command line needs one address
	Metrics   http.Handler
	Token     string // "": none is needed, as the listener is on loopback
}

// Handler gives the routes of the admin listener.
func (a Admin) Handler() http.Handler {
	s := admin{a, make(chan struct{}, maxListings)}
	mux := newMux("forward auth is on the http listener")
	mux.Handle("/v1/check", a.Decisions)
	handle(mux, http.MethodGet, "/metrics", a.Metrics)
	handle(mux, http.MethodGet, "/v1/overview", answer(s.overview))
	handle(mux, http.MethodGet, "/v1/members", answer(s.members))
	handle(mux, http.MethodGet, "/v1/status", answer(s.status))
	handle(mux, http.MethodGet, "/v1/locks", answer(s.locks))
	handle(mux, http.MethodPost, "/v1/lock", answer(s.lock))
	handle(mux, http.MethodPost, "/v1/unlock", answer(s.change((*limiter.Limiter).Unlock)))
	handle(mux, http.MethodPost, "/v1/reset", answer(s.change((*limiter.Limiter).Reset)))

	// The page's files hold no data, and a browser cannot send a token for them.
	outer, files := http.NewServeMux(), page.Handler()
	outer.Handle("GET /{$}", files)
	outer.Handle("GET /static/", files)
	outer.Handle("/", needToken(a.Token, mux))
	if a.Token == "" {
		return loopbackHostsOnly(sameOriginWrites(outer))
	}
	return sameOriginWrites(outer)
}

type admin struct {
	Admin
	listings chan struct{}
}

// answer makes a route of a function that gives the body, within adminTimeout.
func answer[T any](body func(http.ResponseWriter, *http.Request) (T, error)) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), adminTimeout)
		defer cancel()
		b, err := body(w, r.WithContext(ctx))
		if err == nil {
			reply(w, http.StatusOK, b)
		}
		return err
	}
}

func (s admin) members(http.ResponseWriter, *http.Request) (Members, error) {
	body := Members{Members: []Member{}}
	for _, m := range s.Cluster.Members() {
		body.Members = append(body.Members, Member{m.Name, m.Addr, m.PeerAddr, m.Self, m.Leaving, m.Share})
	}
	return body, nil
}

func (s admin) overview(w http.ResponseWriter, r *http.Request) (o Overview, err error) {
	stats := s.Cluster.Stats()
	o = Overview{Policies: []string{}, Keys: stats.Keys, Silent: stats.Silent, Fallbacks: stats.Fallbacks}
	for _, p := range s.Live.Current().Policies {
		o.Policies = append(o.Policies, p.Name)
	}
	for _, d := range stats.Decisions {
		if d.Reason == limiter.OK {
			o.Allowed += d.Count
		} else {
			o.Denied += d.Count
		}
	}
	o.Members, err = s.members(w, r)
	return o, err
}

func (s admin) status(_ http.ResponseWriter, r *http.Request) (Status, error) {
	q := r.URL.Query()
	return s.apply(r.Context(), Target{q.Get("policy"), Key{q.Get("key"), q.Get("key_escaped")}}, q.Get("tier"), nil)
}

// An operation changes one key.
type operation func(l *limiter.Limiter, ctx context.Context, key string) error

func (s admin) change(op operation) func(http.ResponseWriter, *http.Request) (Status, error) {
	return func(w http.ResponseWriter, r *http.Request) (Status, error) {
		var t Target
		if err := decode(w, r, &t); err != nil {
			return Status{}, err
		}
		return s.apply(r.Context(), t, "", op)
	}
}

func (s admin) lock(w http.ResponseWriter, r *http.Request) (Status, error) {
	var req LockRequest
	if err := decode(w, r, &req); err != nil {
		return Status{}, err
	}
	d, err := notation.ParseDuration(req.Duration)
	if err != nil {
		return Status{}, badRequest("duration: %v", err)
	}
	return s.apply(r.Context(), req.Target, "", func(l *limiter.Limiter, ctx context.Context, key string) error {
		return l.Lock(ctx, key, d)
	})
}

// apply runs op, if there is one, and says how the key then stands.
func (s admin) apply(ctx context.Context, t Target, tierName string, op operation) (Status, error) {
	key, err := t.key()
	if err != nil {
		return Status{}, err
	}
	tier, err := s.Live.PickAny(t.Policy, tierName, key)
	if err == nil && op != nil {
		err = op(tier.Limiter, ctx, key)
	}
	if err != nil {
		return Status{}, err
	}
	st, err := tier.Status(ctx, key)
	body := Status{
		Target:   Target{t.Policy, KeyOf(key)},
		Tier:     tier.Name,
		InConfig: !tier.Foreign,
		Lock:     lockOf(st.LockedFor),
		Offences: st.Offences,
		Waiting:  st.Waiting,
		Usage:    []Usage{},
	}
	for _, u := range st.Usage {
		body.Usage = append(body.Usage, Usage{
			u.Limit.String(), u.Quota, u.Used, u.Remaining, notation.TimeLeft(u.ResetAfter), milliseconds(u.ResetAfter),
		})
	}
	return body, err
}

func (s admin) locks(_ http.ResponseWriter, r *http.Request) (Locks, error) {
	ctx, q := r.Context(), r.URL.Query()
	most, err := strconv.Atoi(cmp.Or(q.Get("limit"), strconv.Itoa(defaultLocks)))
	if err != nil || most < 1 || most > maxLocks {
		return Locks{}, badRequest("limit must be a whole number from 1 to %d", maxLocks)
	}
	policy := q.Get("policy")
	if policy == "" {
		return Locks{}, errNoPolicy
	}
	tier, err := s.Live.PickAny(policy, "", "")
	if err != nil {
		return Locks{}, err
	}
	select {
	case s.listings <- struct{}{}:
		defer func() { <-s.listings }()
	case <-ctx.Done():
		return Locks{}, ctx.Err()
	}
	body := Locks{Policy: policy, InConfig: !tier.Foreign, Locks: []LockedKey{}}
	var found []limiter.LockedKey
	for lock, err := range tier.Locks(ctx) {
		if err != nil {
			return Locks{}, err
		}
		if body.Truncated = len(found) == most; body.Truncated {
			break
		}
		found = append(found, lock)
	}
	slices.SortFunc(found, func(a, b limiter.LockedKey) int { return cmp.Compare(a.Key, b.Key) })
	for _, lock := range found {
		body.Locks = append(body.Locks, LockedKey{KeyOf(lock.Key), lockOf(lock.LockedFor)})
	}
	return body, nil
}
