package main

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A Drive asks a host for one timed run.
type Drive struct {
	Duration time.Duration
	Profile  bool
	Listing  bool
}

// A Tally is what happened in a run.
type Tally struct {
	Calls, Admitted int64
	Forwards        int64 // by Ringfence's own count
	Allocations     uint64
	Elapsed         time.Duration
	Listing         time.Duration // the mean time of one
	Latency, Lag    histogram
	Watched         ledger // calls for each
	Profiles        [][]byte
}

func (t *Tally) add(other *Tally) {
	t.Calls += other.Calls
	t.Admitted += other.Admitted
	t.Forwards += other.Forwards
	t.Allocations += other.Allocations
	t.Elapsed = max(t.Elapsed, other.Elapsed)
	t.Listing = max(t.Listing, other.Listing)
	t.Latency.add(&other.Latency)
	t.Lag.add(&other.Lag)
	t.Watched.add(other.Watched)
	t.Profiles = append(t.Profiles, other.Profiles...)
}

// Prepare draws the script, and spaces the callers evenly along it.
func (h *host) Prepare(none, *none) error {
	h.script = newScript(h.keys, h.Setup.Zipf, uint64(h.Index))
	h.places = make([]int, h.share(h.Setup.Callers))
	for i := range h.places {
		h.places[i] = i * len(h.script.numbers) / len(h.places)
	}
	return nil
}

// Drive makes one timed run. Any call that fails makes it fail.
func (h *host) Drive(d Drive, total *Tally) error {
	tallies, errs := make([]Tally, len(h.places)), make([]error, len(h.places))
	var ready, done sync.WaitGroup
	var stop atomic.Bool
	start := make(chan struct{})
	through := h.members
	if h.Setup.Holder != anyMember {
		through = through[:1]
	}
	endProfile, err := h.profileIf(d.Profile)
	if err != nil {
		return err
	}
	for i, at := range h.places {
		c := caller{through: through, turn: i % len(through), script: &h.script, at: at, timed: h.Setup.Timed, together: h.Setup.Together}
		ready.Add(1)
		done.Go(func() {
			ready.Done()
			<-start
			errs[i] = c.callUntil(h.ctx, &stop, &tallies[i])
		})
	}
	ready.Wait()

	forwards, allocations, began := h.forwards(), allocationsSoFar(), time.Now()
	close(start)
	var listing time.Duration
	var listErr error
	if d.Listing {
		listing, listErr = h.listFor(d.Duration)
	}
	lag := h.sampleLag(d.Duration - time.Since(began))
	stop.Store(true)
	done.Wait()
	*total = Tally{Elapsed: time.Since(began), Allocations: allocationsSoFar() - allocations, Lag: lag, Listing: listing}
	total.Forwards, total.Watched = h.forwards()-forwards, newLedger(h.keys.size)
	if total.Profiles, err = endProfile(); err != nil {
		return err
	}

	for i, at := range h.places {
		if errs[i] != nil {
			return errs[i]
		}
		total.add(&tallies[i])
		total.Watched.replay(&h.script, at, tallies[i].Calls)
		h.places[i] = (at + int(tallies[i].Calls)) % len(h.script.numbers)
	}
	return listErr
}

// sampleLag takes a span of time, whether or not the setup has it read anything.
func (h *host) sampleLag(span time.Duration) (lag histogram) {
	const gap = 7 * time.Millisecond // out of step with the members' own intervals
	end := time.Now().Add(span)
	for i := 0; h.Setup.Lagged && time.Until(end) > gap; i++ {
		time.Sleep(gap)
		lag.record(h.members[i%len(h.members)].(*ringfenceMember).node.Stats().BackupLag)
	}
	time.Sleep(time.Until(end))
	return lag
}

type caller struct {
	through         []member
	script          *script
	turn, at        int
	timed, together bool
}

// callUntil is the loop that is measured. It writes to nothing that is shared.
func (c caller) callUntil(ctx context.Context, stop *atomic.Bool, t *Tally) error {
	began, last := time.Now(), time.Duration(0)
	for !stop.Load() {
		admitted, keys, err := c.call(ctx)
		if err != nil {
			return err
		}
		if c.timed {
			now := time.Since(began)
			t.Latency.record(now - last)
			last = now
		}
		t.Calls += keys
		if admitted {
			t.Admitted += keys
		}
		if c.turn++; c.turn == len(c.through) {
			c.turn = 0
		}
	}
	return nil
}

// call asks about the next keys of the script, and says how many they were.
func (c *caller) call(ctx context.Context) (admitted bool, keys int64, err error) {
	if c.together {
		admitted, err = c.through[c.turn].(*ringfenceMember).allowTogether(ctx, c.nextKey)
		return admitted, keysTogether, err
	}
	admitted, err = c.through[c.turn].allow(ctx, c.nextKey())
	return admitted, 1, err
}

func (c *caller) nextKey() string {
	key := c.script.key(c.at)
	c.at = c.script.next(c.at)
	return key
}

func (h *host) forwards() (n int64) {
	for _, m := range h.members {
		if r, ok := m.(*ringfenceMember); ok {
			n += r.node.Stats().Forwards
		}
	}
	return n
}

func allocationsSoFar() uint64 {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.Mallocs
}
