package least_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ringfence/ringfence/internal/least"
)

func TestItAgreesWithSortingEverything(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		n, all := 1+r.IntN(10), make([]int, r.IntN(60))
		set := least.New(n, cmp.Compare[int])
		for i := range all {
			all[i] = r.IntN(40)
			set.Add(all[i])
		}
		slices.Sort(all)
		got, dropped := set.Sorted()
		if want := all[:min(n, len(all))]; !slices.Equal(got, want) || dropped != (len(all) > n) {
			t.Fatalf("seed %d: got %v and dropped %v, want %v of %d", seed, got, dropped, want, len(all))
		}
		if cutoff, ok := set.Cutoff(); ok != dropped || ok && cutoff != all[n-1] {
			t.Fatalf("seed %d: the cutoff is %d, %v", seed, cutoff, ok)
		}
	}
}
