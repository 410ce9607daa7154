package line

import (
	"math"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

func drain(l *Line[string]) (order string) {
	for p := l.Next(); p != nil; p = l.Next() {
		order += p.Value
		l.Serve(p)
	}
	return order
}

func join(l *Line[string], class string, weight int, cost int64, n int) {
	for range n {
		l.Join(class, class, weight, cost, nil)
	}
}

func TestTwoHighThenOneLow(t *testing.T) {
	var l Line[string]
	join(&l, "L", 1, 1, 5)
	join(&l, "H", 2, 1, 6)
	if got := drain(&l); got != "HHLHHLHHLLL" {
		t.Error(got)
	}
}

func TestSharesAreOfCost(t *testing.T) {
	var l Line[string]
	join(&l, "s", 1, 1, 6)
	join(&l, "B", 1, 3, 2)
	if got := drain(&l); got != "sssBsssB" {
		t.Error(got)
	}
}

func TestIdleClassSavesNothingUp(t *testing.T) {
	var l Line[string]
	join(&l, "H", 2, 1, 104)
	for range 100 {
		l.Serve(l.Next())
	}
	join(&l, "L", 1, 1, 3)
	if got := drain(&l); got != "HHLHHLL" {
		t.Error(got)
	}
}

func TestHugeCostsDoNotOverflow(t *testing.T) {
	var l Line[string]
	join(&l, "B", 1, math.MaxInt64, 3)
	join(&l, "s", 1, 1, 1)
	if _, cost := l.Cost(); cost < math.MaxInt64/2 {
		t.Errorf("Cost() = %d", cost)
	}
	if got := drain(&l); got != "sBBB" {
		t.Error(got)
	}
}

// While two classes both wait, their service by weight differs by no more than one
// request of each: so neither starves.
func TestFairness(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		weights := rapid.SliceOfN(rapid.IntRange(1, 1000), 2, 5).Draw(t, "weights")
		dearest := rapid.Int64Range(1, 50).Draw(t, "dearest")
		var l Line[int]
		refill := func(class int) {
			l.Join(class, strconv.Itoa(class), weights[class], rapid.Int64Range(1, dearest).Draw(t, "cost"), nil)
		}
		for class := range weights {
			refill(class)
		}
		served := make([]float64, len(weights))
		for range 200 {
			p := l.Next()
			refill(p.Value)
			l.Serve(p)
			served[p.Value] += float64(p.cost) / float64(weights[p.Value])
			for class, got := range served {
				if behind := slices.Max(served) - got; behind > float64(dearest)/float64(weights[class])+1e-6 {
					t.Fatalf("class %d is %v behind: %v", class, behind, served)
				}
			}
		}
	})
}

func TestAgainstSlices(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l Line[string]
		model := map[string][]*Place[string]{}
		class := rapid.SampledFrom([]string{"a", "b", "c"})
		t.Repeat(map[string]func(*rapid.T){
			"join": func(t *rapid.T) {
				name := class.Draw(t, "class")
				model[name] = append(model[name], l.Join(name, name, rapid.IntRange(1, 3).Draw(t, "weight"), rapid.Int64Range(1, 9).Draw(t, "cost"), nil))
			},
			"leave": func(t *rapid.T) {
				name := class.Draw(t, "class")
				if len(model[name]) > 0 {
					i := rapid.IntRange(0, len(model[name])-1).Draw(t, "place")
					if p := model[name][i]; !l.Leave(p) || l.Leave(p) {
						t.Fatal("Leave must succeed exactly once")
					}
					model[name] = slices.Delete(model[name], i, i+1)
				}
			},
			"serve": func(t *rapid.T) {
				if p := l.Next(); p != nil {
					if p != model[p.Value][0] {
						t.Fatal("served out of its class's order")
					}
					l.Serve(p)
					model[p.Value] = model[p.Value][1:]
				}
			},
			"": func(t *rapid.T) {
				total := 0
				for name, places := range model {
					var want int64
					for _, p := range places {
						want += p.cost
					}
					if n, cost := l.Lane(name, nil); n != len(places) || cost != want {
						t.Fatalf("class %s has %d costing %d, want %d costing %d", name, n, cost, len(places), want)
					}
					total += len(places)
				}
				if l.Len() != total || (l.Next() == nil) != (total == 0) {
					t.Fatalf("Len() = %d, want %d", l.Len(), total)
				}
			},
		})
	})
}

func TestRanksOrderTheTenantsOfAClass(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l Line[int]
		ranks, model := make([]Rank, 5), make([][]*Place[int], 5)
		tenant := rapid.IntRange(0, len(ranks)-1)
		first := func(most int64) (best *Place[int]) {
			key := func(p *Place[int]) []float64 {
				return []float64{ranks[p.Value].Held * float64(l.Order), ranks[p.Value].Served, float64(p.number)}
			}
			for _, lane := range model {
				if len(lane) > 0 && lane[0].cost <= most && (best == nil || slices.Compare(key(lane[0]), key(best)) < 0) {
					best = lane[0]
				}
			}
			return best
		}
		t.Repeat(map[string]func(*rapid.T){
			"join": func(t *rapid.T) {
				i := tenant.Draw(t, "tenant")
				model[i] = append(model[i], l.Join(i, "", 1, rapid.Int64Range(1, 9).Draw(t, "cost"), &ranks[i]))
			},
			"leave": func(t *rapid.T) {
				if i := tenant.Draw(t, "tenant"); len(model[i]) > 0 {
					j := rapid.IntRange(0, len(model[i])-1).Draw(t, "place")
					l.Leave(model[i][j])
					model[i] = slices.Delete(model[i], j, j+1)
				}
			},
			"change": func(t *rapid.T) {
				i := tenant.Draw(t, "tenant")
				ranks[i] = Rank{float64(rapid.IntRange(0, 3).Draw(t, "served")), float64(rapid.IntRange(0, 3).Draw(t, "held"))}
				l.Reorder(&ranks[i])
			},
			"order": func(*rapid.T) { l.Order = ByHeld - l.Order },
			"": func(t *rapid.T) {
				if next := l.Next(); next != first(9) || next != nil && l.Overtaker(next, 4) != first(4) {
					t.Fatal("the next, or the first small one, is not that of the tenant with least")
				}
			},
		})
	})
}
