// Package figures describes a node's metrics once, for every exporter. No label holds a key.
package figures

import (
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// The one histogram, which is Stats.ForwardLatency in seconds.
const (
	LatencyName = "forward_duration_seconds"
	LatencyHelp = "Time taken by decisions that had to find their primary."
)

// A Figure is a counter or a gauge that is read from Stats.
type Figure struct {
	Name, Help       string // Name has no prefix, and no suffix for its kind or unit
	Counter, Seconds bool
	Labels           []string
	Read             func(*node.Stats, Emit)
}

// Emit takes one series of a Figure, with a value for each of its Labels.
type Emit func(value float64, labels ...string)

type stats = *node.Stats

// All lists the figures. The decisions of the policies that known names start at 0.
func All(known func() []string) []Figure {
	return []Figure{
		{
			Name: "decisions", Help: "Decisions asked of this member.", Counter: true, Labels: []string{"policy", "reason"},
			Read: func(s stats, emit Emit) { readDecisions(known(), s.Decisions, emit) },
		},
		counter("forwards", "Decisions answered by another member.", func(s stats) int64 { return s.Forwards }),
		counter("remembered", "Decisions answered by a remembered denial.", func(s stats) int64 { return s.Remembered }),
		counter("leased", "Decisions answered from a lease.", func(s stats) int64 { return s.Leased }),
		counter("fallbacks", "Decisions made by a policy's fallback, because no member answered.", func(s stats) int64 { return s.Fallbacks }),

		gauge("keys", "Keys led here.", func(s stats) int { return s.Keys }),
		gauge("key_copies", "Keys kept here as a backup.", func(s stats) int { return s.Copies }),
		gauge("waiting", "Callers in the lines led here.", func(s stats) int { return s.Waiting }),
		counter("evictions", "Keys forgotten for lack of room while they still mattered.", func(s stats) int64 { return s.Evictions }),
		counter("keys_refused", "New keys refused by a store full of keys that it may not forget.", func(s stats) int64 { return s.Refused }),
		counter("log_lines_dropped", "Log lines dropped because the log's handler was too slow.", func(s stats) int64 { return s.DroppedLogs }),

		gauge("bans", "Keys that this member knows to be locked by hand.", func(s stats) int { return s.Bans }),
		counter("bans_refused", "Locks by hand past the bound, which only their key's primary and backup know.", func(s stats) int64 { return s.BansRefused }),
		{
			Name: "override_scale", Help: "The scale of each override that is in force.", Labels: []string{"policy", "mode"},
			Read: func(s stats, emit Emit) {
				for policy, o := range s.Overrides {
					emit(o.Scale, policy, o.Mode.String())
				}
			},
		},
		{
			Name: "policy_drift", Help: "1 for each policy under which this member applies other limits than the last it compared with.", Labels: []string{"policy"},
			Read: func(s stats, emit Emit) {
				for _, policy := range s.Drift {
					emit(1, policy)
				}
			},
		},

		gauge("members", "Members that answer, this one included.", func(s stats) int { return s.Members }),
		gauge("members_silent", "Members that do not answer, or went without leaving in the last 15 minutes.", func(s stats) int { return s.Silent }),

		gauge("partitions_held", "Partitions led here.", func(s stats) int { return s.Held }),
		gauge("partitions_backed_up", "Partitions kept here as a backup.", func(s stats) int { return s.BackedUp }),
		gauge("partitions_unsettled", "Partitions led here with no settled backup.", func(s stats) int { return s.Unsettled }),
		gauge("partitions_unbacked", "Partitions led here that can have no backup, as no other member is usable.", func(s stats) int { return s.Unbacked }),
		counter("partitions_lost", "Partitions started from zero because their primary went and no copy was found.", func(s stats) int64 { return s.Lost }),
		gauge("partitions_away", "Partitions led here whose state is on a directory that has not come back.", func(s stats) int { return s.Away }),
		gauge("partitions_missing", "Partitions led here that started from zero, and whose state has not come back since.", func(s stats) int { return s.LostNow }),
		timestamp("last_loss", "When the latest of the missing partitions started from zero, or 0.", func(s stats) time.Time { return s.LostAt }),
		counter("handovers", "Partitions handed off to another member.", func(s stats) int64 { return s.HandOvers }),
		counter("takeovers", "Partitions taken from a member that stopped answering.", func(s stats) int64 { return s.Takeovers }),
		counter("merges", "Partitions merged after a split.", func(s stats) int64 { return s.Merges }),

		seconds("backup_lag", "The age of the oldest change that the backup lacks.", func(s stats) time.Duration { return s.BackupLag }),
		seconds("disk_lag", "The age of the oldest change that the state directory lacks.", func(s stats) time.Duration { return s.DiskLag }),
	}
}

// readDecisions gives every reason a count, so that a policy's first denial is a rise from 0.
func readDecisions(known []string, decisions []node.DecisionCount, emit Emit) {
	type byReason [limiter.Unreachable + 1]int64
	policies := map[string]byReason{}
	for _, name := range known {
		policies[name] = byReason{}
	}
	for _, d := range decisions {
		counts := policies[d.Policy]
		counts[d.Reason] += d.Count
		policies[d.Policy] = counts
	}
	for policy, counts := range policies {
		for reason, count := range counts {
			emit(float64(count), policy, limiter.Reason(reason).String())
		}
	}
}

func counter(name, help string, read func(stats) int64) Figure {
	return Figure{Name: name, Help: help, Counter: true, Read: func(s stats, emit Emit) { emit(float64(read(s))) }}
}

func gauge(name, help string, read func(stats) int) Figure {
	return Figure{Name: name, Help: help, Read: func(s stats, emit Emit) { emit(float64(read(s))) }}
}

func seconds(name, help string, read func(stats) time.Duration) Figure {
	return Figure{Name: name, Help: help, Seconds: true, Read: func(s stats, emit Emit) { emit(read(s).Seconds()) }}
}

func timestamp(name, help string, read func(stats) time.Time) Figure {
	return Figure{Name: name + "_timestamp", Help: help, Seconds: true, Read: func(s stats, emit Emit) { emit(float64(max(read(s).Unix(), 0))) }}
}
