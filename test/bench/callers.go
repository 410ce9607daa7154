package main

import (
	"bytes"
	"context"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"
)

// A Drive asks a host for one timed run.
type Drive struct {
	Duration time.Duration
	Profile  bool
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
	var profile bytes.Buffer
	if d.Profile {
		if err := pprof.StartCPUProfile(&profile); err != nil {
			return err
		}
	}
	for i, at := range h.places {
		c := caller{through: through, turn: i % len(through), script: &h.script, at: at, timed: h.Setup.Timed}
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
	listing, listErr := h.listFor(d.Duration)
	lag := h.sampleLag(d.Duration - time.Since(began))
	stop.Store(true)
	done.Wait()
	*total = Tally{Elapsed: time.Since(began), Allocations: allocationsSoFar() - allocations, Lag: lag, Listing: listing}
	total.Forwards, total.Watched = h.forwards()-forwards, newLedger(h.keys.size)
	if d.Profile {
		pprof.StopCPUProfile()
		total.Profiles = [][]byte{profile.Bytes()}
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
	through  []member
	script   *script
	turn, at int
	timed    bool
}

// callUntil is the loop that is measured. It writes to nothing that is shared.
func (c caller) callUntil(ctx context.Context, stop *atomic.Bool, t *Tally) error {
	began, last := time.Now(), time.Duration(0)
	for !stop.Load() {
		admitted, err := c.through[c.turn].allow(ctx, c.script.key(c.at))
		if err != nil {
			return err
		}
		if c.timed {
			now := time.Since(began)
			t.Latency.record(now - last)
			last = now
		}
		t.Calls++
		if admitted {
			t.Admitted++
		}
		c.at = c.script.next(c.at)
		if c.turn++; c.turn == len(c.through) {
			c.turn = 0
		}
	}
	return nil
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
