// Package admit decides on a request in the same way for HTTP and gRPC.
package admit

import (
	"context"
	"errors"
	"slices"

	"github.com/ringfence/ringfence/limiter"
)

// standInKey is asked about in place of a dry run's check that could not be made.
const standInKey = "-"

// All is [limiter.AllowAll], but a dry run never makes it fail. If only dry runs were asked and they
// failed, the request is exempt: the Decision admits it, and has no Policy.
func All(ctx context.Context, checks []limiter.Check) (limiter.Decision, error) {
	d, err := limiter.AllowAll(ctx, checks...)
	if err == nil {
		return d, nil
	}
	// Each check keeps its place, because Settle takes a cost for each.
	checks, dryRuns := slices.Clone(checks), 0
	for i, c := range checks {
		if l := c.Limiter(); l != nil && l.DryRun() {
			checks[i] = l.Check(standInKey, 0)
			dryRuns++
		}
	}
	switch {
	case dryRuns == len(checks):
		return limiter.Decision{Allowed: true}, nil
	case dryRuns == 0 || errors.Is(err, limiter.ErrInDoubt):
		return d, err
	}
	return limiter.AllowAll(ctx, checks...)
}

// Exempt reports whether nothing counted the request that d admits.
func Exempt(d limiter.Decision) bool { return d.Allowed && d.Policy == "" }

// ToSettle picks the Decision that a handler gets, of two nested admissions: the inner, unless
// that would hide an enforced one behind a dry run.
func ToSettle(outer, inner limiter.Decision) limiter.Decision {
	if inner.DryRun() && !outer.DryRun() {
		return outer
	}
	return inner
}
