package node

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

// Stats is one member's figures. Those of type int64 only rise.
type Stats struct {
	// Decisions counts those asked through this member, by Allow and Wait, in order of
	// policy and reason. Past 256 policy names, further ones are counted under "".
	Decisions []DecisionCount
	// Of those: answered by another member, by a remembered denial, from a lease, and
	// by Fallback.
	Forwards, Remembered, Leased, Fallbacks int64
	// ForwardLatency times each Allow that had to find its primary. The others take
	// less time than measuring them would.
	ForwardLatency Histogram

	Keys      int   // led here
	Copies    int   // kept here for other members
	Waiting   int   // callers in the lines of keys led here
	Evictions int64 // keys and copies that still mattered, forgotten because of MaxKeys
	Refused   int64 // new keys and ids that found no room, because every other had to be kept

	Members int // that answer, this one included
	// Silent counts those that do not, and did not say that they were leaving. One that has
	// vanished is counted for 15 minutes, or until a member answers at its address.
	Silent int

	Held      int   // partitions, of the cluster's 4,096
	BackedUp  int   // partitions kept here for other members
	Unsettled int   // partitions led here whose backup does not have everything yet
	Unbacked  int   // partitions led here that can have no backup, as no other member is usable
	HandOvers int64 // partitions given to another member
	Takeovers int64 // partitions taken because their primary stopped answering
	Merges    int64 // partitions that had two primaries, and were made one here
	Lost      int64 // partitions started from zero here, because their primary went and no copy was found

	// Away counts the partitions led here whose state is on a directory that has not come back.
	Away int
	// LostNow counts those that started from zero, and whose state has not come back since.
	// LostAt is when the latest of them did.
	LostNow int
	LostAt  time.Time

	// BackupLag and DiskLag are the ages of the oldest changes that a backup, and the state
	// directory, have yet to confirm. A crash loses no change that is older than BackupLag.
	BackupLag, DiskLag time.Duration

	DroppedLogs int64 // lines that the Logger was too slow for

	// Overrides is [Node.Overrides].
	Overrides map[string]limiter.Override
	// Bans counts the keys that this member knows to be locked by hand, up to 10,000. BansRefused counts
	// the times that a further one found no room. That is known only to its key's primary and backup.
	Bans        int
	BansRefused int64
	// Drift names the policies under which this member applies other limits than the member that it last
	// compared them with, which it does every 5 s. [Report.Drift] says more.
	Drift []string
}

// DecisionCount is how often a policy gave one reason.
type DecisionCount struct {
	Policy string
	Reason limiter.Reason
	Count  int64
	DryRun bool // these were admitted, whatever the reason
}

// Histogram is a distribution of durations.
type Histogram struct {
	Count   int64
	Sum     time.Duration
	Buckets []Bucket
}

// Bucket counts every duration up to a bound, those of lower buckets included.
type Bucket struct {
	UpTo  time.Duration
	Count int64
}

// Stats reads this member's figures. It uses no network.
func (n *Node) Stats() Stats {
	keys, partitions := n.store.Stats(), n.keeper.Stats()
	st := Stats{
		Decisions:      n.counters.decisions(),
		Forwards:       n.counters.forwards.Load(),
		Remembered:     n.counters.remembered.Load(),
		Leased:         n.counters.leased.Load(),
		Fallbacks:      n.counters.fallbacks.Load(),
		ForwardLatency: n.counters.latency.read(),

		Keys: keys.Keys, Copies: keys.Copies, Waiting: keys.Waiting, Evictions: keys.Evictions, Refused: keys.Refusals,

		Held: partitions.Held, BackedUp: partitions.BackedUp, Unsettled: partitions.Unsettled, Unbacked: partitions.Unbacked,
		HandOvers: partitions.HandOvers, Takeovers: partitions.Takeovers, Merges: partitions.Merges, Lost: partitions.Lost,

		BackupLag: n.replica.BackupLag(), DroppedLogs: n.logs.dropped.Load(),
	}
	if st.Away, st.LostNow = keys.Away, keys.Lost; keys.Lost > 0 {
		st.LostAt = time.Unix(0, keys.LostAt)
	}
	st.Overrides = n.Overrides()
	st.Bans, st.BansRefused = n.table.Bans()
	if differing := n.drift.Load(); differing != nil {
		st.Drift = slices.Clone(*differing)
	}
	if n.disk != nil {
		st.DiskLag = n.disk.Lag()
	}
	for _, s := range n.keeper.Roster() {
		if !s.Suspect {
			st.Members++
		} else if isMissing(s) {
			st.Silent++
		}
	}
	return st
}
