package main

import (
	"context"
	"errors"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

// replicaTimeout is how long Redis's WAIT may take.
const replicaTimeout = 5 * time.Second

func stateDirRow() row {
	const kept = "Ringfence, StateDir"
	without, with := busyCluster(), busyCluster()
	without.Timed, with.Timed, with.OnDisk = true, true, true
	return row{
		name: "statedir", title: "A default policy with state directories: 3 members, 100,000 keys, 256 callers",
		entries: []entry{{ours, without}, {kept, with}},
		measure: measureSpeed, columns: []figure{throughput, p50, p99},
		targets: []target{{throughput, kept, ours, atLeast, 0.85}, {p99, kept, ours, reported, 0}},
	}
}

func durableRow() row {
	return waitingRow("durable", "A Durable policy", "Ringfence, Durable", "Redis with a replica, WAIT 1", false, 2)
}

func durableDiskRow() row {
	return waitingRow("synced", "A Durable policy with state directories", "Ringfence, Durable, StateDir",
		"Redis with a replica, WAIT 1, appendfsync always", true, 1)
}

// waitingRow compares calls that are answered only when a second process has them.
func waitingRow(name, title, us, them string, onDisk bool, ratio float64) row {
	s := busyCluster()
	s.Timed, s.Durable, s.OnDisk = true, true, onDisk
	return row{
		name: name, title: title + ": 3 members, 100,000 keys, 256 callers",
		entries: []entry{{us, s}, {them, replicatedRedis(s).setup}},
		measure: measureSpeed, columns: []figure{throughput, p50, p99},
		targets: []target{{throughput, us, them, atLeast, ratio}, {p99, us, them, reported, 0}},
	}
}

// limit is a Calendar for a Durable policy, since that is what keeps a ledger.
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

// allowAndWait sends the script and WAIT together. WAIT holds up its connection, so rueidis
// gives each caller one of its own.
func (r *rueidisMember) allowAndWait(ctx context.Context, key string) (bool, error) {
	answers := r.client.DoMulti(ctx,
		r.client.B().Evalsha().Sha1(r.sha).Numkeys(1).Key(key).Arg(r.expires).Build(),
		r.client.B().Wait().Numreplicas(1).Timeout(replicaTimeout.Milliseconds()).Build())
	used, err1 := answers[0].AsInt64()
	replicas, err2 := answers[1].AsInt64()
	err := errors.Join(err1, err2)
	if err == nil && replicas < 1 {
		err = errors.New("the replica did not confirm a charge")
	}
	return err == nil && used <= r.quota, err
}
