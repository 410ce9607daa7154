package convert

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/policyset"
	"github.com/ringfence/ringfence/limiter"
)

// policy has one limit, or none.
type policy struct {
	name   string
	limit  limiter.Limit
	dryRun bool
}

// assignPolicies gives each limited rule a policy of its own. If that makes too many, the rules of
// a domain that have the same limit share one, and count apart by their keys.
func (c *conversion) assignPolicies() (policies []policy) {
	limited := 0
	for _, r := range c.rules {
		if r.limited() {
			limited++
		}
	}
	crowded := limited >= policyset.MaxPolicies
	type owner struct {
		domain string
		terms  policy
	}
	shared := map[owner]string{}
	for i := range c.rules {
		r := &c.rules[i]
		p, o := policy{name: r.Domain + ".unlimited"}, owner{domain: r.Domain}
		// A domain's exempt rules share a policy, and must count apart under a descriptor's own limit.
		r.WholeKey = r.AsRatelimit && slices.ContainsFunc(r.Descriptor, config.Entry.Open)
		if r.limited() {
			p = policy{limit: limitOf(r.from.Limit), dryRun: r.from.Shadow}
			o, r.WholeKey = owner{r.Domain, p}, crowded
			if p.name = r.Domain + "." + pathName(r.Descriptor); crowded {
				p.name = fmt.Sprintf("%s.%d_per_%s", r.Domain, r.from.Limit.Quota, r.from.Limit.Unit)
			}
		}
		if r.Policy = shared[o]; r.Policy == "" || r.limited() && !crowded {
			p.name = freshName(p.name, policies)
			r.Policy, shared[o], policies = p.name, p.name, append(policies, p)
		}
	}
	return policies
}

func (r *rule) limited() bool { return r.from.Limit != nil && !r.from.Limit.Unlimited }

// limitOf follows the calendar in UTC, since ratelimit counts its windows from the start of 1970.
func limitOf(l *config.RatelimitLimit) limiter.Limit {
	limit := limiter.Calendar(int64(l.Quota), l.Unit, nil)
	if l.Unit == limiter.Week {
		thursday := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
		return limit.From(thursday)
	}
	return limit
}

// pathName is like the name of a limit in ratelimit's metrics.
func pathName(descriptor []config.Entry) string {
	var parts []string
	for _, e := range descriptor {
		parts = append(parts, e.String())
	}
	return strings.Join(parts, ".")
}

var awkward = regexp.MustCompile(`[^A-Za-z0-9.-]+`)

// freshName makes a name that is short, needs no quotes in a shell or a URL, and is not taken.
func freshName(wanted string, taken []policy) string {
	base := strings.Trim(fmt.Sprintf("%.100s", awkward.ReplaceAllString(wanted, "_")), "_-")
	name := base
	for n := 2; slices.ContainsFunc(taken, func(p policy) bool { return p.name == name }); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name
}
