package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

// A plan is the tokens that a tier buys each month, and how fast it may spend them.
type plan struct{ monthly, perMinute int64 }

var plans = map[string]plan{
	"free":     {monthly: 1_000, perMinute: 2_000},
	"pro":      {monthly: 1_000_000, perMinute: 20_000},
	"business": {monthly: 100_000_000, perMinute: 2_000_000},
}

var errNoCustomer = errors.New("no such customer")

// The books are one policy. All that is known of a customer is the state of one key.
type books struct{ tokens *limiter.Limiter }

func openBooks(cluster limiter.Backend) (books, error) {
	tokens, err := limiter.New(cluster, limiter.Policy{
		Name:     "tokens",
		Limits:   []limiter.Limit{limiter.Calendar(0, limiter.Month, time.UTC)}, // nothing for a stranger
		Durable:  true,                                                          // answer once the backup has the charge
		Fallback: limiter.FallbackDeny,                                          // serve nothing that cannot be billed
	})
	return books{tokens}, err
}

// signUp puts a customer on a plan, with months that run from since. Called again with the
// same date, it changes their plan and keeps what they have used.
func (b books) signUp(ctx context.Context, customer, planName string, since time.Time) error {
	p, ok := plans[planName]
	if !ok {
		return fmt.Errorf("%w: the plan %q is none of %v", limiter.ErrInvalid, planName, slices.Sorted(maps.Keys(plans)))
	}
	return b.tokens.SetLimits(ctx, customer, []limiter.Limit{
		limiter.Calendar(p.monthly, limiter.Month, time.UTC).From(since), // first, so that it is Usage[0]
		limiter.TokenBucket(p.perMinute, time.Minute, p.perMinute),
	}, limiter.Forever)
}

// topUp adds tokens until the customer's month ends. Each call adds again.
func (b books) topUp(ctx context.Context, customer string, tokens int64) error {
	status, err := b.tokens.Status(ctx, customer)
	if err != nil {
		return err
	}
	if !isCustomer(status) {
		return errNoCustomer
	}
	return b.tokens.Grant(ctx, customer, status.Usage[0].Limit, tokens)
}

// A line is one customer in the report.
type line struct {
	Customer  string `json:"customer"`
	Plan      string `json:"plan"`
	ToppedUp  int64  `json:"topped_up"`
	ThisMonth int64  `json:"this_month"`
	LastMonth int64  `json:"last_month"` // the figure to bill
}

func (b books) report(ctx context.Context) ([]line, error) {
	var lines []line
	for k, err := range b.tokens.Keys(ctx) {
		if err != nil {
			return nil, err
		}
		if isCustomer(k.Status) {
			month := k.Usage[0]
			lines = append(lines, line{k.Key, month.Limit.String(), month.Granted, month.Used, month.Previous})
		}
	}
	slices.SortFunc(lines, func(a, b line) int { return strings.Compare(a.Customer, b.Customer) })
	return lines, nil
}

func isCustomer(s limiter.Status) bool { return s.OwnLimits && len(s.Usage) > 0 }
