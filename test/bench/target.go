package main

import (
	"fmt"
	"math"
)

// A target bounds one line's figure, or its ratio to another's. Lines go by label, or by
// family for the best of that family.
type target struct {
	figure   figure
	of, over string
	relation relation
	bound    float64
}

type relation string

const (
	atLeast  relation = "at least"
	atMost   relation = "at most"
	under    relation = "under"
	roundsTo relation = "to the nearest whole, at most"
	reported relation = "" // a ratio worth showing, with no bound
)

type verdict string

const (
	met        verdict = "met"
	missed     verdict = "**missed**"
	voided     verdict = "**missed** (void runs)"
	unmeasured verdict = "not measured"
	noTarget   verdict = "no target"
)

// judge gives the value that the target is about, and how it stands.
func (g target) judge(t table) (float64, verdict) {
	ours := t.find(g.of, g.figure)
	value := ours.spread(g.figure).median
	if g.figure == overLimit {
		value = ours.spread(g.figure).greatest // once is too often
	}
	if g.over != "" {
		value /= t.find(g.over, g.figure).spread(g.figure).median
	}
	switch {
	case g.relation == reported:
		return value, noTarget
	case len(ours.voids) > 0:
		return value, voided
	case math.IsNaN(value):
		return value, unmeasured
	case g.relation == atLeast && value >= g.bound,
		g.relation == atMost && value <= g.bound,
		g.relation == roundsTo && math.Round(value) <= g.bound,
		g.relation == under && value < g.bound:
		return value, met
	}
	return value, missed
}

// cells gives what is compared, the target, the value and the verdict.
func (g target) cells(t table) []string {
	what, format := fmt.Sprintf("%s: %s", g.figure, g.of), g.figure.format
	if g.over != "" {
		other := g.over
		if l := t.find(g.over, g.figure); l.label != "" {
			other = l.label
		}
		what, format = what+" ÷ "+other, func(v float64) string { return fmt.Sprintf("%.2fx", v) }
	}
	value, verdict := g.judge(t)
	bound, measured := "", ""
	if g.relation != reported {
		bound = string(g.relation) + " " + format(g.bound)
	}
	if !math.IsNaN(value) {
		measured = format(value)
	}
	return []string{what, bound, measured, string(verdict)}
}
