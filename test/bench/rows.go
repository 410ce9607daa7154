package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A row is one question, put to each of its entries.
type row struct {
	name, title string
	caption     string // in the chart; "" leaves it out
	entries     []entry
	measure     func(context.Context, *runner, *deployment) (figures, error)
	// freshRounds, if set, caps the rounds, and each run starts its contender afresh.
	freshRounds int
	// slowness is how many plain entries' time each of this row's takes. 0 counts as 1.
	slowness int
	columns  []figure
	targets  []target
}

type entry struct {
	label string
	setup
}

const (
	manyCallers = 256
	manyKeys    = 100_000
	// noAllocations leaves room for the few that the runtime makes during any run.
	noAllocations = 0.001

	// Names for targets to use.
	ours, oursLocal           = string(ringfenceNode), string(ringfenceLocal)
	bestRedis, bestGubernator = string(redisFamily), string(gubernatorFamily)
)

// mainRows are those that run when none is named.
func mainRows() []row {
	return []row{
		clusterRow(), processesRow(), delayRow(), loneRow(), localRow(), memoryRow(), onceRow(), idsRow(), tenantsRow(),
		stateDirRow(), durableRow(), durableDiskRow(), togetherRow(), lagRow(), envoyRow(), httpRow(),
		listingRow(), startRow("start", 1), importRow("import", 1),
	}
}

func allRows() []row {
	return append(mainRows(),
		startRow("start10m", 10), importRow("import10m", 10), zipfRow(), forwardedRow(), hotRow(), hotLimitRow(), lockedRow(),
		scaleRow(), idleRow(), restartRow(), closeRow(), crowdRow(), pageRow())
}

// weight is the row's part in the time of a whole run.
func (r row) weight() int { return len(r.entries) * max(r.slowness, 1) }

// busyCluster is the setup that the others vary.
func busyCluster() setup {
	return setup{Contender: ringfenceNode, Members: 3, Quota: ampleQuota, Keys: manyKeys, Callers: manyCallers}
}

func entries(s setup, of ...contender) (list []entry) {
	for _, s.Contender = range of {
		list = append(list, entry{string(s.Contender), s})
	}
	return list
}

func localRow() row {
	s := setup{Members: 1, Quota: ampleQuota, Keys: manyKeys, Callers: 64}
	return row{
		name: "local", title: "One process, 100,000 keys, 64 callers",
		entries: entries(s, ringfenceLocal, sethvargoStore),
		measure: measureSpeed, columns: []figure{throughput, cost, allocations},
		targets: []target{
			{throughput, oursLocal, string(sethvargoFamily), atLeast, 2}, {allocations, oursLocal, "", atMost, noAllocations},
		},
	}
}

// loadRow puts every contender that has a network under load.
func loadRow(name, title, caption string, s setup) row {
	s.Timed = true
	return row{
		name: name, title: title, caption: caption,
		entries: entries(s, ringfenceNode, redisRueidisDelayed, gubernatorBatched),
		measure: measureSpeed, columns: []figure{throughput, p50, p99, allocations},
		targets: []target{
			{throughput, ours, bestRedis, atLeast, 1.5}, {p99, ours, bestRedis, atMost, 1}, {throughput, ours, bestGubernator, reported, 0},
		},
	}
}

func clusterRow() row {
	r := loadRow("cluster", "3 members in one process, 100,000 keys, 256 callers", "Members in one process", busyCluster())
	r.entries = slices.Insert(r.entries, 2, replicatedRedis(r.entries[0].setup))
	r.targets = append(r.targets, target{throughput, ours, withReplica, reported, 0}, target{p99, ours, withReplica, reported, 0})
	return r
}

const withReplica = "Redis with a replica"

func replicatedRedis(s setup) entry {
	s.Contender, s.Replica = redisRueidisDelayed, true
	return entry{withReplica, s}
}

func lagRow() row {
	s := busyCluster()
	s.Lagged = true
	return row{
		name: "lag", title: "How far backups lag, with 3 members, 100,000 keys and 256 callers", entries: entries(s, ringfenceNode),
		measure: measureSpeed, columns: []figure{backupLag, throughput},
		targets: []target{{backupLag, ours, "", under, float64(50 * time.Millisecond)}},
	}
}

func zipfRow() row {
	s := busyCluster()
	s.Zipf = true
	r := loadRow("zipf", "3 members in one process, 100,000 Zipf keys, 256 callers", "Zipf keys, members in one process", s)
	for i := range r.targets {
		r.targets[i].relation = reported
	}
	return r
}

func processesRow() row {
	s := busyCluster()
	s.Apart = true
	return loadRow("processes", "3 members as processes, 100,000 keys, 256 callers", "A process for each member", s)
}

// loneRow also shows forwarded calls alone, since the third that stay local pull the median down.
func loneRow() row {
	const forwarded = "Ringfence, forwarded calls only"
	s := busyCluster()
	s.Callers, s.Timed = 1, true
	list := entries(s, ringfenceNode, redisRueidis, gubernatorUnbatched)
	s.Holder = otherMember
	return row{
		name: "lone", title: "3 members in one process, 100,000 keys, 1 caller",
		entries: slices.Insert(list, 1, entry{forwarded, s}),
		measure: measureSpeed, columns: []figure{p50, p99, throughput, allocations},
		targets: []target{
			{p50, ours, bestRedis, atMost, 0.56}, {p50, forwarded, bestRedis, reported, 0}, {p50, ours, bestGubernator, reported, 0},
		},
	}
}

