package api

import (
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/node/admin"
)

// pick is Set.Pick, with a status for each of its errors.
func pick(set *policies.Set, policy, tier, key string) (policies.Tier, error) {
	t, err := set.Pick(policy, tier, key)
	switch {
	case err == nil:
		return t, nil
	case errors.Is(err, policies.ErrUnknownPolicy):
		return t, rest.Refuse(http.StatusNotFound, "%v", err)
	}
	return t, rest.BadRequest("%v", err)
}

// adminPolicies gives the policies in force, which it converts once for each config.
func adminPolicies(live *policies.Live) func() []admin.Policy {
	type converted struct {
		from *policies.Set
		to   []admin.Policy
	}
	var latest atomic.Pointer[converted]
	return func() []admin.Policy {
		c, set := latest.Load(), live.Current()
		if c == nil || c.from != set {
			c = &converted{set, policiesOf(set)}
			latest.Store(c)
		}
		return c.to
	}
}

// policiesOf gives set in package admin's terms.
func policiesOf(set *policies.Set) []admin.Policy {
	var all []admin.Policy
	for _, p := range set.Policies {
		own, tiers, tierOf := set.Tiers(p.Name)
		all = append(all, admin.Policy{Limiter: own, Tiers: tiers, TierOf: tierOf})
	}
	return all
}

func warningsOf(set *policies.Set) []string {
	var texts []string
	for _, w := range set.Warnings {
		texts = append(texts, w.String())
	}
	return texts
}

func refusalOf(live *policies.Live) error {
	if r := live.Refusal(); r != nil {
		return errors.New(r.Cause)
	}
	return nil
}
