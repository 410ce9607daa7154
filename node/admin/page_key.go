package admin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/limiter"
)

// maxStandings bounds the policies that one look-up asks.
const maxStandings = 256

type keyQuery struct {
	Key    string `query:"key"`    // as shownKey writes it
	Policy string `query:"policy"` // "" for every one
	Tier   string `query:"tier"`   // only with Policy
}

// keyView answers GET /v1/page/key.
type keyView struct {
	Key      string     `json:"key"`
	Policies []standing `json:"policies"` // those that refuse it first
	LeftOut  int        `json:"left_out"`
}

// standing is how a key stands under one policy.
type standing struct {
	Policy      string     `json:"policy"`
	Configured  bool       `json:"configured"`
	DryRun      bool       `json:"dry_run"`
	Tier        string     `json:"tier"`
	Tiers       []string   `json:"tiers"`
	Failure     string     `json:"failure,omitempty"` // If it is set, nothing below is known.
	Refusal     *refusal   `json:"refusal"`
	LockedForMS int64      `json:"locked_for_ms"`
	ByHand      bool       `json:"by_hand"`
	PausedForMS int64      `json:"paused_for_ms"`
	OwnLimitsMS int64      `json:"own_limits_ms"`
	Offences    int        `json:"offences"`
	Waiting     int        `json:"waiting"`
	Usage       []usageRow `json:"usage"`
}

// refusal says for how long a request of cost 1 will be refused.
type refusal struct {
	ForMS  int64 `json:"for_ms"`
	AtMost bool  `json:"at_most"` // A limit that frees room bit by bit may let one pass sooner.
}

type usageRow struct {
	Limit        string `json:"limit"`
	Windowed     bool   `json:"windowed"` // It can take a grant.
	Quota        int64  `json:"quota"`
	Granted      int64  `json:"granted"`
	Used         int64  `json:"used"`
	Remaining    int64  `json:"remaining"`
	ResetAfterMS int64  `json:"reset_after_ms"`
}

func (h *handler) pageKey(r *http.Request, q keyQuery) (keyView, error) {
	key, err := notation.ParseKey(q.Key)
	if err != nil {
		return keyView{}, rest.BadRequest("%v", err)
	}
	if err := rule.CheckKey(key); err != nil {
		return keyView{}, err
	}
	policies, err := h.policiesToAsk(q.Policy)
	if err != nil {
		return keyView{}, err
	}
	view := keyView{Key: shownKey(key), Policies: make([]standing, min(len(policies), maxStandings))}
	view.LeftOut = len(policies) - len(view.Policies)

	ctx, cancel := context.WithTimeout(r.Context(), pagePatience)
	defer cancel()
	var asking sync.WaitGroup
	for i := range view.Policies {
		// The host's TierOf runs on the request's goroutine, where a panic does not end the process.
		s, err := policies[i].subject(q.Tier, key)
		out := &view.Policies[i]
		*out = standing{Policy: s.policy, Configured: s.inConfig, Tier: s.tier, Tiers: policies[i].tierChoices(key), Usage: []usageRow{}}
		if err != nil {
			out.Failure = err.Error()
			continue
		}
		asking.Go(func() { out.read(ctx, s) })
	}
	asking.Wait()
	slices.SortFunc(view.Policies, func(a, b standing) int {
		return cmp.Or(a.rank()-b.rank(), cmp.Compare(a.Policy, b.Policy))
	})
	return view, nil
}

// policiesToAsk gives the one that is named, or else this member's and those that only others use.
func (h *handler) policiesToAsk(name string) ([]found, error) {
	if name != "" {
		p, err := h.find(name)
		return []found{p}, err
	}
	var all []found
	own := map[string]bool{}
	for _, p := range h.policies() {
		all, own[p.name()] = append(all, found{p, true}), true
	}
	for _, name := range policyNames(h.page.survey.Last().Value) {
		if own[name] {
			continue
		}
		// The name "" stands for the policies that Stats does not count apart, and is refused.
		if l, err := limiter.New(h.Node, limiter.Policy{Name: name}); err == nil {
			all = append(all, found{Policy: Policy{Limiter: l}})
		}
	}
	return all, nil
}

// tierChoices has "" only where the key's own tier is the policy itself, since to name no tier is to ask for its own.
func (p found) tierChoices(key string) []string {
	choices := []string{}
	if p.TierOf == nil || p.TierOf(key) == "" {
		choices = append(choices, "")
	}
	return append(choices, slices.Sorted(maps.Keys(p.Tiers))...)
}

// read fills in what the key's holder knows.
func (s *standing) read(ctx context.Context, of subject) {
	s.DryRun = of.Policy().DryRun
	st, err := of.Status(ctx, of.key)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("the member that holds the key does not answer")
	}
	if err != nil {
		s.Failure = err.Error()
		return
	}
	s.Refusal, s.ByHand, s.Offences, s.Waiting = refusalOf(st), st.LockedByHand, st.Offences, st.Waiting
	s.LockedForMS, s.PausedForMS, s.OwnLimitsMS = st.LockedFor.Milliseconds(), st.PausedFor.Milliseconds(), st.OwnLimitsFor.Milliseconds()
	for _, u := range st.Usage {
		s.Usage = append(s.Usage, usageRow{u.Limit.String(), windowed(u.Limit), u.Quota, u.Granted, u.Used, u.Remaining, u.ResetAfter.Milliseconds()})
	}
}

func windowed(l limiter.Limit) bool {
	return l.Algorithm() == limiter.AlgorithmFixedWindow || l.Algorithm() == limiter.AlgorithmCalendar
}

// refusalOf works from a Status, since even a check of cost 0 would count as a decision.
func refusalOf(st limiter.Status) *refusal {
	exact, gradual := max(st.LockedFor, st.PausedFor), time.Duration(0)
	for _, u := range st.Usage {
		switch {
		case u.Remaining > 0:
		case u.Limit.Quota() == 0:
			exact = limiter.Forever
		case windowed(u.Limit):
			exact = max(exact, u.ResetAfter)
		default:
			gradual = max(gradual, u.ResetAfter)
		}
	}
	if exact == 0 && gradual == 0 {
		return nil
	}
	return &refusal{max(exact, gradual).Milliseconds(), gradual > exact}
}

func (s *standing) rank() int {
	switch {
	case s.Refusal != nil && !s.DryRun:
		return 0
	case s.Refusal != nil || s.Failure != "":
		return 1
	case slices.ContainsFunc(s.Usage, func(u usageRow) bool { return u.Used > 0 }):
		return 2
	}
	return 3
}
