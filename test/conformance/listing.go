package conformance

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/limiter"
)

func (f *fixture) collect(keys iter.Seq2[limiter.KeyStatus, error]) (all []limiter.KeyStatus) {
	f.Helper()
	for k, err := range keys {
		f.ok(err)
		all = append(all, k)
	}
	return all
}

func keysOf(list []limiter.KeyStatus) (keys []string) {
	for _, k := range list {
		keys = append(keys, k.Key)
	}
	return keys
}

// populate charges keys all over the cluster, and enough long ones of one partition to fill
// several pages. No two have used the same.
func (s *spread) populate() map[string]int64 {
	used, name := map[string]int64{}, partition.HashName(s.name)
	for i := range 300 {
		used["\xff"+strconv.Itoa(i)] = 0
	}
	padding := strings.Repeat("k", 600)
	for i := 0; len(used) < 550; i++ {
		if key := strconv.Itoa(i) + padding; partition.Of(partition.Hash(name, key)) == 7 {
			used[key] = 0
		}
	}
	cost := int64(0)
	for key := range used {
		cost++
		used[key] = cost
		s.expect(key, cost, limiter.OK)
	}
	return used
}

func keys(f *fixture) {
	limit := limiter.FixedWindow(1000, long)
	s := f.limits(limit)
	f.quota("other", 5, limiter.Penalty{}).expect("stranger", 1, limiter.OK)
	used := s.populate()
	f.ok(s.next().Lock(f.Context(), "locked", long))
	used["locked"] = 0
	f.ok(s.expect("refunded", 1, limiter.OK).Settle(f.Context(), 0))

	all := f.collect(s.next().Keys(f.Context()))
	for _, k := range all {
		if want, ok := used[k.Key]; !ok || k.Usage[0].Used != want || k.Usage[0].Limit != limit || k.LockedByHand != (k.Key == "locked") {
			f.Fatalf("%.20q is listed twice, or wrongly: %+v", k.Key, k.Status)
		}
		delete(used, k.Key)
	}
	if len(used) > 0 {
		f.Fatalf("%d keys were not listed", len(used))
	}

	var paged []string
	for after := ""; len(paged) < len(all); after = paged[len(paged)-1] {
		before := len(paged)
		for k, err := range s.next().KeysAfter(f.Context(), after) {
			if f.ok(err); len(paged) == before+100 {
				break
			}
			paged = append(paged, k.Key)
		}
		if len(paged) == before {
			break
		}
	}
	if !slices.Equal(paged, keysOf(all)) {
		f.Fatalf("paging gave %d keys of %d, or another order", len(paged), len(all))
	}

	ended, cancel := context.WithCancel(f.Context())
	cancel()
	var errs []error
	for _, err := range s.next().Keys(ended) {
		errs = append(errs, err)
	}
	if len(errs) != 1 {
		f.Fatalf("with an ended context, Keys gave %v", errs)
	}
	f.wantErr("Keys", errs[0], context.Canceled)
}

func top(f *fixture) {
	limit := limiter.FixedWindow(1000, long)
	s := f.limits(limiter.SlidingWindow(2000, long), limit)
	used := s.populate()
	f.ok(s.next().Lock(f.Context(), "unused", long))
	var want []string
	for key := range used {
		want = append(want, key)
	}
	slices.SortFunc(want, func(a, b string) int { return cmp.Compare(used[b], used[a]) })
	for _, n := range []int{1, 10, 10_000} {
		got, err := s.next().Top(f.Context(), limit, n)
		f.ok(err)
		if !slices.Equal(keysOf(got), want[:min(n, len(want))]) || got[0].Usage[1].Used != used[want[0]] {
			f.Fatalf("the top %d are %d keys, and not the right ones", n, len(got))
		}
	}
	for n, limit := range map[int]limiter.Limit{0: limit, 10_001: limit, 1: {}} {
		_, err := s.next().Top(f.Context(), limit, n)
		f.wantErr("Top", err, limiter.ErrInvalid)
	}
}
