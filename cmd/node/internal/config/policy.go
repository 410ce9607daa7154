package config

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ringfence/ringfence/limiter"
)

// MaxKeyBytes is the longest key that package limiter takes.
const MaxKeyBytes = 1024

// MaxPolicies is as many as a node's Stats tell apart.
const MaxPolicies = 256

const (
	maxTiers   = 64
	maxLimits  = 8
	maxNotices = 8
)

// Policy is a policy, its tiers, and who is in them.
type Policy struct {
	limiter.Policy
	Tiers    []Tier
	Keys     map[string]string       // access key -> the name of its tier
	Networks map[netip.Prefix]string // those of Keys that are addresses or networks
}

// Tier is its policy, with some fields changed.
type Tier struct {
	Name   string
	Policy limiter.Policy
}

// Fallbacks gives the values of the field "fallback".
func Fallbacks() map[string]limiter.Fallback {
	return map[string]limiter.Fallback{
		"local": limiter.FallbackLocal,
		"allow": limiter.FallbackAllow,
		"deny":  limiter.FallbackDeny,
	}
}

func (r *Rules) readPolicies(v *value) error {
	if v.kind == null {
		return nil
	}
	if len(v.pairs) > MaxPolicies {
		return v.pairs[MaxPolicies].name.errorf("%d policies is over the limit of %d", len(v.pairs), MaxPolicies)
	}
	r.Policies = []Policy{}
	checker := limiter.NewLocal(limiter.LocalConfig{MaxKeys: 1})
	return entries(func(name, v *value) error {
		p, err := r.readPolicy(checker, name, v)
		r.Policies = append(r.Policies, p)
		return err
	})(v)
}

func (r *Rules) readPolicy(checker limiter.Backend, name, v *value) (Policy, error) {
	base := draft{Policy: limiter.Policy{Name: name.text}, sources: map[string]source{}}
	// Tiers need the whole of the base, and keys need the tiers, in whatever order they stand.
	tiers, keys := &value{}, &value{}
	f := base.fields()
	f["tiers"] = func(v *value) error { tiers = v; return nil }
	f["keys"] = func(v *value) error { keys = v; return nil }
	if err := f.read(v); err != nil {
		return Policy{}, err
	}
	if base.Limits == nil {
		return Policy{}, name.errorf(`%.64q has no limits; if it should have none, write "limits: []"`, name.text)
	}
	if err := base.check(checker, name); err != nil {
		return Policy{}, err
	}
	r.warnOfLocalZones(base)
	p := Policy{Policy: base.Policy, Keys: map[string]string{}}
	err := entries(func(name, v *value) error {
		if len(p.Tiers) == maxTiers {
			return fmt.Errorf("%d tiers is over the limit of %d", len(tiers.pairs), maxTiers)
		}
		if len(name.text) > maxNameBytes {
			return fmt.Errorf("a tier's name of %d bytes is over the limit of %d", len(name.text), maxNameBytes)
		}
		tier := draft{base.Policy, maps.Clone(base.sources)}
		if err := tier.fields().read(v); err != nil {
			return err
		}
		// A tier that bills nothing has no use for the policy's notices.
		if tier.sources["Policy.NotifyAt"] == base.sources["Policy.NotifyAt"] && !tier.bills() {
			tier.NotifyAt = nil
		}
		p.Tiers = append(p.Tiers, Tier{name.text, tier.Policy})
		r.warnOfLocalZones(tier)
		return tier.check(checker, name)
	})(tiers)
	if err != nil {
		return Policy{}, err
	}
	err = r.readKeys(&p)(keys)
	return p, err
}

func (r *Rules) warnOfLocalZones(d draft) {
	for i, l := range d.Limits {
		if l.Zone() == "Local" {
			r.warnf(d.sources[limitField(i)].position,
				"limits: %q turns in the zone of whichever member is the key's primary; name the zone, such as UTC or Europe/Paris", l)
		}
	}
}

func (p *Policy) checkTier(name string) error {
	var known []string
	for _, t := range p.Tiers {
		known = append(known, t.Name)
	}
	if !slices.Contains(known, name) {
		return fmt.Errorf("unknown tier %.64q; the tiers of %q are %q", name, p.Name, known)
	}
	return nil
}

