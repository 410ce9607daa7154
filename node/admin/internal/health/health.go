// Package health turns the members' reports into one picture of the cluster: who answers,
// how fast each policy decides, and what is wrong. It does no I/O and reads no clock.
package health

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/ring"
)

// rateSpan is the longest time between two surveys over which a rate counts as current.
const rateSpan = 10 * time.Second

// maxEvents bounds the events of a Picture.
const maxEvents = 100

// State is how a member answered a survey.
type State string

// The states.
const (
	Up      State = "up"
	Leaving State = "leaving"
	Missing State = "missing"
)

// Member is one member, whether or not it answered.
type Member struct {
	node.Member
	State      State
	MissingFor time.Duration       // 0 if that is not known
	Stats      *node.Stats         // nil if it gave none
	Misses     []node.Absence      // the members that do not answer it
	Drift      []node.PolicyLimits // its limits for the policies on which members disagree
	Rate       float64             // of its decisions, a second
}

// Traffic is a count or a rate of decisions.
type Traffic struct {
	Allowed float64 `json:"allowed"`
	Denied  float64 `json:"denied"`
	DryRun  float64 `json:"dry_run" doc:"Those of allowed that a dry run would have denied."`
}

// Picture is the cluster at one survey. It never changes once it is made.
type Picture struct {
	At      time.Time
	Members []Member           // by address
	Totals  map[string]Traffic // of every policy that a member has, since each member started
	Rates   map[string]Traffic // by policy; nil if no survey came shortly before
	Events  []node.Event       // newest first
	// DeniedAt is the last survey at which each policy's rate of denials was above zero.
	DeniedAt map[string]time.Time

	rose [tallyCount]time.Time // when each tally was last seen to rise
}

// Next makes the picture that follows p from a survey that began at now. The zero
// Picture comes before the first.
func (p Picture) Next(reports []node.Report, now time.Time) Picture {
	next := Picture{At: now, Members: membersOf(reports), Events: latestEvents(reports), rose: p.rose}
	next.Totals, next.DeniedAt = map[string]Traffic{}, map[string]time.Time{}
	for _, r := range reports {
		for _, policy := range r.Policies {
			next.Totals[policy], next.DeniedAt[policy] = Traffic{}, p.DeniedAt[policy]
		}
	}
	span := now.Sub(p.At)
	if span > 0 && span <= rateSpan {
		next.Rates = map[string]Traffic{}
	}
	before := map[string]*node.Stats{}
	for _, m := range p.Members {
		before[m.Name] = m.Stats
	}
	for i := range next.Members {
		m := &next.Members[i]
		if m.Stats == nil {
			continue
		}
		add(next.Totals, m.Stats, 1)
		old := before[m.Name]
		if old == nil {
			continue
		}
		next.noteRises(old, m.Stats, p.At)
		if next.Rates != nil {
			m.Rate = (add(next.Rates, m.Stats, 1) + add(next.Rates, old, -1)) / span.Seconds()
		}
	}
	for policy, t := range next.Rates {
		next.Rates[policy] = Traffic{t.Allowed / span.Seconds(), t.Denied / span.Seconds(), t.DryRun / span.Seconds()}
		if t.Denied > 0 {
			next.DeniedAt[policy] = now
		}
	}
	return next
}

// latestEvents gives every kind an equal claim to the room, so that a flood of one hides no other.
func latestEvents(reports []node.Report) (latest []node.Event) {
	newestFirst := func(a, b node.Event) int { return b.At.Compare(a.At) }
	var all []node.Event
	for _, r := range reports {
		all = append(all, r.Events...)
	}
	slices.SortStableFunc(all, newestFirst)
	// A payment that was delivered twice is one credit, so only the first event of an ID stands.
	first := map[string]int{}
	for i, e := range all {
		first[e.ID] = i
	}
	var rounds [maxEvents][]node.Event // the newest of each kind, then the second newest, and so on
	seen := map[node.EventKind]int{}
	for i, e := range all {
		if n := seen[e.Kind]; n < maxEvents && (e.ID == "" || first[e.ID] == i) {
			rounds[n], seen[e.Kind] = append(rounds[n], e), n+1
		}
	}
	latest = slices.Concat(rounds[:]...)
	latest = latest[:min(len(latest), maxEvents)]
	slices.SortStableFunc(latest, newestFirst)
	return latest
}

