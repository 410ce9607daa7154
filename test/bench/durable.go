package main

import (
	"time"

	"github.com/ringfence/ringfence/limiter"
)

func stateDirRow() row {
	const kept = "Ringfence, StateDir"
	without, with := busyCluster(), busyCluster()
	without.Timed, with.Timed, with.OnDisk = true, true, true
	return row{
		name: "statedir", title: "A default policy with state directories: 3 members, 100,000 keys, 256 callers",
		entries: []entry{{ours, without}, {kept, with}},
		measure: measureSpeed, columns: []figure{throughput, p50, p99},
		targets: []target{{throughput, kept, ours, atLeast, 0.9}, {p99, kept, ours, reported, 0}},
	}
}

func durableRow() row {
	return waitingRow("durable", "A Durable policy, and Redis with a replica", "Ringfence, Durable", false, 2)
}

func durableDiskRow() row {
	return waitingRow("synced", "A Durable policy with state directories, and Redis with a replica and appendfsync always",
		"Ringfence, Durable, StateDir", true, 1)
}

// waitingRow compares calls that are answered only when a second process has them.
func waitingRow(name, title, us string, onDisk bool, ratio float64) row {
	s := busyCluster()
	s.Timed, s.Durable, s.OnDisk = true, true, onDisk
	redis := s
	redis.Replica = true
	return row{
		name: name, title: title + ": 3 members, 100,000 keys, 256 callers",
		entries: append([]entry{{us, s}}, entries(redis, redisOneBatch, redisThreeBatches)...),
		measure: measureSpeed, columns: []figure{throughput, p50, p99},
		targets: []target{{throughput, us, bestRedis, atLeast, ratio}, {p99, us, bestRedis, reported, 0}},
	}
}

// limit is a Calendar for a Durable policy, as that of a quota that is sold would be.
func (s setup) limit() limiter.Limit {
	if s.Durable {
		return limiter.Calendar(s.Quota, limiter.Year, time.UTC)
	}
	return limiter.FixedWindow(s.Quota, period)
}

func (s setup) redisSettings() []string {
	if s.OnDisk {
		return []string{"--appendonly", "yes", "--appendfsync", "always"}
	}
	return nil
}
