package drift_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/drift"
	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/spec"
)

// use makes a tier, and has it decide some keys.
func use(r *drift.Registry, quota int64, keys ...string) *drift.Tier {
	tier := r.Add(&spec.Policy{PolicySpec: spec.PolicySpec{Name: "api", Limits: []spec.Limit{{Kind: spec.Fixed, N: quota, Per: time.Hour}}}})
	for _, key := range keys {
		tier.See(partition.Hash(1, key))
	}
	return tier
}

func TestWhatCountsAsDrift(t *testing.T) {
	for name, test := range map[string]struct {
		story   func(a, b *drift.Registry)
		differs bool
	}{
		"one key under two quotas":   {func(a, b *drift.Registry) { use(a, 1, "k"); use(b, 2, "k") }, true},
		"tiers that are made lazily": {func(a, b *drift.Registry) { use(a, 1, "free"); use(b, 2, "pro") }, false},
		"one key under two tiers that both have": {func(a, b *drift.Registry) {
			use(a, 2)
			use(b, 1)
			use(a, 1, "k")
			use(b, 2, "k")
		}, false},
		"a reload at one": {func(a, b *drift.Registry) { use(a, 1, "k"); use(b, 1, "k"); use(a, 2, "k") }, true},
		"a reload at both": {func(a, b *drift.Registry) {
			use(a, 1, "k")
			use(b, 1, "k")
			use(a, 2, "k")
			use(b, 2)
		}, false},
		"a reload at one, with a request under way": {func(a, b *drift.Registry) {
			old := use(a, 1, "k")
			use(a, 2, "k")
			old.See(1)
			a.Age()
			a.Age()
			use(a, 2, "k")
			use(b, 1, "k")
		}, true},
		"a key that changed its tier long ago": {func(a, b *drift.Registry) {
			use(a, 1, "k")
			a.Age()
			a.Age()
			use(b, 2, "k")
		}, false},
		"a tier that comes after a flood of others": {func(a, b *drift.Registry) {
			for quota := range int64(5000) {
				use(a, 10+quota)
			}
			a.Age()
			use(a, 1, "k")
			use(b, 2, "k")
		}, true},
		"files that differ": {func(a, b *drift.Registry) { a.Declare("api", []string{"x", "y"}); b.Declare("api", []string{"x"}) }, true},
		"files that agree":  {func(a, b *drift.Registry) { a.Declare("api", []string{"x", "y"}); b.Declare("api", []string{"y", "x"}) }, false},
		"a name that one file has dropped": {func(a, b *drift.Registry) {
			a.Declare("api", []string{"x"})
			b.Declare("api", []string{"y"})
			b.Declare("api", nil)
		}, false},
	} {
		var a, b drift.Registry
		test.story(&a, &b)
		for _, got := range [][]string{a.Summary().Differing(b.Summary()), b.Summary().Differing(a.Summary())} {
			if len(got) > 0 != test.differs {
				t.Errorf("%s: got %q", name, got)
			}
		}
	}
}

func TestMembersThatShareSomeOfManyKeysSampleTheSame(t *testing.T) {
	var a, b drift.Registry
	for i := range 10_000 {
		use(&a, 1, strconv.Itoa(i))
		use(&b, 2, strconv.Itoa(i+5000))
	}
	if len(a.Summary().Differing(b.Summary())) == 0 {
		t.Error("no drift is found")
	}
}
