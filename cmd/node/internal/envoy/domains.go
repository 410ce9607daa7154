package envoy

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/limiter"
)

func hasDomain(rules []config.EnvoyRule, domain string) bool {
	return slices.ContainsFunc(rules, func(r config.EnvoyRule) bool { return r.Domain == domain })
}

// domainWarnings logs each unknown domain once a minute, and at most ten of them.
type domainWarnings struct {
	log       *slog.Logger
	each, all *limiter.Limiter
}

func newDomainWarnings(log *slog.Logger) *domainWarnings {
	local := limiter.NewLocal(limiter.LocalConfig{MaxKeys: 1024})
	perMinute := func(name string, n int64) *limiter.Limiter {
		// These policies are valid.
		l, _ := limiter.New(local, limiter.Policy{Name: name, Limits: []limiter.Limit{limiter.FixedWindow(n, time.Minute)}})
		return l
	}
	return &domainWarnings{log, perMinute("each", 1), perMinute("all", 10)}
}

func (w *domainWarnings) warn(ctx context.Context, domain string) {
	domain = fmt.Sprintf("%.128s", domain)
	if d, _ := limiter.AllowAll(ctx, w.all.Check("all", 1), w.each.Check(domain, 1)); d.Allowed {
		w.log.Warn("Envoy asks about a domain that no rule has, so its requests are not limited", "domain", domain)
	}
}