// add adds a member's decisions, times sign, and gives their sum.
func add(to map[string]Traffic, s *node.Stats, sign float64) (sum float64) {
	for _, d := range s.Decisions {
		t, n := to[d.Policy], sign*float64(d.Count)
		switch {
		case d.Reason == limiter.OK:
			t.Allowed += n
		case d.DryRun:
			t.Allowed, t.DryRun = t.Allowed+n, t.DryRun+n
		default:
			t.Denied += n
		}
		to[d.Policy], sum = t, sum+n
	}
	return sum
}

// membersOf lists those that were asked, and those that any of them misses.
func membersOf(reports []node.Report) []Member {
	byName, answering := map[string]Member{}, map[string]bool{}
	for _, r := range reports {
		m := Member{Member: r.Member, State: Missing}
		switch {
		case r.Member.Leaving:
			m.State = Leaving
		case r.Err == nil:
			m.State = Up
		}
		if r.Err == nil {
			m.Stats, m.Misses, m.Drift = &r.Stats, r.Missing, r.Drift
		}
		byName[m.Name] = m
		answering[m.Addr] = answering[m.Addr] || m.State != Missing
	}
	for _, r := range reports {
		for _, absent := range r.Missing {
			m, asked := byName[absent.Member.Name]
			if !asked {
				m = Member{Member: absent.Member, State: Missing}
				m.Self, m.Share = false, 0
			}
			if m.State == Missing {
				m.MissingFor = max(m.MissingFor, absent.For)
				byName[m.Name] = m
			}
		}
	}
	// A member that restarts takes a new name, and its old one is not missed.
	maps.DeleteFunc(byName, func(_ string, m Member) bool { return m.State == Missing && answering[m.Addr] })
	return slices.SortedFunc(maps.Values(byName), func(a, b Member) int {
		return cmp.Or(cmp.Compare(a.Addr, b.Addr), cmp.Compare(a.Name, b.Name))
	})
}

// sum adds up one figure of the members that gave theirs.
func (p Picture) sum(read func(*node.Stats) int64) (total int64) {
	for _, m := range p.Members {
		if m.Stats != nil {
			total += read(m.Stats)
		}
	}
	return total
}

// Keys counts the keys of the members that gave their figures.
func (p Picture) Keys() int64 { return p.sum(func(s *node.Stats) int64 { return int64(s.Keys) }) }

// BackedUp is the fraction of the partitions that are known to have a primary, and a filled backup.
func (p Picture) BackedUp() float64 {
	safe := p.sum(func(s *node.Stats) int64 { return int64(s.Held - max(s.Unsettled, s.Unbacked)) })
	return min(float64(safe)/ring.Partitions, 1)
}

func (p Picture) led() int64 { return p.sum(func(s *node.Stats) int64 { return int64(s.Held) }) }

// BackupLag is the greatest of any member.
func (p Picture) BackupLag() time.Duration { return p.worst(backupLag) }

func backupLag(s *node.Stats) time.Duration { return s.BackupLag }
func diskLag(s *node.Stats) time.Duration   { return s.DiskLag }

func (p Picture) worst(lag func(*node.Stats) time.Duration) (worst time.Duration) {
	for _, m := range p.Members {
		if m.Stats != nil {
			worst = max(worst, lag(m.Stats))
		}
	}
	return worst
}

func (p Picture) addresses(of func(Member) bool) (addrs []string) {
	for _, m := range p.Members {
		if of(m) {
			addrs = append(addrs, m.Addr)
		}
	}
	return addrs
}
