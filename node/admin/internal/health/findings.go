package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/ring"
)

// Level is how much a finding matters.
type Level string

// The levels. A cluster with nothing but notes is healthy.
const (
	Fault   Level = "fault"
	Warning Level = "warning"
	Note    Level = "note"
)

// Finding is one thing that an operator should know.
type Finding struct {
	Level  Level  `json:"level" doc:"One of fault, warning and note. A cluster with nothing but notes is healthy."`
	Title  string `json:"title"`
	Detail string `json:"detail"`
	AtMS   int64  `json:"at_ms,omitempty" doc:"When state was lost, in milliseconds since 1970."`
	Away   bool   `json:"away,omitempty" doc:"It is about state that is away, which an operator can stop waiting for."`
}

// The lags past which a member has a finding. The alert rules use the same.
const (
	maxBackupLag = time.Second
	maxDiskLag   = 5 * time.Second
)

// Findings lists what is wrong with the cluster, and any others, the gravest first.
func (p Picture) Findings(others ...Finding) []Finding {
	all := slices.Concat(p.absences(), p.losses(), p.away(), p.splits(), p.backups(), p.lags(), p.drift(), p.tallies(), others)
	rank := func(f Finding) int { return slices.Index([]Level{Fault, Warning, Note}, f.Level) }
	slices.SortStableFunc(all, func(a, b Finding) int { return rank(a) - rank(b) })
	return all
}

func finding(level Level, title, format string, args ...any) []Finding {
	return []Finding{{Level: level, Title: title, Detail: fmt.Sprintf(format, args...)}}
}

func (p Picture) missing() []string {
	return p.addresses(func(m Member) bool { return m.State == Missing })
}

func (p Picture) absences() []Finding {
	missing := p.missing()
	if len(missing) == 0 {
		return nil
	}
	return finding(Fault, fmt.Sprintf("%d of %d members missing", len(missing), len(p.Members)),
		"No answer from %s. A missing member has died, or is cut off and may be admitting a quota of its own. "+
			"It is listed for 15 minutes, or until a member answers at its address.", some(missing))
}

// losses goes by what the members say of now, so that every page shows the same, whenever it was opened.
func (p Picture) losses() []Finding {
	lost := p.sum(func(s *node.Stats) int64 { return int64(s.LostNow) })
	if lost == 0 {
		if ever := p.sum(func(s *node.Stats) int64 { return s.Lost }); ever > 0 {
			return finding(Note, counted(ever, "partition")+" lost since the members started", "Their counts and locks started from zero for a time.")
		}
		return nil
	}
	found := finding(Fault, counted(lost, "partition")+" lost",
		"No copy was found, so their counts and locks started from zero. They are merged if a member or a state directory that has them comes back.")
	for _, m := range p.Members {
		if m.Stats != nil && m.Stats.LostNow > 0 {
			found[0].AtMS = max(found[0].AtMS, m.Stats.LostAt.UnixMilli())
		}
	}
	return found
}

func (p Picture) away() []Finding {
	away := p.sum(func(s *node.Stats) int64 { return int64(s.Away) })
	if away == 0 {
		return nil
	}
	found := finding(Fault, counted(away, "partition")+" away",
		"Some of their state may be in a directory that has not come back, so their keys follow each policy’s fallback. "+
			"Start the member that has it. After 5 minutes they count as lost.")
	found[0].Away = true
	return found
}

// splits finds the members that answer this one, but not some other.
func (p Picture) splits() []Finding {
	answering := map[string]bool{}
	for _, m := range p.Members {
		answering[m.Name] = m.State != Missing
	}
	var broken []string
	for _, m := range p.Members {
		for _, absent := range m.Misses {
			if answering[absent.Member.Name] {
				broken = append(broken, m.Addr+" does not hear "+absent.Member.Addr)
			}
		}
	}
	if len(broken) == 0 {
		return nil
	}
	return finding(Fault, "Members are split", "%s, though each answers here. Check the network between them.", some(broken))
}

func (p Picture) backups() (found []Finding) {
	unbacked := p.sum(func(s *node.Stats) int64 { return int64(s.Unbacked) })
	unsettled := p.sum(func(s *node.Stats) int64 { return int64(max(s.Unsettled, s.Unbacked)) })
	// A member that has taken partitions over was not meant to be alone, even once the dead are forgotten.
	bereft := p.sum(func(s *node.Stats) int64 { return s.Takeovers + s.Lost }) > 0
	switch {
	case unbacked > 0 && len(p.Members) == 1 && !bereft:
		return finding(Note, "This member is alone", "No other member backs up its counts.")
	case unbacked > 0 && len(p.Members)-len(p.missing()) == 1:
		found = finding(Fault, counted(unbacked, "partition")+" with no backup", "No member is left to back them up. Start one.")
	case unsettled > 0 && len(p.Members) > 1:
		found = finding(Warning, counted(unsettled, "partition")+" not yet backed up",
			"Their backups are being filled, as after any change of members. A crash now could lose their counts.")
	}
	// While all answer, a partition that nobody counts is only on its way between two of them.
	if unled := ring.Partitions - p.led(); unled > 0 && len(p.missing()) > 0 {
		found = append(found, finding(Warning, counted(unled, "partition")+" with no primary that answers",
			"A backup takes each over when it is next needed, unless too few members are left.")...)
	}
	return found
}

func (p Picture) lags() (found []Finding) {
	for _, kind := range []struct {
		title, outcome string
		lag            func(*node.Stats) time.Duration
		most           time.Duration
	}{
		{"Backups lag", "A crash would lose that much.", backupLag, maxBackupLag},
		{"Disks lag", "The disk is slow, full or failing.", diskLag, maxDiskLag},
	} {
		if slow := p.addresses(func(m Member) bool { return m.Stats != nil && kind.lag(m.Stats) > kind.most }); len(slow) > 0 {
			found = append(found, finding(Warning, kind.title, "Up to %s behind, at %s. %s",
				notation.TimeLeft(p.worst(kind.lag)), some(slow), kind.outcome)...)
		}
	}
	return found
}

// drift gives a finding for each of the first few policies whose limits differ between members.
func (p Picture) drift() (found []Finding) {
	members := map[string]map[string][]string{} // by policy, and then by its limits
	for _, m := range p.Members {
		for _, d := range m.Drift {
			if members[d.Policy] == nil {
				members[d.Policy] = map[string][]string{}
			}
			limits := strings.Join(d.Tiers, "; ")
			members[d.Policy][limits] = append(members[d.Policy][limits], m.Addr)
		}
	}
	policies := slices.Sorted(maps.Keys(members))
	for i, policy := range policies {
		if i == mostNamed {
			return append(found, finding(Warning, "Members differ on more policies", "They are %s.", some(policies[i:]))...)
		}
		detail := "A config has not reached them all, so a key’s quota depends on the member that it asks."
		for _, limits := range slices.Sorted(maps.Keys(members[policy])) {
			detail += fmt.Sprintf("\n%s at %s", limits, some(members[policy][limits]))
		}
		found = append(found, Finding{Level: Warning, Title: "Members apply different limits for " + policy, Detail: detail})
	}
	return found
}

const mostNamed = 5

// some names the first few of a list.
func some(items []string) string {
	if len(items) > mostNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:mostNamed], ", "), len(items)-mostNamed)
	}
	return strings.Join(items, ", ")
}

func counted(n int64, noun string) string {
	digits := fmt.Sprint(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	if n != 1 {
		noun += "s"
	}
	return digits + " " + noun
}
