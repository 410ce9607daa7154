package main

import (
	"context"
	"time"
)

const (
	crowdSize = 100
	// The crowd is watched for crowdSpans spans, each so many times -duration: 5 minutes by default.
	crowdSpans, crowdSpanDurations = 10, 30
)

func crowdRow() row {
	s := setup{Contender: ringfenceNode, Members: 1, Quota: ampleQuota, Keys: 10_000}
	return row{
		name: "crowd", title: "100 members that start at once in one process, and then lie idle", entries: entries(s, ringfenceNode),
		measure: measureCrowd, freshRounds: 1, columns: []figure{settleTime, takeovers, idleMean},
		targets: []target{
			{settleTime, ours, "", atMost, float64(30 * time.Second)}, {takeovers, ours, "", atMost, 0}, {idleMean, ours, "", under, 0.005},
		},
	}
}

func measureCrowd(ctx context.Context, r *runner, d *deployment) (figures, error) {
	h := d.hosts[0]
	took, err := ask[time.Duration](ctx, h, "Grow", crowdSize)
	if err != nil {
		return nil, err
	}
	before, err := askSum(ctx, d, "Takeovers")
	if err != nil {
		return nil, err
	}
	if err := d.fill(ctx); err != nil {
		return nil, err
	}
	f := figures{settleTime: float64(took)}
	for range crowdSpans {
		share, err := ask[float64](ctx, h, "Idle", min(crowdSpanDurations*r.duration, maxDuration))
		if err != nil {
			return nil, err
		}
		f[idleMean] += share / crowdSpans / crowdSize
	}
	after, err := askSum(ctx, d, "Takeovers")
	if f[takeovers] = float64(after - before); err != nil {
		return nil, err
	}
	return f, d.checkUsage(ctx)
}

// Grow starts members beside the first, all at once, until there are size. It gives the time
// until they have settled.
func (h *host) Grow(size int, took *time.Duration) error {
	began, seed := time.Now(), h.members[0].(clustered).addr()
	h.members = append(h.members, make([]member, size-1)...)
	addrs := append(make([]string, size-1), seed)
	err := inParallel(size-1, size-1, func(i int) (err error) {
		if h.members[i+1], err = openNode(h.ctx, h.Setup, []string{seed}); err == nil {
			addrs[i] = h.members[i+1].(clustered).addr()
		}
		return err
	})
	// The first to be looked at may have been unsettled by the last.
	for i := 0; i < 2 && err == nil; i++ {
		err = meetAll(h.ctx, h.members, addrs)
	}
	*took = time.Since(began)
	return err
}

// Takeovers sums those of the members here.
func (h *host) Takeovers(_ none, sum *int64) error {
	for _, m := range h.members {
		*sum += m.(*ringfenceMember).node.Stats().Takeovers
	}
	return nil
}
