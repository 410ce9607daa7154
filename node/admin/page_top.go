package admin

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/limiter"
)

const topRows = 10

type topQuery struct {
	Policy string `query:"policy"`
	Limit  string `query:"limit"`
	Fresh  string `query:"fresh"`
}

// topView answers GET /v1/page/top.
type topView struct {
	listing
	Keys []heavyKey `json:"keys"`
}

type heavyKey struct {
	Key  string `json:"key"`
	Used int64  `json:"used"`
}

func (h *handler) pageTop(r *http.Request, q topQuery) (topView, error) {
	p, err := h.find(q.Policy)
	if err != nil {
		return topView{}, err
	}
	limits, through := p.rankings()
	i := slices.Index(texts(limits), q.Limit)
	if i < 0 {
		return topView{}, rest.BadRequest("policy %q has no limit %.128q here", q.Policy, q.Limit)
	}
	ctx, cancel := context.WithTimeout(r.Context(), pagePatience)
	defer cancel()
	keys, listed := h.page.top.get(ctx, h, walkName{q.Policy, q.Limit}, q.Fresh != "", func(ctx context.Context) ([]heavyKey, error) {
		top, err := through[i].Top(ctx, limits[i], topRows)
		var keys []heavyKey
		for _, k := range top {
			if used := usedOf(k.Usage, limits[i]); used > 0 {
				keys = append(keys, heavyKey{shownKey(k.Key), used})
			}
		}
		return keys, err
	})
	return topView{listed, append([]heavyKey{}, keys...)}, nil
}

// rankings gives one limit of each algorithm and period, over all tiers, each with a limiter that has it.
func (p Policy) rankings() (limits []limiter.Limit, through []*limiter.Limiter) {
	add := func(from *limiter.Limiter) {
		if from == nil {
			return
		}
		for _, l := range from.Policy().Limits {
			if !slices.ContainsFunc(limits, func(other limiter.Limit) bool { return countsAs(other, l) }) {
				limits, through = append(limits, l), append(through, from)
			}
		}
	}
	add(p.Limiter)
	for _, tier := range slices.Sorted(maps.Keys(p.Tiers)) {
		add(p.Tiers[tier])
	}
	return limits, through
}

func countsAs(a, b limiter.Limit) bool {
	return a.Algorithm() == b.Algorithm() && a.Period() == b.Period() && a.Zone() == b.Zone()
}

// usedOf finds the usage that counts as l does. A key with limits of its own has another quota.
func usedOf(usage []limiter.Usage, l limiter.Limit) int64 {
	for _, u := range usage {
		if countsAs(u.Limit, l) {
			return u.Used
		}
	}
	return 0
}
