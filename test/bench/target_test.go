package main

import (
	"errors"
	"testing"
)

func TestVerdicts(t *testing.T) {
	measured := func(c contender, runs ...figures) line {
		return line{entry: entries(setup{}, c)[0], runs: runs}
	}
	results := table{lines: []line{
		measured(ringfenceNode, figures{throughput: 300, p99: 5}, figures{throughput: 1, p99: 5, overLimit: 1}, figures{throughput: 900, p99: 5}),
		measured(redisRueidisDelayed, figures{throughput: 50, p99: 4}),
		measured(redisRueidis, figures{throughput: 100, p99: 10}),
		measured(gubernatorBatched),
		measured(ringfenceLocal, figures{cost: 1}),
	}}
	results.lines[4].voids = []error{errors.New("lost a charge")}
	for g, want := range map[target]verdict{
		{throughput, ours, bestRedis, atLeast, 3}:      met,
		{throughput, ours, bestRedis, atLeast, 3.01}:   missed,
		{p99, ours, bestRedis, atMost, 1}:              missed, // the best p99 is not the fastest client's
		{p99, ours, bestRedis, roundsTo, 1}:            met,
		{throughput, ours, bestRedis, roundsTo, 2}:     missed,
		{p99, ours, "", under, 5}:                      missed,
		{overLimit, ours, "", atMost, 0}:               missed, // in one run of three
		{throughput, ours, bestGubernator, atLeast, 6}: unmeasured,
		{cost, oursLocal, "", atMost, 2}:               voided,
	} {
		if value, got := g.judge(results); got != want {
			t.Errorf("%v: %v is %q, want %q", g, value, got, want)
		}
	}
}

func TestTargetsNameLinesOfTheirRow(t *testing.T) {
	for _, r := range allRows() {
		results := table{row: r}
		for _, e := range r.entries {
			results.lines = append(results.lines, line{entry: e, runs: []figures{{}}})
		}
		for _, g := range r.targets {
			if results.find(g.of, g.figure).label != g.of || g.over != "" && results.find(g.over, g.figure).label == "" {
				t.Errorf("%s has no line for %v", r.name, g)
			}
		}
	}
}
