package convert

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
)

func convertText(texts ...string) (string, []config.Warning, error) {
	var files []*config.RatelimitFile
	for i, text := range texts {
		file, err := config.ParseRatelimit(fmt.Sprintf("%c.yaml", 'a'+i), []byte(text))
		if err != nil {
			return "", nil, err
		}
		files = append(files, file)
	}
	return Envoy(files)
}

// inDomain is a file with one of descriptors on each line from the third.
func inDomain(descriptors ...string) string {
	return "domain: d\ndescriptors:\n- {" + strings.Join(descriptors, "}\n- {") + "}\n"
}

const hourly = ", rate_limit: {unit: hour, requests_per_unit: 5}"

func parsed(t *testing.T, texts ...string) *config.Config {
	t.Helper()
	text, _, err := convertText(texts...)
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Parse("the result", []byte(text))
	if err != nil || len(cfg.Warnings) > 0 {
		t.Fatalf("the daemon says %v, %v of:\n%s", err, cfg, text)
	}
	return cfg
}

// quotaIn is the quota that our config gives a descriptor, or 0 for none.
func quotaIn(cfg *config.Config, descriptor []config.Entry) int64 {
	for _, r := range cfg.Envoy {
		if slices.EqualFunc(r.Descriptor, descriptor, func(want, got config.Entry) bool { return want.Matches(got.Name, got.Value) }) {
			p := cfg.Policies[slices.IndexFunc(cfg.Policies, func(p config.Policy) bool { return p.Name == r.Policy })]
			if len(p.Limits) == 0 {
				break
			}
			return p.Limits[0].Quota()
		}
	}
	return 0
}

// branch is a node of ratelimit's tree. A quota of 0 is no rate_limit, and -1 is unlimited.
type branch struct {
	key, value string
	quota      int64
	nested     []branch
}

// quotaByWalking is the model of ratelimit's lookup.
func quotaByWalking(level []branch, descriptor []config.Entry) int64 {
	e := descriptor[0]
	for _, fits := range []func(value string) bool{
		func(value string) bool { return value == e.Value },
		func(value string) bool {
			prefix, wild := strings.CutSuffix(value, "*")
			return wild && strings.HasPrefix(e.Value, prefix)
		},
		func(value string) bool { return value == "" },
	} {
		for _, b := range level {
			switch {
			case b.key != e.Name || !fits(b.value):
			case len(descriptor) == 1:
				return max(b.quota, 0)
			default:
				return quotaByWalking(b.nested, descriptor[1:])
			}
		}
	}
	return 0
}

func randomLevel(r *rand.Rand, depth int) (level []branch, text string) {
	var items []string
	values := []string{"", "x", "xy", "z", "x*", "xy*", "*"}
	for _, i := range r.Perm(2 * len(values))[:r.IntN(2*depth+1)] {
		b := branch{key: []string{"a", "b"}[i%2], value: values[i/2]}
		item := fmt.Sprintf("key: %s, value: %q", b.key, b.value)
		switch r.IntN(5) {
		case 0:
		case 1:
			b.quota, item = -1, item+", rate_limit: {unlimited: true}"
		default:
			b.quota = 1 + r.Int64N(1e6)
			item += fmt.Sprintf(", rate_limit: {unit: day, requests_per_unit: %d}", b.quota)
		}
		var nested string
		b.nested, nested = randomLevel(r, depth-1)
		level, items = append(level, b), append(items, "{"+item+", descriptors: "+nested+"}")
	}
	return level, "[" + strings.Join(items, ", ") + "]"
}

func TestEveryDescriptorKeepsItsLimit(t *testing.T) {
	seed := uint64(time.Now().UnixNano())
	r := rand.New(rand.NewPCG(seed, 0))
	for range 100 {
		tree, text := randomLevel(r, 3)
		cfg := parsed(t, "domain: d\ndescriptors: "+text)
		var visit func(path []config.Entry)
		visit = func(path []config.Entry) {
			for i := range 10 {
				d := append(path, config.Entry{Name: []string{"a", "b"}[i%2], Value: []string{"x", "xy", "xyz", "xz", "z"}[i/2]})
				if got, want := quotaIn(cfg, d), quotaByWalking(tree, d); got != want {
					t.Fatalf("with seed %d, %v has a quota of %d, want %d, in %s", seed, d, got, want, text)
				}
				if len(d) < 3 {
					visit(d)
				}
			}
		}
		visit(nil)
	}
}

