package prom

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringfence/ringfence/node"
)

// A figure is one field of Stats, as a metric with no labels.
type figure struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
	read func(*node.Stats) float64
}

func figures() []figure {
	type stats = *node.Stats
	return []figure{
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

func counter(name, help string, read func(*node.Stats) int64) figure {
	return figure{describe(name+"_total", help), prometheus.CounterValue, func(s *node.Stats) float64 { return float64(read(s)) }}
}

func gauge(name, help string, read func(*node.Stats) int) figure {
	return figure{describe(name, help), prometheus.GaugeValue, func(s *node.Stats) float64 { return float64(read(s)) }}
}

func seconds(name, help string, read func(*node.Stats) time.Duration) figure {
	return figure{describe(name+"_seconds", help), prometheus.GaugeValue, func(s *node.Stats) float64 { return read(s).Seconds() }}
}

func timestamp(name, help string, read func(*node.Stats) time.Time) figure {
	return figure{describe(name+"_timestamp_seconds", help), prometheus.GaugeValue, func(s *node.Stats) float64 { return float64(max(read(s).Unix(), 0)) }}
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("ringfence_"+name, help, labels, nil)
}
