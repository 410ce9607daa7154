// Package policyset reads the policies of a file, makes their limiters, and follows the file as it
// changes. It is all that the daemon and package policyfile know of these.
package policyset

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/yamlfile"
	"github.com/ringfence/ringfence/limiter"
)

// MaxPolicies is as many as a node's Stats tell apart.
const MaxPolicies = 256

const maxTiers = 64

// Rules is the field "policies" of a file, and the file's warnings. Both are in the file's order.
type Rules struct {
	Policies []Policy
	Warnings yamlfile.Warnings
}

// Parse reads the contents of the file at path: its policies into r, and its other fields through others.
// Then it calls check, for what needs the whole file.
func (r *Rules) Parse(path string, data []byte, others yamlfile.Fields, check func() error) error {
	r.Policies, others["policies"] = nil, r.readPolicies
	return yamlfile.Parse(path, data, &r.Warnings, func(root *yamlfile.Value) error {
		if err := others.Read(root); err != nil {
			return err
		}
		// A file that was cut short must not pass for one that wants no limits.
		if r.Policies == nil {
			return root.Errorf(`the file has no policies; to run without any, write "policies: {}"`)
		}
		return check()
	})
}

func (r *Rules) rules() *Rules { return r }

// Policy is a policy, its tiers, and who is in them.
type Policy struct {
	limiter.Policy
	Tiers    []TierPolicy
	Keys     map[string]string       // access key -> the name of its tier
	Networks map[netip.Prefix]string // those of Keys that are addresses or networks
}

