package rule

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

const (
	// MaxLiveCredits bounds the credits that a key can be given to spend at one time.
	MaxLiveCredits = 64
	// creditRemembered is how long an ID outlives its credit.
	creditRemembered = 90 * day
)

var errTooManyCredits = spec.Invalid("key", "it remembers %d credits, each for 90 days after it ended, and has room for no more", state.MaxCredits/2)

// AddCredit gives the key a credit, and reports false if it has had it already.
func AddCredit(s *state.State, p *spec.Policy, id string, amount, expires int64, now state.Now) (added bool, err error) {
	Prune(s, now)
	known := s.Account().Credit(id)
	switch billed, _ := billedMeter(s, p, now); {
	case known != nil && known.Amount == amount:
		return false, nil
	case known != nil && known.Amount != 0:
		return false, ErrIDReused
	case amount < 1:
		return false, spec.Invalid("Credit.Amount", "%d must be at least 1", amount)
	case known != nil: // it was voided in advance
	case billed == nil && len(p.Limits) > 0:
		return false, spec.Invalid("policy", "credits add to a calendar limit, such as 0/month, and %q has none for this key", p.Name)
	case expires <= now.Wall:
		return false, spec.Invalid("Credit.Expires", "it is in the past")
	case len(liveCredits(s.Account(), now)) >= MaxLiveCredits:
		return false, spec.Invalid("key", "it has %d live credits, and has room for no more", MaxLiveCredits)
	}
	if err := putCredit(s, state.Credit{ID: id, Amount: amount, Expires: expires, Added: now.Stamp}, now); err != nil {
		return false, err
	}
	beginRollover(s, p, false, now)
	return true, nil
}

// VoidCredit ends a credit, even one that has yet to be added. It reports false if that has been done already.
func VoidCredit(s *state.State, id string, now state.Now) (voided bool, err error) {
	Prune(s, now)
	if c := s.Account().Credit(id); c != nil && c.Voided != 0 {
		return false, nil
	}
	err = putCredit(s, state.Credit{ID: id, Expires: math.MaxInt64, Voided: now.Stamp}, now)
	return err == nil, err
}

// putCredit first fixes what has been used so far, which the change must not bill anew.
func putCredit(s *state.State, c state.Credit, now state.Now) error {
	a := s.OpenAccount()
	isNew := a.Credit(c.ID) == nil
	if isNew && len(a.Credits) >= state.MaxCredits/2 {
		return errTooManyCredits
	}
	fixBills(s, now)
	// A forgotten credit may have had the same ID.
	for i := 0; isNew && c.Added != 0 && i < len(a.Bills); i++ {
		for b, j := &a.Bills[i], 0; j < len(b.Draws); j++ {
			if b.Draws[j].Credit == c.ID {
				b.Draws[j].Credit, b.Version = "", spec.Plus(b.Version, 1)
			}
		}
	}
	c.ID = strings.Clone(c.ID) // it may be a view of a network buffer
	a.PutCredit(c)
	return nil
}

// endOfCredit is when a credit was used up, expired or was voided, or 0 while it is live. Its account has been tallied.
func endOfCredit(c *state.Credit, now state.Now) int64 {
	ended := c.Expires
	if c.Voided != 0 {
		ended = min(ended, int64(c.Voided))
	}
	switch {
	case c.Amount > 0 && c.Left() <= 0:
		return min(ended, int64(max(c.Drawn, c.Added)))
	case c.Voided == 0 && ended > now.Wall:
		return 0
	}
	return ended
}

// spendingOrder is soonest expiry first, and then oldest.
func spendingOrder(a, b *state.Credit) int {
	return cmp.Or(cmp.Compare(a.Expires, b.Expires), cmp.Compare(a.Added, b.Added))
}

// liveCredits are in their spending order. The account may be nil.
func liveCredits(a *state.Account, now state.Now) (live []*state.Credit) {
	if a == nil {
		return nil
	}
	a.Tally()
	for i := range a.Credits {
		if endOfCredit(&a.Credits[i], now) == 0 {
			live = append(live, &a.Credits[i])
		}
	}
	slices.SortStableFunc(live, spendingOrder)
	return live
}

// creditLeft is what can still be spent at a wall time, unless more is before then. The account may be nil.
func creditLeft(a *state.Account, wall int64) (left int64) {
	if a == nil {
		return 0
	}
	a.Tally()
	for i := range a.Credits {
		if c := &a.Credits[i]; c.Voided == 0 && c.Expires > wall {
			left = spec.Plus(left, max(c.Left(), 0))
		}
	}
	return left
}

// pruneAccount reconciles an account, drops what has had its time, and reports whether any is left.
func pruneAccount(s *state.State, a *state.Account, now state.Now) (matters bool) {
	reconcile(s, now)
	if a.Close(now.Wall) {
		// However long the key is idle, its last bill says what rolls over.
		last := a.Bills[len(a.Bills)-1].End
		a.Bills = slices.DeleteFunc(a.Bills, func(b state.Bill) bool { return b.IsClosed(now.Wall) && (b.End < last || !b.RollsOver()) })
	}
	a.Credits = slices.DeleteFunc(a.Credits, func(c state.Credit) bool {
		ended := endOfCredit(&c, now)
		return ended != 0 && now.Wall-max(ended, int64(c.Voided), int64(c.Added)) >= int64(creditRemembered)
	})
	if a.Archived = archived(a, 0, now); len(a.Archived) == 0 {
		a.Archived = nil
	}
	return len(a.Credits)+len(a.Bills)+len(a.Archived) > 0
}
