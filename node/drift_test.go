package node_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/node"
)

func TestSurveyTellsOfLimitsThatHaveNotReachedEveryMember(t *testing.T) {
	nodes := cluster(t, 2, node.Config{})
	expect := func(when string, quotas ...int64) {
		t.Helper()
		for i, r := range nodes[0].Survey(t.Context()) {
			var want []node.PolicyLimits
			if len(quotas) > 0 {
				want = []node.PolicyLimits{{Policy: "api", Tiers: []string{hourly("api", quotas[i]).Limits[0].String()}}}
			}
			if r.Err != nil || !reflect.DeepEqual(r.Drift, want) {
				t.Errorf("%s, member %d has %+v, %v", when, i, r.Drift, r.Err)
			}
		}
	}
	for _, n := range nodes {
		allow(t, newLimiter(t, n, hourly("api", 10)), "k")
	}
	expect("at first")
	allow(t, newLimiter(t, nodes[1], hourly("api", 20)), "k")
	expect("after one reload", 10, 20)
	allow(t, newLimiter(t, nodes[0], hourly("api", 20)), "k")
	expect("after both")
}

func TestStatsTellOfDrift(t *testing.T) {
	testmode.Long(t)
	nodes := cluster(t, 2, node.Config{})
	for i, n := range nodes {
		allow(t, newLimiter(t, n, hourly("api", int64(10+i))), "k")
	}
	poll.Until(t, "it is noticed", func() bool { return slices.Equal(nodes[0].Stats().Drift, []string{"api"}) })
	newLimiter(t, nodes[0], hourly("api", 11))
	poll.Until(t, "it has ended", func() bool { return len(nodes[0].Stats().Drift) == 0 })
}
