package main

import (
	"context"
	"fmt"
	"time"
)

func closeRow() row {
	s := busyCluster()
	s.Keys, s.MaxKeys, s.Holder = 1_000_000, 2_000_000, sameMember
	return row{
		name: "close", title: "Close of one of 3 members, which holds 1,000,000 keys", entries: entries(s, ringfenceNode),
		measure: measureClose, freshRounds: 3, columns: []figure{closeTime},
		targets: []target{{closeTime, ours, "", under, float64(3 * time.Second)}},
	}
}

func measureClose(ctx context.Context, _ *runner, d *deployment) (figures, error) {
	if err := d.fill(ctx); err != nil {
		return nil, err
	}
	took, err := ask[time.Duration](ctx, d.hosts[0], "CloseFirst", none{})
	return figures{closeTime: float64(took)}, err
}

// CloseFirst times the Close of the first member, and then reads every key through the second.
func (h *host) CloseFirst(_ none, took *time.Duration) error {
	began := time.Now()
	if err := h.members[0].(*ringfenceMember).node.Close(); err != nil {
		return err
	}
	*took = time.Since(began)
	return inParallel(h.keys.size, manyCallers, func(i int) error {
		used, err := h.members[1].used(h.ctx, h.keys.key(i))
		if err == nil && used != 1 {
			return fmt.Errorf("%s was charged once, but its usage is %d", h.keys.key(i), used)
		}
		return err
	})
}