func TestValuesSurviveQuoting(t *testing.T) {
	for _, value := range []string{"null", "007", "true", "a, b", "a: b", "[x]", "#1", `"'\`, "a=b", "é\u00a0é", "a\tb\nc\x01", "~", "::1"} {
		cfg := parsed(t, inDomain(fmt.Sprintf("key: k, value: %q", value)+hourly))
		if quotaIn(cfg, []config.Entry{{Name: "k", Value: value}}) != 5 {
			t.Errorf("%q became %v", value, cfg.Envoy)
		}
	}
}

func TestRulesSharePoliciesWhenThereAreTooMany(t *testing.T) {
	var descriptors []string
	for i := range 2 * config.MaxPolicies {
		descriptors = append(descriptors, fmt.Sprint("key: k", i, hourly))
	}
	cfg := parsed(t, inDomain(descriptors...))
	if len(cfg.Policies) != 1 || len(cfg.Envoy) != len(descriptors) || !cfg.Envoy[0].WholeKey {
		t.Errorf("got %d policies and %d rules, the first %+v", len(cfg.Policies), len(cfg.Envoy), cfg.Envoy[0])
	}
}

func TestLimitsThatLookAlikeCountApart(t *testing.T) {
	cfg := parsed(t, inDomain("key: a/b"+hourly), inDomain("key: a+b"+hourly))
	if cfg.Envoy[0].Policy == cfg.Envoy[1].Policy {
		t.Errorf("both have the policy %s", cfg.Envoy[0].Policy)
	}
}

func TestWhatIsNotCarriedOverIsNamedByLine(t *testing.T) {
	for descriptor, want := range map[string]string{
		"key: k, detailed_metric: true":                                                "detailed_metric is left out",
		"key: k, value_to_metric: true":                                                "value_to_metric is left out",
		"key: k, quota_mode: true" + hourly:                                            "quota_mode becomes a dry run",
		"key: k, rate_limit: {unit: day, shadow_mode: true}":                           "shadow_mode is at a level where ratelimit ignores it",
		"key: k, rate_limit: {unit: month}":                                            "30 days",
		"key: k, rate_limit: {unit: YEAR}":                                             "365 days",
		"key: k, rate_limit: {unit: day, replaces: [{name: old}]}":                     `replaces "old", which is left out`,
		"key: k, value: /a/*/b":                                                        "only a final * is a wildcard",
		"key: k, value: x*, share_threshold: true, descriptors: [{key: k, value: x*}]": "it will apply to both",
		"key: k*":                 "a wildcard in a key",
		"key: k=v":                "= in a key",
		"key: k, value: ' v'":     "spaces around",
		"key: path, value: /a/b*": "the wildcard at a.yaml:3 comes first",
	} {
		text, notes, err := convertText(inDomain("key: path, value: /a*", descriptor))
		if err != nil || len(notes) != 1 || notes[0].Line != 4 || !strings.Contains(notes[0].Cause, want) || !strings.Contains(text, want) {
			t.Errorf("%s gave %v, %v; want %q on line 4", descriptor, notes, err, want)
		}
	}
}

func TestWhatRatelimitRefusesIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                "empty",
		"descriptors: []":                 "no domain",
		inDomain("value: v"):              "a.yaml:3:4: descriptors: a descriptor needs a key",
		inDomain("key: k", "key: k"):      `a.yaml:4:4: "k" is a duplicate: it is also at a.yaml:3`,
		inDomain("key: k, ratelimit: {}"): `unknown field "ratelimit"`,
		inDomain("key: k, value: v, share_threshold: true"):                         "ends in *",
		inDomain("key: k, rate_limit: {unit: days}"):                                `"days"`,
		inDomain("key: k, rate_limit: {unit: day, unlimited: true}"):                "has no unit",
		inDomain("key: k, rate_limit: {unit: day, requests_per_unit: -1}"):          "not a whole number",
		inDomain("key: k, rate_limit: {unit: day, name: n, replaces: [{name: n}]}"): "replaces itself",
		inDomain("key: k, rate_limit: {unit: day, replaces: [{name: ''}]}"):         "needs a name",
	} {
		if _, _, err := convertText(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
