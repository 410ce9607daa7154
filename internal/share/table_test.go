package share

import (
	"fmt"
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

func meters(t rapid.TB, limits ...spec.Limit) []*spec.Meter {
	p, err := spec.NewPlan(limits)
	if err != nil {
		t.Fatal(err)
	}
	return p.Meters
}

func admit(table *Table, ms []*spec.Meter, name string, weight int, cost int64, now time.Duration) *Tenant {
	n := table.Find(name, weight, now)
	table.Ask(n, cost)
	table.Wait(n, cost, &state.State{}, ms, state.Now{Mono: now})
	table.Admit(n, cost)
	return n
}

func TestAHeavyTenantIsRememberedAmongAnyNumberOfLightOnes(t *testing.T) {
	var table Table
	ms := meters(t, spec.Limit{Kind: spec.Fixed, N: 1 << 40, Per: time.Minute})
	waiting := table.Find("waiting", 1, 0)
	table.Join(waiting, math.Inf(1))
	for i := range 100_000 {
		if admit(&table, ms, fmt.Sprint(i), 1, 1, 0); i%100 == 0 {
			admit(&table, ms, "heavy", 1, 1, 0)
		}
	}
	if table.Len() > MaxTenants+1 || len(table.byName) != table.Len() {
		t.Errorf("%d tenants are kept, under %d names; want at most %d", table.Len(), len(table.byName), MaxTenants+1)
	}
	if heavy := table.Find("heavy", 0, 0); table.rank(heavy) != 1 || table.Status(0).Tenants[0].Name != "heavy" {
		t.Errorf("the heavy tenant has rank %v, want 1", table.rank(heavy))
	}
	if table.Find("waiting", 0, 0) != waiting || table.Idle(time.Hour) {
		t.Error("a tenant that waits was forgotten")
	}
	if table.Leave(waiting); !table.Idle(time.Hour) {
		t.Error("a table that nobody uses is kept")
	}
}

func TestTheSumsAgreeWithTheTenants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table Table
		var now time.Duration
		ms := meters(t, spec.Limit{Kind: spec.Token, N: 100, Burst: 100, Per: time.Second})
		name := rapid.SampledFrom([]string{"a", "b", "c", "d", "e"})
		t.Repeat(map[string]func(*rapid.T){
			"admit": func(t *rapid.T) {
				admit(&table, ms, name.Draw(t, "name"), rapid.IntRange(1, 9).Draw(t, "weight"), rapid.Int64Range(1, 100).Draw(t, "cost"), now)
			},
			"settle": func(t *rapid.T) {
				table.Settle(table.Find(name.Draw(t, "name"), 0, now), rapid.Int64Range(-200, 1000).Draw(t, "units"))
			},
			"pass time": func(t *rapid.T) { now += time.Duration(rapid.IntRange(0, 30).Draw(t, "seconds")) * time.Second },
			"": func(t *rapid.T) {
				var leads, weights, shares float64
				for _, n := range table.all {
					if leads += table.lead(n); n.at >= 0 {
						weights += n.weight
					}
				}
				for _, n := range table.Status(now).Tenants {
					shares += n.Share
				}
				if math.Abs(leads-table.leads) > 1e-6 || weights != table.weights || shares > 1+1e-6 {
					t.Fatalf("leads of %v and weights of %v are kept as %v and %v, with shares of %v", leads, weights, table.leads, table.weights, shares)
				}
			},
		})
	})
}

func TestAVastCostLeavesTheOthersTheirOrder(t *testing.T) {
	var table Table
	ms := meters(t, spec.Limit{Kind: spec.Fixed, N: 100, Per: time.Minute})
	table.Settle(admit(&table, ms, "vast", 1, 1, 0), math.MaxInt64)
	var a, b *Tenant
	for i := range 100 {
		now := time.Duration(i) * time.Second
		a, b = admit(&table, ms, "a", 1000, 2, now), admit(&table, ms, "b", 1000, 1, now)
	}
	if a.Served <= b.Served {
		t.Errorf("a has had twice as much as b, but their counters are %v and %v", a.Served, b.Served)
	}
}
