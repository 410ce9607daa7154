package harness

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// Markers are keys that are written once and then left alone, and how each must stand.
// Unlike keys under load, they cannot make up for a loss.
type Markers map[string]State

// Keys makes n keys.
func Keys(prefix string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = prefix + "-" + strconv.Itoa(i)
	}
	return keys
}

// Plant charges n new keys from one to three times each, and locks every other one.
func (p *Pool[M]) Plant(ctx context.Context, prefix string, n int) (Markers, error) {
	markers := Markers{}
	for i, key := range Keys(prefix, n) {
		var err error
		want := State{Used: int64(i%3 + 1), Locked: i%2 == 0}
		for calls := want.Used; calls > 0 && err == nil; calls-- {
			_, err = p.Any().Charge(ctx, key)
		}
		if err == nil && want.Locked {
			err = p.Any().Lock(ctx, key)
		}
		if err != nil {
			return nil, fmt.Errorf("planting %s: %w", key, err)
		}
		markers[key] = want
	}
	return markers, nil
}

// Keys lists the markers in order.
func (m Markers) Keys() []string { return slices.Sorted(maps.Keys(m)) }

// Clear resets the markers, which from then on must stay clear.
func (p *Pool[M]) Clear(ctx context.Context, markers Markers) error {
	for key := range markers {
		if err := p.Any().Reset(ctx, key); err != nil {
			return fmt.Errorf("resetting %s: %w", key, err)
		}
		markers[key] = State{}
	}
	return nil
}

// Verify reads every marker, through each member in turn.
func (p *Pool[M]) Verify(ctx context.Context, sets ...Markers) error {
	members := p.Members()
	var wrong []error
	for _, markers := range sets {
		for i, key := range markers.Keys() {
			got, err := members[i%len(members)].State(ctx, key)
			if err != nil {
				return fmt.Errorf("reading %s: %w", key, err)
			}
			if got != markers[key] {
				wrong = append(wrong, fmt.Errorf("%s is %+v, and should be %+v", key, got, markers[key]))
			}
		}
	}
	return summarise(wrong)
}

// summarise keeps the first few of what may be hundreds.
func summarise(errs []error) error {
	const most = 5
	if len(errs) > most {
		errs = append(errs[:most:most], fmt.Errorf("and %d more", len(errs)-most))
	}
	return errors.Join(errs...)
}
