package main

import (
	"fmt"
	"time"
)

// listingRow has a member list every key, again and again, beside the callers.
func listingRow() row {
	const alone, beside = "No listing", "While Keys lists"
	s := busyCluster()
	s.Keys, s.Timed = 10*manyKeys, true
	listed := s
	listed.Listing = true
	return row{
		name: "listing", title: "Listing 1,000,000 keys on 3 members, beside 256 callers",
		entries: []entry{{alone, s}, {beside, listed}}, slowness: 4,
		measure: measureSpeed, columns: []figure{p99, throughput, listingTime},
		targets: []target{{p99, beside, alone, atMost, 1.5}},
	}
}

// listFor lists again and again until d has passed, and gives the mean time of a listing.
func (h *host) listFor(d time.Duration) (time.Duration, error) {
	for began, done := time.Now(), time.Duration(1); ; done++ {
		if err := h.listKeys(); err != nil {
			return 0, err
		}
		if took := time.Since(began); took >= d {
			return took / done, nil
		}
	}
}

// listKeys counts the keys through their primaries, which Stats cannot do while partitions move.
func (h *host) listKeys() error {
	listed := 0
	for _, err := range h.members[0].(*ringfenceMember).limiter.Keys(h.ctx) {
		if listed++; err != nil {
			return err
		}
	}
	if listed != h.keys.size {
		return fmt.Errorf("%d keys were listed, not %d", listed, h.keys.size)
	}
	return nil
}
