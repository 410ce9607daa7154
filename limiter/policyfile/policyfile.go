// Package policyfile gives a service the daemon's policies: the same YAML, tiers, keys and reloading.
//
//	policies:
//	  api:
//	    limits: [10/s burst 20, 100000/month]
//	    tiers:
//	      premium: {limits: [100/s burst 200]}
//	    keys:
//	      acme-corp: premium
//
// An edit is in force within about a second, and keys keep their usage. An edit with a mistake
// changes nothing: it is logged to slog's default logger, and [Set.Refused] gives it.
package policyfile

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/ringfence/ringfence/internal/policyset"
	"github.com/ringfence/ringfence/internal/yamlfile"
	"github.com/ringfence/ringfence/limiter"
)

// daemonFields are accepted with a warning, so that a service can read a daemon's file.
const daemonFields = "cluster http grpc admin admin_token_file read_token_file check_token_file insecure tls " +
	"shutdown_delay webhook trusted_proxies proxy_header headers envoy"

// Set is the policies of a file, as they now are. It is safe for concurrent use.
type Set struct {
	current atomic.Pointer[version]
	refusal atomic.Pointer[error]
}

// version is one reading of the file. It never changes.
type version struct {
	limiters *policyset.Set
	policies []Policy
	warnings yamlfile.Warnings
}

// Policy is the limiters of one policy in the file. It is an alias, so that package admin can take
// a Set without linking this package.
type Policy = struct {
	Limiter *limiter.Limiter
	Tiers   map[string]*limiter.Limiter
	// TierOf names the tier of a key, or gives "" for Limiter itself.
	TierOf func(key string) string
}

// Open reads the file at path, and reloads it until ctx ends. The Set then keeps the policies
// that it had. A mistake in the file gives an error with its line and column.
//
// A file that is rewritten in place, and so loses a policy or its last lines, is refused as
// half-written. To make such an edit, rename a new file over it, as Kubernetes does.
func Open(ctx context.Context, b limiter.Backend, path string) (*Set, error) {
	file := &policyset.Watcher[*policyset.Rules]{Path: path, Parse: parse, Log: slog.Default().With("library", "ringfence")}
	rules, err := file.Load()
	if err != nil {
		return nil, err
	}
	s := &Set{}
	s.current.Store(&version{})
	replace := func(rules *policyset.Rules) error {
		limiters, err := policyset.New(b, rules.Policies, s.current.Load().limiters)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		v := &version{limiters: limiters, warnings: rules.Warnings}
		for _, p := range rules.Policies {
			own, tiers, tierOf := limiters.Tiers(p.Name)
			v.policies = append(v.policies, Policy{own, tiers, tierOf})
		}
		s.current.Store(v)
		return nil
	}
	if err := replace(rules); err != nil {
		return nil, err
	}
	go file.Watch(ctx, replace, func(err error) { s.refusal.Store(&err) })
	return s, nil
}

func parse(path string, data []byte) (*policyset.Rules, error) {
	rules, others := &policyset.Rules{}, yamlfile.Fields{}
	for name := range strings.FieldsSeq(daemonFields) {
		others[name] = func(v *yamlfile.Value) error {
			rules.Warnings.Addf(v.Position, "%s: only the daemon reads this, so here it has no effect", name)
			return nil
		}
	}
	return rules, rules.Parse(path, data, others, func() error { return nil })
}

// Limiter gives the limiter of the key's tier, as of now, so ask again for each request. It reports
// false if the file has no such policy.
//
// A key that is an IP address gets the tier of the longest network in "keys" that holds it. So
// authenticate a key that the client chose before you ask, or the client could name an address.
func (s *Set) Limiter(policy, key string) (*limiter.Limiter, bool) {
	return s.current.Load().limiters.Limiter(policy, key)
}

// Policies gives the policies in force, in the file's order. The caller must not change them.
func (s *Set) Policies() []Policy { return s.current.Load().policies }

// Warnings gives what is doubtful in the file that is in force, each with its line and column.
func (s *Set) Warnings() (texts []string) {
	for _, w := range s.current.Load().warnings {
		texts = append(texts, w.String())
	}
	return texts
}

// Refused gives why the latest edit was refused, which left older policies in force, or else nil.
func (s *Set) Refused() error {
	if err := s.refusal.Load(); err != nil {
		return *err
	}
	return nil
}
