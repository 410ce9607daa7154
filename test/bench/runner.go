package main

import (
	"context"
	"fmt"
	"io"
	"time"
)

type runner struct {
	options
	progress io.Writer
	began    time.Time
	profiles [][]byte
	profiled int64 // the decisions that they cover
}

// maxVoids ends a contender's part in a row, since a void run can take long.
const maxVoids = 2

// endOfShare gives the first of the rows that are left its part of the time that is left. With no
// bound on the time, it is zero.
func (r *runner) endOfShare(left []row) time.Time {
	if r.within == 0 {
		return time.Time{}
	}
	total := 0
	for _, row := range left {
		total += row.weight()
	}
	return time.Now().Add((r.within - time.Since(r.began)) * time.Duration(left[0].weight()) / time.Duration(total))
}

// runRow has the row's entries take turns, and begins no round that looks like passing end. It
// fails only if ctx ends.
func (r *runner) runRow(ctx context.Context, row row, end time.Time) (table, error) {
	t := table{row: row}
	for _, e := range row.entries {
		t.lines = append(t.lines, line{entry: e})
	}
	running := make([]*deployment, len(t.lines))
	stop := func(i int) {
		if running[i] != nil {
			running[i].stop()
			running[i] = nil
		}
	}
	defer func() {
		for i := range running {
			stop(i)
		}
	}()

	rounds := r.rounds
	if row.freshRounds > 0 {
		rounds = min(rounds, row.freshRounds)
	}
	for round := range rounds {
		var took time.Duration // by what the next round must do again
		for turn := range t.lines {
			i := (round + turn) % len(t.lines)
			l := &t.lines[i]
			if len(l.voids) == maxVoids {
				continue
			}
			var f figures
			var err error
			began := time.Now()
			if running[i] == nil {
				running[i] = &deployment{setup: l.setup}
				running[i].Profiled = r.profile != "" && l.family() == ringfenceFamily
				if err = running[i].start(ctx); err == nil && row.freshRounds == 0 {
					err = running[i].warmUp(ctx)
					began = time.Now()
				}
			}
			if err == nil {
				f, err = row.measure(ctx, r, running[i])
			}
			if ctx.Err() != nil {
				return t, context.Cause(ctx)
			}
			if err != nil || row.freshRounds > 0 {
				stop(i)
			}
			took += time.Since(began)
			fmt.Fprintf(r.progress, "%4.0fs  %-9s %d/%d  %-40s %s\n",
				time.Since(r.began).Seconds(), row.name, round+1, rounds, l.label, l.record(f, err, row.columns[0]))
		}
		if !end.IsZero() && time.Until(end) < took {
			break
		}
	}
	return t, nil
}
