package limiter

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

// Credit is usage that a key has paid for in advance. It outlives windows, plans and tiers.
type Credit struct {
	// ID is up to 128 bytes of UTF-8, such as a payment's id. It is remembered while its credit lives,
	// and for 90 days after.
	ID      string
	Amount  int64
	Expires time.Time // the zero Time is never
	Left    int64     // only in Status.Credits
}

// EndedCredit is a credit that has been spent, has expired or has been voided. Its Left is 0, and
// its Amount is 0 too if it was voided and never added.
type EndedCredit struct {
	Credit
	Spent  int64 // the rest of Amount has lapsed
	Ended  time.Time
	Voided bool
}

// AddCredit lets key use c.Amount beyond the quota of a Durable policy's longest Calendar limit.
// Credits are spent once a window's quota is, soonest expiry first and then oldest, and before any
// overage. Overage that the key has already run up stays on its bill.
//
// It is safe to repeat: the same ID again changes nothing, and with another Amount is [ErrIDReused].
// A key has up to 64 live credits, and remembers up to 1,024.
func (l *Limiter) AddCredit(ctx context.Context, key string, c Credit) error {
	more := &store.More{Amount: c.Amount, Credit: c.ID, Until: math.MaxInt64}
	if !c.Expires.IsZero() {
		more.Until = wallTime(c.Expires)
	}
	if c.Amount < 1 {
		return spec.Invalid("Credit.Amount", "%d must be at least 1", c.Amount)
	}
	err := l.changeCredit(ctx, store.Call{Op: store.OpAddCredit, Key: key, More: more})
	if errors.Is(err, ErrIDReused) {
		return fmt.Errorf("%w: the credit %q was added with another Amount than %d", err, c.ID, c.Amount)
	}
	return err
}

// VoidCredit takes away what is left of a credit, as when its payment is refunded. What was spent
// stays spent. It is safe to repeat. An id that is not known is voided in advance, since the news of
// a refund can overtake that of its payment.
func (l *Limiter) VoidCredit(ctx context.Context, key, id string) error {
	return l.changeCredit(ctx, store.Call{Op: store.OpVoidCredit, Key: key, More: &store.More{Credit: id}})
}

func (l *Limiter) changeCredit(ctx context.Context, c store.Call) error {
	if err := store.CheckCreditID(c.More.Credit); err != nil {
		return err
	}
	if !l.policy.Durable && !l.onlyNames() {
		return spec.Invalid("policy", "%q is not Durable, which credits need", l.policy.Name)
	}
	return l.change(ctx, c)
}

// onlyNames reports whether the policy has no limits, and so may only name the keys that an operator manages.
func (l *Limiter) onlyNames() bool { return len(l.policy.Limits) == 0 }

// wallTime gives Unix nanoseconds, from 0 for 1970 and before to the largest for 2262 and after.
func wallTime(t time.Time) int64 { return max(int64(t.Sub(time.Unix(0, 0))), 0) }

func (st *Status) addCredit(from *rule.Credit) {
	c := Credit{ID: from.ID, Amount: from.Amount}
	if from.Expires != math.MaxInt64 {
		c.Expires = time.Unix(0, from.Expires).UTC()
	}
	if from.Ended != 0 {
		st.EndedCredits = append(st.EndedCredits, EndedCredit{c, from.Spent, time.Unix(0, from.Ended).UTC(), from.Voided})
		return
	}
	c.Left = from.Amount - from.Spent
	st.Credits = append(st.Credits, c)
}