// draft is a policy being read. Package limiter is the judge of it, and sources leads
// from the field that one of its errors names back to the file.
type draft struct {
	limiter.Policy
	sources map[string]source
}

type source struct {
	position
	field string
}

func (d *draft) bills() bool {
	return d.Durable && slices.ContainsFunc(d.Limits, func(l limiter.Limit) bool { return l.Algorithm() == limiter.AlgorithmCalendar })
}

func (d *draft) noting(goField, field string, read reader) reader {
	return func(v *value) error {
		d.sources[goField] = source{v.position, field}
		return read(v)
	}
}

func (d *draft) fields() fields {
	return fields{
		"limits":      d.readLimits,
		"penalty":     d.readPenalty,
		"weights":     d.noting("Policy.Weights", "weights", d.readWeights),
		"max_waiting": one(&d.MaxWaiting, integer(math.MaxInt32)),
		"fallback":    one(&d.Fallback, choice(Fallbacks())),
		"lease":       one(&d.Lease, truth),
		"dry_run":     one(&d.DryRun, truth),
		"durable":     d.noting("Policy.Durable", "durable", one(&d.Durable, truth)),
		"notify_at":   d.noting("Policy.NotifyAt", "notify_at", many(&d.NotifyAt, maxNotices, percentage)),
	}
}

func (d *draft) readLimits(v *value) error {
	if v.kind == null {
		return errors.New(`the value is missing; for no limits, write "limits: []"`)
	}
	for i, item := range v.elements() {
		d.sources[limitField(i)] = source{item.position, "limits"}
	}
	return many(&d.Limits, maxLimits, parseLimit)(v)
}

func limitField(i int) string { return fmt.Sprintf("Policy.Limits[%d]", i) }

func parseLimit(s string) (limiter.Limit, error) {
	l, err := limiter.ParseLimit(s)
	if err != nil {
		return l, errors.New(withoutPrefix(err))
	}
	return l, nil
}

func percentage(s string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(strings.TrimSuffix(s, "%")))
	if err != nil {
		return 0, fmt.Errorf("%.64q is not a whole percentage, such as 80 or 80%%", s)
	}
	return n, nil
}

func (d *draft) readPenalty(v *value) error {
	d.Penalty = limiter.Penalty{}
	p, anyLength := &d.Penalty, duration(0, limiter.Forever)
	err := fields{
		"lock":    one(&p.Lock, anyLength),
		"grace":   one(&p.Grace, integer(math.MaxInt32-1)),
		"factor":  d.noting("Policy.Penalty.Factor", "factor", one(&p.Factor, number)),
		"max":     d.noting("Policy.Penalty.Max", "max", one(&p.Max, anyLength)),
		"forgive": one(&p.Forgive, anyLength),
	}.read(v)
	if err == nil && p.Lock == 0 && *p != (limiter.Penalty{}) {
		return errors.New(`without a lock, such as "lock: 10s", it would do nothing`)
	}
	return err
}

func (d *draft) readWeights(v *value) error {
	d.Weights = map[string]int{}
	return entries(func(class, v *value) error {
		var weight int
		err := one(&weight, integer(math.MaxInt32))(v)
		d.Weights[class.text] = weight
		return err
	})(v)
}

func (d *draft) check(checker limiter.Backend, name *value) error {
	_, err := limiter.New(checker, d.Policy)
	if err == nil {
		return nil
	}
	goField, cause, _ := strings.Cut(withoutPrefix(err), ": ")
	s, ok := d.sources[goField]
	cause = strings.Replace(cause, "a durable policy", `"durable: true"`, 1)
	if !ok && (goField == "Policy.Durable" || goField == "Policy.Limits") {
		return name.errorf("%s", cause)
	}
	if !ok {
		return name.errorf("%s", withoutPrefix(err))
	}
	return &Error{Line: s.line, Column: s.column, Cause: s.field + ": " + cause, named: true}
}

func withoutPrefix(err error) string {
	return strings.TrimPrefix(err.Error(), limiter.ErrInvalid.Error()+" ")
}
