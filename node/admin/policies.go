package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
)

// Policy is a limiter, and the others that share its policy's name.
type Policy struct {
	Limiter *limiter.Limiter
	Tiers   map[string]*limiter.Limiter
	// TierOf names the tier of a key, or gives "" for Limiter itself. It may be nil.
	TierOf func(key string) string
}

// PolicyFile is a *policyfile.Set. It is an interface so that a service with no such file links no YAML.
type PolicyFile interface {
	Policies() []struct {
		Limiter *limiter.Limiter
		Tiers   map[string]*limiter.Limiter
		TierOf  func(key string) string
	}
	Warnings() []string
	Refused() error
}

func (p Policy) name() string { return p.Limiter.Policy().Name }

func policiesOf(limiters []*limiter.Limiter) []Policy {
	var policies []Policy
	for _, l := range limiters {
		if l == nil {
			continue
		}
		terms := l.Policy()
		i := slices.IndexFunc(policies, func(p Policy) bool { return p.name() == terms.Name })
		if i < 0 {
			policies = append(policies, Policy{Limiter: l, Tiers: map[string]*limiter.Limiter{}})
			continue
		}
		policies[i].Tiers[cmp.Or(strings.Join(texts(terms.Limits), ", "), "unlimited")] = l
	}
	return policies
}

func policiesIn(f PolicyFile) func() []Policy {
	return func() (all []Policy) {
		for _, p := range f.Policies() {
			all = append(all, Policy(p))
		}
		return all
	}
}

func texts(limits []limiter.Limit) []string {
	var all []string
	for _, l := range limits {
		all = append(all, l.String())
	}
	return all
}

func (h *handler) policies() []Policy {
	if h.Policies != nil {
		return h.Policies()
	}
	return h.fixed
}

func (h *handler) configured(name string) (Policy, bool) {
	for _, p := range h.policies() {
		if p.Limiter != nil && p.name() == name {
			return p, true
		}
	}
	return Policy{}, false
}

// found is a policy that a request named.
type found struct {
	Policy
	inConfig bool
}

// find gives the policy of a name. One that is not in the config may be another member's,
// so it gets a limiter with no limits, which still reaches its keys.
func (h *handler) find(name string) (found, error) {
	if name == "" {
		return found{}, body.Required("policy")
	}
	if p, ok := h.configured(name); ok {
		return found{p, true}, nil
	}
	l, err := limiter.New(h.Node, limiter.Policy{Name: name})
	if err != nil {
		err = fmt.Errorf(`"policy": %w`, err)
	}
	return found{Policy: Policy{Limiter: l}}, err
}

// subject is one key, with the limiter of its tier.
type subject struct {
	*limiter.Limiter
	policy, tier, key string
	inConfig          bool
}

// subject picks the tier that is named, or else the key's own.
func (p found) subject(tier, key string) (subject, error) {
	if tier == "" && p.TierOf != nil {
		tier = p.TierOf(key)
	}
	s := subject{p.Limiter, p.name(), tier, key, p.inConfig}
	if !p.inConfig {
		s.tier = ""
	} else if tier != "" {
		s.Limiter = p.Tiers[tier]
	}
	if s.Limiter == nil {
		return s, rest.BadRequest("unknown tier %.128q; policy %q has %s", tier, s.policy, notation.Choices(maps.Keys(p.Tiers)))
	}
	return s, nil
}

func (h *handler) subject(t body.TierTarget) (subject, error) {
	key, err := t.Bytes()
	if err != nil {
		return subject{}, err
	}
	p, err := h.find(t.Policy)
	if err != nil {
		return subject{}, err
	}
	return p.subject(t.Tier, key)
}

// spellingPatience bounds what a frozen member can add to a request about an unknown policy.
const spellingPatience = time.Second

// spellingWarning is "" if a policy is in the config, or some member has decided under it.
func (h *handler) spellingWarning(ctx context.Context, policy string) string {
	known := map[string]bool{}
	for _, p := range h.policies() {
		known[p.name()] = true
	}
	if known[policy] {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, spellingPatience)
	defer cancel()
	who := "no member"
	for _, report := range h.Node.Survey(ctx) {
		if report.Err != nil {
			who = "no member that could be asked"
		}
		for _, d := range report.Stats.Decisions {
			known[d.Policy] = true
		}
	}
	// Stats counts the policies past its bound under "", and this may be one of those.
	if known[policy] || known[""] {
		return ""
	}
	return fmt.Sprintf("%s knows the policy %q, so check the spelling; the known ones are %s", who, policy, notation.Choices(maps.Keys(known)))
}

// unknownLimits is the error of a request that needs the limits of a policy that is not in the config.
func (h *handler) unknownLimits(policy string) error {
	var names []string
	for _, p := range h.policies() {
		names = append(names, p.name())
	}
	return rest.Refuse(http.StatusNotFound, "unknown policy %.128q; the config has %s", policy, notation.Choices(slices.Values(names)))
}
