package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// A plan is the tokens that a tier buys each month, how many of them may wait for the next, how
// many more it may run up, and how fast it may spend.
type plan struct{ monthly, rollover, overage, perMinute int64 }

var plans = map[string]plan{
	"free":    {monthly: 1_000, perMinute: 20_000},
	"metered": {monthly: 500, overage: limiter.Unlimited, perMinute: 200_000},
	"pro":     {monthly: 1_000_000, rollover: 2_000_000, overage: 500_000, perMinute: 200_000},
}

const tokensForACent = 100 // of overage

var errNoCustomer = errors.New("no such customer")

// The books are one policy. All that is known of a customer is the state of one key.
type books struct{ tokens *limiter.Limiter }

func openBooks(cluster limiter.Backend) (books, error) {
	tokens, err := limiter.New(cluster, limiter.Policy{
		Name:     "tokens",
		Limits:   []limiter.Limit{limiter.Calendar(0, limiter.Month, time.UTC)}, // nothing for a stranger
		Durable:  true,                                                          // answer once the backup has the charge
		Fallback: limiter.FallbackDeny,                                          // serve nothing that cannot be billed
		NotifyAt: []int{80},
	})
	return books{tokens}, err
}

// warn stands in for an email. A real one would be sent once for each e.ID.
func warn(e node.Event) {
	if t := e.Threshold; e.Kind == node.EventThreshold {
		log.Printf("warning %s: %q has used %d%% of the month that ends at %s", e.ID, e.Key, t.Percent, t.End.UTC().Format(time.RFC3339))
	}
}

// signUp puts a customer on a plan, with months that run from since. Called again with the same
// date, it changes their plan and keeps what they have used. For a trial, a month can be seconds long.
func (b books) signUp(ctx context.Context, customer, planName string, since time.Time, trialSeconds int) error {
	p, ok := plans[planName]
	if !ok {
		return fmt.Errorf("%w: the plan %q is none of %v", limiter.ErrInvalid, planName, slices.Sorted(maps.Keys(plans)))
	}
	month := limiter.Calendar(p.monthly, limiter.Month, time.UTC)
	if trialSeconds != 0 {
		month = limiter.Calendar(p.monthly, limiter.Second, time.UTC).Every(trialSeconds)
	}
	return b.tokens.SetLimits(ctx, customer, []limiter.Limit{
		month.From(since).Rollover(p.rollover).Overage(p.overage), // first, so that it is Usage[0]
		limiter.TokenBucket(p.perMinute, time.Minute, p.perMinute),
	}, limiter.Forever)
}

// sellPack adds tokens that never expire. A payment counts once, however often we hear of it.
func (b books) sellPack(ctx context.Context, customer, payment string, tokens int64) error {
	status, err := b.tokens.Status(ctx, customer)
	if err != nil || !isCustomer(status) {
		return cmp.Or(err, errNoCustomer)
	}
	return b.tokens.AddCredit(ctx, customer, limiter.Credit{ID: payment, Amount: tokens})
}

// A balance is how a customer stands now.
type balance struct {
	Customer  string `json:"customer"`
	Plan      string `json:"plan"`
	ThisMonth int64  `json:"this_month"`
	Prepaid   int64  `json:"prepaid"` // what is left of their packs
}

func (b books) balances(ctx context.Context) (all []balance, err error) {
	for k, err := range b.tokens.Keys(ctx) {
		if err != nil {
			return nil, err
		}
		if isCustomer(k.Status) {
			line := balance{Customer: k.Key, Plan: k.Usage[0].Limit.String(), ThisMonth: k.Usage[0].Used}
			for _, pack := range k.Credits {
				line.Prepaid += pack.Left
			}
			all = append(all, line)
		}
	}
	return all, nil
}

// An invoice is a month that has ended, in tokens, and what its overage costs.
type invoice struct {
	Customer string    `json:"customer"`
	End      time.Time `json:"end"`
	Included int64     `json:"included"`
	Prepaid  int64     `json:"prepaid"`
	Overage  int64     `json:"overage"`
	Cents    int64     `json:"cents"`
}

func (b books) invoices(ctx context.Context) (all []invoice, err error) {
	for p, err := range b.tokens.Periods(ctx, time.Time{}) {
		if err != nil {
			return nil, err
		}
		// p.Limit is the month's last plan, which may allow less overage than was run up before it.
		all = append(all, invoice{p.Key, p.End, p.Included, p.FromCredit, p.Overage, p.Overage / tokensForACent})
	}
	return all, nil
}

func isCustomer(s limiter.Status) bool { return s.OwnLimits && len(s.Usage) > 0 }