// TierPolicy is its policy, with some fields changed.
type TierPolicy struct {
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

func (r *Rules) readPolicies(v *yamlfile.Value) error {
	if v.Kind == yamlfile.Null {
		return nil
	}
	if len(v.Pairs) > MaxPolicies {
		return v.Pairs[MaxPolicies].Name.Errorf("%d policies is over the limit of %d", len(v.Pairs), MaxPolicies)
	}
	r.Policies = []Policy{}
	checker := limiter.NewLocal(limiter.LocalConfig{MaxKeys: 1})
	return yamlfile.Entries(func(name, v *yamlfile.Value) error {
		p, err := r.readPolicy(checker, name, v)
		r.Policies = append(r.Policies, p)
		return err
	})(v)
}

func (r *Rules) readPolicy(checker limiter.Backend, name, v *yamlfile.Value) (Policy, error) {
	base := draft{Policy: limiter.Policy{Name: name.Text}, sources: map[string]source{}}
	// Tiers need the whole of the base, and keys need the tiers, in whatever order they stand.
	tiers, keys := &yamlfile.Value{}, &yamlfile.Value{}
	f := base.fields()
	f["tiers"] = func(v *yamlfile.Value) error { tiers = v; return nil }
	f["keys"] = func(v *yamlfile.Value) error { keys = v; return nil }
	if err := f.Read(v); err != nil {
		return Policy{}, err
	}
	if base.Limits == nil {
		return Policy{}, name.Errorf(`%.64q has no limits; if it should have none, write "limits: []"`, name.Text)
	}
	if err := base.check(checker, name); err != nil {
		return Policy{}, err
	}
	r.warnOfLocalZones(base)
	p := Policy{Policy: base.Policy, Keys: map[string]string{}}
	err := yamlfile.Entries(func(name, v *yamlfile.Value) error {
		if len(p.Tiers) == maxTiers {
			return fmt.Errorf("%d tiers is over the limit of %d", len(tiers.Pairs), maxTiers)
		}
		if len(name.Text) > spec.MaxNameBytes {
			return fmt.Errorf("a tier's name of %d bytes is over the limit of %d", len(name.Text), spec.MaxNameBytes)
		}
		tier := draft{base.Policy, maps.Clone(base.sources)}
		if err := tier.fields().Read(v); err != nil {
			return err
		}
		// A tier that bills nothing has no use for the policy's notices.
		if tier.sources["Policy.NotifyAt"] == base.sources["Policy.NotifyAt"] && !tier.bills() {
			tier.NotifyAt = nil
		}
		p.Tiers = append(p.Tiers, TierPolicy{name.Text, tier.Policy})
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
			r.Warnings.Addf(d.sources[limitField(i)].Position,
				"limits: %q turns in the zone of whichever member is the key's primary; name the zone, such as UTC or Europe/Paris", l)
		}
	}
}

// CheckTier refuses a name that no tier of p has.
func (p *Policy) CheckTier(name string) error {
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
	yamlfile.Position
	field string
}

func (d *draft) bills() bool {
	return d.Durable && slices.ContainsFunc(d.Limits, func(l limiter.Limit) bool { return l.Algorithm() == limiter.AlgorithmCalendar })
}

func (d *draft) noting(goField, field string, read yamlfile.Reader) yamlfile.Reader {
	return func(v *yamlfile.Value) error {
		d.sources[goField] = source{v.Position, field}
		return read(v)
	}
}

func (d *draft) fields() yamlfile.Fields {
	return yamlfile.Fields{
		"limits":      d.readLimits,
		"penalty":     d.readPenalty,
		"weights":     d.noting("Policy.Weights", "weights", d.readWeights),
		"max_waiting": yamlfile.One(&d.MaxWaiting, yamlfile.Integer(math.MaxInt32)),
		"fallback":    yamlfile.One(&d.Fallback, yamlfile.Choice(Fallbacks())),
		"lease":       yamlfile.One(&d.Lease, yamlfile.Truth),
		"dry_run":     yamlfile.One(&d.DryRun, yamlfile.Truth),
		"durable":     d.noting("Policy.Durable", "durable", yamlfile.One(&d.Durable, yamlfile.Truth)),
		"notify_at":   d.noting("Policy.NotifyAt", "notify_at", yamlfile.Many(&d.NotifyAt, spec.MaxNotices, percentage)),
	}
}

func (d *draft) readLimits(v *yamlfile.Value) error {
	if v.Kind == yamlfile.Null {
		return errors.New(`the value is missing; for no limits, write "limits: []"`)
	}
	for i, item := range v.Elements() {
		d.sources[limitField(i)] = source{item.Position, "limits"}
	}
	return yamlfile.Many(&d.Limits, spec.MaxLimits, parseLimit)(v)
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

func (d *draft) readPenalty(v *yamlfile.Value) error {
	d.Penalty = limiter.Penalty{}
	p, anyLength := &d.Penalty, yamlfile.Duration(0, limiter.Forever)
	err := yamlfile.Fields{
		"lock":    yamlfile.One(&p.Lock, anyLength),
		"grace":   yamlfile.One(&p.Grace, yamlfile.Integer(math.MaxInt32-1)),
		"factor":  d.noting("Policy.Penalty.Factor", "factor", yamlfile.One(&p.Factor, yamlfile.Number)),
		"max":     d.noting("Policy.Penalty.Max", "max", yamlfile.One(&p.Max, anyLength)),
		"forgive": yamlfile.One(&p.Forgive, anyLength),
	}.Read(v)
	if err == nil && p.Lock == 0 && *p != (limiter.Penalty{}) {
		return errors.New(`without a lock, such as "lock: 10s", it would do nothing`)
	}
	return err
}

func (d *draft) readWeights(v *yamlfile.Value) error {
	d.Weights = map[string]int{}
	return yamlfile.Entries(func(class, v *yamlfile.Value) error {
		var weight int
		err := yamlfile.One(&weight, yamlfile.Integer(math.MaxInt32))(v)
		d.Weights[class.Text] = weight
		return err
	})(v)
}

func (d *draft) check(checker limiter.Backend, name *yamlfile.Value) error {
	_, err := limiter.New(checker, d.Policy)
	if err == nil {
		return nil
	}
	goField, cause, _ := strings.Cut(withoutPrefix(err), ": ")
	s, ok := d.sources[goField]
	cause = strings.Replace(cause, "a durable policy", `"durable: true"`, 1)
	if !ok && (goField == "Policy.Durable" || goField == "Policy.Limits") {
		return name.Errorf("%s", cause)
	}
	if !ok {
		return name.Errorf("%s", withoutPrefix(err))
	}
	return s.FieldErrorf(s.field, "%s", cause)
}

func withoutPrefix(err error) string {
	return strings.TrimPrefix(err.Error(), limiter.ErrInvalid.Error()+" ")
}
