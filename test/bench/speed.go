package main

import (
	"context"
	"fmt"
	"time"
)

// warmUpTime is long enough to open connections and grow buffers.
const warmUpTime = 200 * time.Millisecond

// warmUp makes d ready for timed runs.
func (d *deployment) warmUp(ctx context.Context) error {
	if err := d.fill(ctx); err != nil {
		return err
	}
	if _, err := askAll[none](ctx, d, "Prepare", none{}); err != nil {
		return err
	}
	if _, err := d.driveChecked(ctx, Drive{Duration: warmUpTime}); err != nil {
		return fmt.Errorf("warming up: %w", err)
	}
	return nil
}

// measureSpeed makes one timed run, and checks its counts.
func measureSpeed(ctx context.Context, r *runner, d *deployment) (figures, error) {
	t, err := d.driveChecked(ctx, Drive{Duration: r.duration, Profile: d.Profiled, Listing: d.Listing})
	if err != nil {
		return nil, err
	}
	if d.Profiled {
		r.profiles, r.profiled = append(r.profiles, t.Profiles...), r.profiled+t.Calls
	}

	calls, f := float64(t.Calls), d.memoryFigures()
	f[throughput] = calls / t.Elapsed.Seconds()
	f[cost] = float64(t.Elapsed) / calls
	f[allocations] = float64(t.Allocations) / calls
	f[p50], f[p99] = t.Latency.quantile(0.5), t.Latency.quantile(0.99)
	if d.Lagged {
		f[backupLag] = t.Lag.quantile(0.99)
	}
	if t.Listing > 0 {
		f[listingTime] = float64(t.Listing)
	}
	return f, nil
}

func (d *deployment) driveChecked(ctx context.Context, run Drive) (*Tally, error) {
	t, err := d.drive(ctx, run)
	if err != nil {
		return nil, err
	}
	if err := checkAnswers(t, d.Locked); err != nil {
		return nil, err
	}
	if !d.Locked {
		d.admitted.add(t.Watched)
	}
	switch {
	case d.Holder == sameMember && t.Forwards != 0,
		d.Holder == otherMember && !d.Locked && !d.Together && t.Forwards != t.Calls:
		return nil, fmt.Errorf("keys have moved: %d of %d calls were forwarded", t.Forwards, t.Calls)
	}
	return t, d.checkUsage(ctx)
}

func (d *deployment) drive(ctx context.Context, run Drive) (*Tally, error) {
	if _, err := askAll[none](ctx, d, "Collect", none{}); err != nil {
		return nil, err
	}
	tallies, err := askAll[Tally](ctx, d, "Drive", run)
	if err != nil {
		return nil, err
	}
	total := &Tally{Watched: newLedger(d.Keys)}
	for i := range tallies {
		total.add(&tallies[i])
	}
	return total, nil
}