func forwardedRow() row {
	s := busyCluster()
	s.Holder = otherMember
	return row{
		name: "forwarded", title: "Every call forwarded, 100,000 keys, 256 callers", entries: entries(s, ringfenceNode),
		measure: measureSpeed, columns: []figure{allocations, throughput},
		targets: []target{{allocations, ours, "", atMost, 2}},
	}
}

const leased = "Ringfence, Lease"

func hotEntries(quota int64, others ...contender) []entry {
	s := busyCluster()
	s.Keys, s.Quota = 1, quota
	list := entries(s, others...)
	s.Lease = true
	return slices.Insert(list, 0, entry{leased, s})
}

func hotRow() row {
	return row{
		name: "hot", title: "One hot key through 3 members, 256 callers",
		entries: hotEntries(ampleQuota, ringfenceNode, redisRueidisDelayed),
		measure: measureSpeed, columns: []figure{throughput, allocations},
		targets: []target{{throughput, leased, bestRedis, atLeast, 20}, {throughput, leased, ours, reported, 0}},
	}
}

func hotLimitRow() row {
	return row{
		name: "hotlimit", title: "One hot key through 3 members, until its quota of 100,000 runs out",
		entries: hotEntries(100_000, redisRueidisDelayed),
		measure: measureExhaustion, freshRounds: 3, columns: []figure{overLimit, underLimit},
		targets: []target{{overLimit, leased, "", atMost, 0}},
	}
}

func lockedRow() row {
	const here, elsewhere = "A key held here", "A locked key held elsewhere"
	free := busyCluster()
	free.Keys, free.Callers, free.Holder = 1, 1, sameMember
	locked := free
	locked.Holder, locked.Locked = otherMember, true
	return row{
		name: "locked", title: "A locked key, 1 caller", entries: []entry{{elsewhere, locked}, {here, free}},
		measure: measureSpeed, columns: []figure{cost, allocations},
		targets: []target{{cost, elsewhere, here, atMost, 2}},
	}
}

func memoryRow() row {
	return row{
		name: "memory", title: "Memory for 100,000 keys of 18 bytes, with one limit",
		entries: append(entries(busyCluster(), ringfenceNode, redisRueidisDelayed, gubernatorBatched), replicatedRedis(busyCluster())),
		measure: measureMemory, freshRounds: 1, columns: []figure{bytesPerCopy, bytesPerKey, bytesPerBusyKey},
		targets: []target{
			{bytesPerKey, ours, "", atMost, 188},
			{bytesPerKey, ours, withReplica, reported, 0}, {bytesPerKey, ours, bestGubernator, reported, 0},
		},
	}
}

func scaleRow() row {
	r := row{
		name: "scale", title: "1,000,000 keys against 100,000: Local with 1 caller, 3 members with 256",
		measure: measureSpeed, columns: []figure{cost, wholeMemory, bytesPerCopy},
	}
	local := setup{Contender: ringfenceLocal, Members: 1, Quota: ampleQuota, Keys: manyKeys, Callers: 1}
	for _, e := range []entry{{"Local", local}, {"3 members", busyCluster()}} {
		small, large := entry{e.label + ", 100,000 keys", e.setup}, entry{e.label + ", 1,000,000 keys", e.setup}
		large.Keys *= 10
		r.entries = append(r.entries, small, large)
		r.targets = append(r.targets,
			target{cost, large.label, small.label, atMost, 2}, target{wholeMemory, large.label, small.label, atMost, 10})
	}
	return r
}

func idleRow() row {
	r := row{
		name: "idle", title: "Idle members as processes, holding 10,000 keys",
		measure: measureIdle, freshRounds: 1, columns: []figure{idleBusiest, idleMedian},
	}
	s := busyCluster()
	s.Apart, s.Keys = true, 10_000
	for _, s.Members = range []int{3, 30} {
		label := fmt.Sprintf("%d members", s.Members)
		r.entries = append(r.entries, entry{label, s})
		r.targets = append(r.targets, target{idleBusiest, label, "", under, 0.01})
	}
	return r
}

func restartRow() row {
	s := setup{Members: 3, Quota: 10, Keys: 1000, Callers: 16}
	return row{
		name: "restart", title: "10 an hour on 1,000 keys, through a rolling restart of 3 members",
		entries: entries(s, ringfenceNode, gubernatorUnbatched),
		measure: measureRestart, freshRounds: 2, columns: []figure{overLimit, underLimit, failedCalls},
		targets: []target{{overLimit, ours, "", atMost, 0}},
	}
}

func namesOf(rows []row) (names []string) {
	for _, r := range rows {
		names = append(names, r.name)
	}
	return names
}

// selectRows gives the rows named in a list, which may also say "main" or "all".
func selectRows(list string, oursOnly bool) ([]row, error) {
	var names []string
	for name := range strings.FieldsSeq(strings.ReplaceAll(strings.ToLower(list), ",", " ")) {
		switch name {
		case "main":
			names = append(names, namesOf(mainRows())...)
		case "all":
			names = append(names, namesOf(allRows())...)
		default:
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("-only names no row")
	}
	for _, name := range names {
		if !slices.Contains(namesOf(allRows()), name) {
			return nil, fmt.Errorf("no row is named %q; there are %s", name, strings.Join(namesOf(allRows()), ", "))
		}
	}
	rows := slices.DeleteFunc(allRows(), func(r row) bool { return !slices.Contains(names, r.name) })
	for i, r := range rows {
		rows[i].entries = slices.DeleteFunc(r.entries, func(e entry) bool { return oursOnly && e.family() != ringfenceFamily })
	}
	return rows, nil
}
