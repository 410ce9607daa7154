package health

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func member(name string) node.Member { return node.Member{Name: name, Addr: name + ":1"} }

func up(name string, s node.Stats, misses ...string) node.Report {
	r := node.Report{Member: member(name), Stats: s}
	for _, other := range misses {
		r.Missing = append(r.Missing, node.Absence{Member: member(other), For: time.Minute})
	}
	return r
}

func failed(m node.Member, err error) node.Report { return node.Report{Member: m, Err: err} }

func titles(p Picture) (all []string) {
	for _, f := range p.Findings() {
		all = append(all, fmt.Sprint(f.Level, ": ", f.Title))
	}
	return all
}

func TestFindings(t *testing.T) {
	half, whole, silence := node.Stats{Held: 2048}, node.Stats{Held: 4096}, errors.New("no answer")
	alone := node.Stats{Held: 4096, Unsettled: 4096, Unbacked: 4096}
	for name, c := range map[string]struct {
		reports []node.Report
		want    []string
	}{
		"healthy": {[]node.Report{up("a", half), up("b", half)}, nil},
		"single":  {[]node.Report{up("a", alone)}, []string{"note: This member is alone"}},
		"the dead are forgotten, and not replaced": {[]node.Report{up("a", node.Stats{Held: 4096, Unbacked: 4096, Takeovers: 2048})},
			[]string{"fault: 4,096 partitions with no backup"}},
		"one has just died": {[]node.Report{up("a", half), failed(member("b"), silence)},
			[]string{"fault: 1 of 2 members missing", "warning: 2,048 partitions with no primary that answers"}},
		"gossip has forgotten two": {[]node.Report{up("a", node.Stats{Held: 4096, Unbacked: 4096, Lost: 1300, LostNow: 1300}, "b", "c")},
			[]string{"fault: 2 of 3 members missing", "fault: 1,300 partitions lost", "fault: 4,096 partitions with no backup"}},
		"the dead are replaced, but their state is not": {[]node.Report{up("a", half), up("b", node.Stats{Held: 2048, Lost: 9, LostNow: 7})},
			[]string{"fault: 7 partitions lost"}},
		"the state has come back": {[]node.Report{up("a", half), up("b", node.Stats{Held: 2048, Lost: 9})},
			[]string{"note: 9 partitions lost since the members started"}},
		"a directory has not come back": {[]node.Report{up("a", node.Stats{Held: 2048, Away: 5}), up("b", node.Stats{Held: 2048, Away: 6})},
			[]string{"fault: 11 partitions away"}},
		"only another remembers the dead": {[]node.Report{up("a", half), up("b", half, "c")}, []string{"fault: 1 of 3 members missing"}},
		"two cannot hear each other": {[]node.Report{up("a", half), up("b", half, "c"), up("c", node.Stats{}, "b")},
			[]string{"fault: Members are split"}},
		"one restarted":  {[]node.Report{up("a", half), up("b", half), failed(node.Member{Name: "old", Addr: "b:1"}, silence)}, nil},
		"one is leaving": {[]node.Report{up("a", whole), failed(node.Member{Name: "b", Leaving: true}, silence)}, nil},
		"catching up": {[]node.Report{up("a", half), up("b", node.Stats{Held: 2048, Unsettled: 1})},
			[]string{"warning: 1 partition not yet backed up"}},
		"lagging": {[]node.Report{up("a", node.Stats{BackupLag: 2 * time.Second}), up("b", node.Stats{DiskLag: time.Minute})},
			[]string{"warning: Backups lag", "warning: Disks lag"}},
	} {
		if diff := cmp.Diff(c.want, titles(Picture{}.Next(c.reports, time.Now()))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestALossHasTheTimeOfItsLatestPart(t *testing.T) {
	lost := func(now int, at int64) node.Stats {
		return node.Stats{Lost: 1, LostNow: now, LostAt: time.UnixMilli(at)}
	}
	p := Picture{}.Next([]node.Report{up("a", lost(1, 2000)), up("b", lost(1, 1000)), up("mended", lost(0, 3000))}, time.Now())
	if f := p.Findings()[0]; f.AtMS != 2000 {
		t.Errorf("got %+v", f)
	}
}

func TestAFloodOfOneKindOfEventHidesNoOther(t *testing.T) {
	reports := []node.Report{{Events: []node.Event{{Kind: node.EventGrant, At: time.Unix(0, 0)}}}}
	for i := range int64(600) {
		at := time.Unix(i+1, 0)
		reports = append(reports, node.Report{Events: []node.Event{{Kind: node.EventPenalty, At: at}, {Kind: node.EventLock, At: at}}})
	}
	events := Picture{}.Next(reports, time.Now()).Events
	if len(events) != maxEvents || events[0].At.Unix() != 600 || events[maxEvents-1].Kind != node.EventGrant {
		t.Errorf("got %v", events)
	}
}

func TestAnEventThatIsToldTwiceShowsOnce(t *testing.T) {
	told := func(id string, at int64) node.Report {
		return node.Report{Events: []node.Event{{ID: id, Kind: node.EventAddCredit, At: time.Unix(at, 0)}}}
	}
	events := Picture{}.Next([]node.Report{told("a", 3), told("b", 2), told("a", 1)}, time.Now()).Events
	if len(events) != 2 || events[0].ID != "b" || events[1].At.Unix() != 1 {
		t.Errorf("got %v", events)
	}
}

func TestHarmIsNewsForAWhileAndThenANote(t *testing.T) {
	var p Picture
	now := time.Now()
	for _, step := range []struct {
		after   time.Duration
		refused int64
		want    string
	}{
		{0, 5, "note: 5 new keys refused since the members started"},
		{time.Second, 6, "fault: 6 new keys refused"},
		{50 * time.Second, 6, "fault: 6 new keys refused"},
		{10 * time.Second, 6, "note: 6 new keys refused since the members started"},
		{24 * time.Hour, 9, "note: 9 new keys refused since the members started"},
	} {
		now = now.Add(step.after)
		p = p.Next([]node.Report{up("a", node.Stats{Refused: step.refused})}, now)
		if diff := cmp.Diff([]string{step.want}, titles(p)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestRatesIgnoreMembersThatComeAndGo(t *testing.T) {
	decided := func(name string, ok, locked int64) node.Report {
		return up(name, node.Stats{Decisions: []node.DecisionCount{
			{Policy: "api", Reason: limiter.OK, Count: ok}, {Policy: "api", Reason: limiter.Locked, Count: locked},
			{Policy: "api", Reason: limiter.Locked, Count: ok / 10, DryRun: true},
		}})
	}
	now := time.Now()
	first := Picture{}.Next([]node.Report{decided("a", 100, 0), decided("b", 100, 10), decided("gone", 9000, 9000)}, now)
	reports := []node.Report{decided("a", 120, 0), decided("b", 140, 16), decided("new", 5000, 0)}
	second := first.Next(reports, now.Add(2*time.Second))
	if got := second.Rates["api"]; got != (Traffic{33, 3, 3}) || second.Members[1].Rate != 25 {
		t.Errorf("the rates are %v, and b's is %v", got, second.Members[1].Rate)
	}
	if got := second.Totals["api"]; got != (Traffic{5786, 16, 526}) {
		t.Errorf("the totals are %v", got)
	}
	if late := first.Next(reports, now.Add(time.Hour)); first.Rates != nil || late.Rates != nil {
		t.Errorf("with no survey shortly before, the rates are %v and %v", first.Rates, late.Rates)
	}
}

func TestDifferingLimitsAreGroupedAndBounded(t *testing.T) {
	applying := func(name string, tiers ...string) node.Report {
		r := up(name, node.Stats{})
		for i := range 256 {
			r.Drift = append(r.Drift, node.PolicyLimits{Policy: fmt.Sprintf("p%03d", i), Tiers: tiers})
		}
		return r
	}
	found := Picture{}.Next([]node.Report{applying("a", "5/h"), applying("b", "5/h", "9/h"), applying("c", "5/h")}, time.Now()).Findings()
	if len(found) != 6 || !strings.HasSuffix(found[0].Detail, "\n5/h at a:1, c:1\n5/h; 9/h at b:1") || !strings.HasSuffix(found[5].Detail, "p009 and 246 more.") {
		t.Errorf("got %+v", found)
	}
}
