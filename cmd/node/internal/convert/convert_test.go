package convert

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/policyset"
	"github.com/ringfence/ringfence/internal/yamlfile"
)

func convertText(texts ...string) (string, []yamlfile.Warning, error) {
	var files []*config.RatelimitFile
	for i, text := range texts {
		file, err := config.ParseRatelimit(fmt.Sprintf("%c.yaml", 'a'+i), []byte(text))
		if err != nil {
			return "", nil, err
		}
		files = append(files, file)
	}
	return Envoy(files, false)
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
			p := cfg.Policies[slices.IndexFunc(cfg.Policies, func(p policyset.Policy) bool { return p.Name == r.Policy })]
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

var wildcards = map[string]*regexp.Regexp{
	"*": regexp.MustCompile(""), "x*": regexp.MustCompile("^x"), "xy*": regexp.MustCompile("^xy"),
	"*z": regexp.MustCompile("z$"), "x*z": regexp.MustCompile("^x.*z$"), "*y*": regexp.MustCompile("y"),
}

// quotaByWalking is the model of ratelimit's lookup.
func quotaByWalking(level []branch, descriptor []config.Entry) int64 {
	e := descriptor[0]
	for _, fits := range []func(value string) bool{
		func(value string) bool { return value == e.Value },
		func(value string) bool { return wildcards[value] != nil && wildcards[value].MatchString(e.Value) },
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
	values := []string{"", "x", "xy", "z", "x*", "xy*", "*", "*z", "x*z", "*y*"}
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
	for i := range 2 * policyset.MaxPolicies {
		descriptors = append(descriptors, fmt.Sprint("key: k", i, hourly))
	}
	cfg := parsed(t, inDomain(descriptors...))
	if len(cfg.Policies) != 2 || len(cfg.Envoy) != len(descriptors)+1 || !cfg.Envoy[0].WholeKey {
		t.Errorf("got %d policies and %d rules, the first %+v", len(cfg.Policies), len(cfg.Envoy), cfg.Envoy[0])
	}
}

func TestLimitsThatLookAlikeCountApart(t *testing.T) {
	cfg := parsed(t, inDomain("key: a/b"+hourly), inDomain("key: a+b"+hourly))
	if cfg.Envoy[0].Policy == cfg.Envoy[1].Policy {
		t.Errorf("both have the policy %s", cfg.Envoy[0].Policy)
	}
}

func TestWhatChangesNoAnswerIsLeftOutAndNamedByLine(t *testing.T) {
	for descriptor, want := range map[string]string{
		"key: k, detailed_metric: true":                            "detailed_metric is left out",
		"key: k, value_to_metric: true":                            "value_to_metric is left out",
		"key: k, rate_limit: {unit: day, shadow_mode: true}":       "shadow_mode is at a level where ratelimit ignores it",
		"key: k, rate_limit: {unit: day, replaces: [{name: old}]}": `replaces "old", which is left out`,
		"key: path, value: /a/b*":                                  "the wildcard at a.yaml:3 comes first",
	} {
		text, notes, err := convertText(inDomain("key: path, value: /a*", descriptor))
		if err != nil || len(notes) != 1 || notes[0].Line != 4 || !strings.Contains(notes[0].Cause, want) || !strings.Contains(text, want) {
			t.Errorf("%s gave %v, %v; want %q on line 4", descriptor, notes, err, want)
		}
	}
}

func TestWhatWouldChangeAnAnswerIsRefusedByLine(t *testing.T) {
	var many []string
	for i := range 1024 {
		many = append(many, fmt.Sprint("key: k", i, hourly))
	}
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{inDomain("key: k, rate_limit: {unit: month}"), 3, "--calendar"},
		{inDomain("key: k, rate_limit: {unit: YEAR}"), 3, "--calendar"},
		{inDomain("key: k, metadata: {backend: a}"), 3, "dynamic metadata"},
		{inDomain("key: k, value: x*, share_threshold: true, descriptors: [{key: k, value: x*}]"), 3, "only one of the two"},
		{inDomain("key: k*"), 3, "* or = in a key"},
		{inDomain("key: k=v"), 3, "* or = in a key"},
		{inDomain("key: k, value: ' v'"), 3, "spaces around"},
		{inDomain("key: k, rate_limit: {unit: day, name: 'n '}"), 3, "spaces around"},
		{"\ndomain: 'd '", 2, "spaces around"},
		{inDomain("key: user, value: '*'", "key: user_id"), 4, `take it for "user=*" at a.yaml:3`},
		{inDomain("key: j", "key: k, rate_limit: {unit: day, name: "+strings.Repeat("n", 200)+"}"), 4, "over the limit of 128"},
		{inDomain(append(many, "key: last"+hourly)...), 1027, "over the limit of 1024"},
	} {
		_, _, err := convertText(c.text)
		if err == nil || !strings.HasPrefix(err.Error(), fmt.Sprintf("a.yaml:%d:", c.line)) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.100q gave %v, want %q on line %d", c.text, err, c.want, c.line)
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
		inDomain("key: k, value: v, share_threshold: true"):                         "a value with a *",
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
