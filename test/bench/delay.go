package main

import (
	"context"

	"github.com/ringfence/ringfence/limiter"
)

const keysTogether = 4

// delayRow has Redis at both settings, since a flush delay may not pay where the link is the bound.
func delayRow() row {
	s := busyCluster()
	s.Timed, s.Delayed = true, true
	return row{
		name: "delay", title: "1 ms each way on every link: 3 members, 100,000 keys, 256 callers", caption: "1 ms each way on every link",
		entries: entries(s, ringfenceNode, redisRueidisDelayed, redisRueidis),
		measure: measureSpeed, columns: []figure{throughput, p50, p99},
		targets: []target{{throughput, ours, bestRedis, reported, 0}, {p50, ours, bestRedis, reported, 0}, {p99, ours, bestRedis, reported, 0}},
	}
}

// togetherRow counts round trips as the ratio to a call that takes one.
func togetherRow() row {
	const one, several = "Allow of 1 key", "AllowAll of 4 keys"
	single := busyCluster()
	single.Keys, single.Callers, single.Holder, single.Timed, single.Delayed = 1000, 1, otherMember, true, true
	all := single
	all.Together = true
	return row{
		name: "allowall", title: "Keys of other members, with 1 ms each way between 3 members, 1 caller",
		entries: []entry{{several, all}, {one, single}},
		measure: measureSpeed, columns: []figure{p50, p99},
		targets: []target{{p50, several, one, roundsTo, 2}},
	}
}

func (r ringfence) allowTogether(ctx context.Context, nextKey func() string) (bool, error) {
	var checks [keysTogether]limiter.Check
	for i := range checks {
		checks[i] = r.limiter.Check(nextKey(), 1)
	}
	d, err := limiter.AllowAll(ctx, checks[:]...)
	if d.Degraded {
		err = errDegraded
	}
	return d.Allowed, err
}
