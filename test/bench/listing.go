package main

import (
	"errors"
	"fmt"
	"time"
)

// A listing is a reading of all the keys, which goes on beside the callers.
type listing string

const (
	listKeys listing = "Keys"
	listTop  listing = "Top"

	topCount = 100
)

func listingRow() row {
	const alone = "No listing"
	s := busyCluster()
	s.Keys, s.Timed = 10*manyKeys, true
	r := row{
		name: "listing", title: "Listing 1,000,000 keys on 3 members, beside 256 callers",
		entries: []entry{{alone, s}},
		measure: measureSpeed, columns: []figure{p99, throughput, listingTime},
	}
	for _, s.Listing = range []listing{listKeys, listTop} {
		label := string(s.Listing)
		r.entries = append(r.entries, entry{label, s})
		r.targets = append(r.targets, target{p99, label, alone, atMost, 2}, target{listingTime, label, "", under, float64(10 * time.Second)})
	}
	return r
}

// listFor lists again and again until d has passed, and gives the mean time of a listing. With
// none in the setup, it returns at once.
func (h *host) listFor(d time.Duration) (time.Duration, error) {
	if h.Setup.Listing == "" {
		return 0, nil
	}
	m, ok := h.members[0].(*ringfenceMember)
	if !ok {
		return 0, errors.New("only Ringfence's nodes can list their keys")
	}
	for began, done := time.Now(), time.Duration(1); ; done++ {
		if err := h.list(m); err != nil {
			return 0, err
		}
		if took := time.Since(began); took >= d {
			return took / done, nil
		}
	}
}

func (h *host) list(m *ringfenceMember) error {
	listed, want := 0, h.keys.size
	if h.Setup.Listing == listTop {
		top, err := m.limiter.Top(h.ctx, m.limiter.Policy().Limits[0], topCount)
		if err != nil {
			return err
		}
		listed, want = len(top), topCount
	} else {
		for _, err := range m.limiter.Keys(h.ctx) {
			if err != nil {
				return err
			}
			listed++
		}
	}
	if listed != want {
		return fmt.Errorf("%s gave %d keys, not %d", h.Setup.Listing, listed, want)
	}
	return nil
}
