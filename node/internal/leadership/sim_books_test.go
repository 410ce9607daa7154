package leadership_test

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

// This file sells some keys their usage, and audits their credits and periods.

const (
	epoch int64 = 1e18 // the wall time at which a world begins
	// shortWindow turns a few times in a run, and is kept for longer than any lasts.
	shortWindow = 4 * time.Second
	// deposit is the ID of a credit that is never used up.
	deposit = "deposit"
)

// books is what the model knows of a key that pays.
type books struct {
	turning  bool       // its windows end during the run, and its usage is the sum of its periods
	payments []*payment // the deposit first, whether or not it is made
	blind    bool       // a primary has changed it that may not have known of its deposit
	told     map[threshold]int
}

// payment is one credit. Its callers add and void it any number of times.
type payment struct {
	id              string
	amount, expires int64
	ops             []*op
}

type threshold struct {
	end     int64
	percent int
}

// sell gives a calendar limit a small quota, and credits beyond it.
func (w *world) sell(k *key, p *spec.PolicySpec, turning bool) {
	k.books = &books{turning: turning, payments: []*payment{{id: deposit, amount: plenty, expires: math.MaxInt64}}, told: map[threshold]int{}}
	k.mix = append(k.mix, store.OpAddCredit, store.OpAddCredit, store.OpVoidCredit)
	l := &p.Limits[0]
	l.N, l.Overage, l.Rollover = 15*w.Int64N(3), pick(w, []int64{0, 20, spec.Unlimited, spec.Unlimited}), 25*w.Int64N(2)
	if p.Durable, p.NotifyAt = true, pick(w, [][]int{nil, {100}}); turning {
		l.Unit, l.Every = spec.Second, int32(shortWindow/time.Second)
	}
	if k.opening == 0 && w.IntN(2) == 0 {
		k.opening = store.OpAddCredit
	}
}

// newPayment adds or voids a credit. Either may come first, and either may come again.
func (w *world) newPayment(c *call, opening bool) {
	b := c.key.books
	if n := len(b.payments); !opening && (n < 2 || n < 20 && w.IntN(3) == 0) {
		expires := pick(w, []int64{math.MaxInt64, epoch + int64(w.now+w.upTo(2*shortWindow))})
		b.payments = append(b.payments, &payment{id: strconv.Itoa(n), amount: 1 + w.Int64N(30), expires: expires})
	}
	p := b.payments[0]
	if !opening {
		p = recent(w, b.payments[1:])
	}
	p.ops, c.op.amount = append(p.ops, c.op), p.amount
	c.More.Credit, c.More.Until = p.id, p.expires
}

// noteBlind takes a change that was made by a member which knew all that had ended before a time.
func (k *key) noteBlind(t *try, knows time.Duration) {
	if k.books != nil && k.opening == store.OpAddCredit && !t.sent.FellBack && (t.More == nil || t.More.Credit != deposit) {
		k.books.blind = k.books.blind || !slices.ContainsFunc(k.books.payments[0].ops, func(o *op) bool { return o.answered && o.ended < knows })
	}
}

func (w *world) noteThreshold(t store.Threshold) {
	k := w.keys[slices.IndexFunc(w.keys, func(k *key) bool { return k.text == t.Key })]
	k.books.told[threshold{t.End, t.Percent}]++
}

func periodsOf(st *rule.Statement) []rule.Period {
	if st.Current == nil {
		return st.Periods
	}
	return append(slices.Clip(st.Periods), *st.Current)
}

// audit says what is wrong with a key's credits and periods, or is "".
func (v view) audit(k *key, got standing) string {
	var billed rule.Period
	for _, p := range periodsOf(&got.Statement) {
		billed.Included, billed.FromCredit, billed.Overage = billed.Included+p.Included, billed.FromCredit+p.FromCredit, billed.Overage+p.Overage
		if most := k.limit().N + k.limit().Rollover; p.Included > most {
			return fmt.Sprintf("a period includes %d, which is over its quota of %d", p.Included, most)
		}
		if least := v.leastIn(k, p); k.books.turning && p.Used() < least {
			return fmt.Sprintf("its period until %v has %d, but at least %d was admitted in it", time.Duration(p.End-epoch), p.Used(), least)
		}
	}
	// What was added is known from its callers, and what was spent from the periods.
	var added, left, lapsed int64
	for _, p := range k.books.payments {
		var c rule.Credit
		if i := slices.IndexFunc(got.Credits, func(c rule.Credit) bool { return c.ID == p.id }); i >= 0 {
			c = got.Credits[i]
		}
		for kind, made := range map[store.Op]bool{store.OpAddCredit: c.Amount > 0, store.OpVoidCredit: c.Voided} {
			if ops := ofKind(p.ops, kind); made && !slices.ContainsFunc(ops, v.possible) || !made && slices.ContainsFunc(ops, v.sure) {
				return fmt.Sprintf("its credit %s is %+v, which is not what was answered", p.id, c)
			}
		}
		if added += p.amount * count(c.Amount > 0); c.Ended == 0 {
			left += c.Amount - c.Spent
		} else if c.Voided || p.expires <= c.Ended {
			lapsed += c.Amount - c.Spent
		}
	}
	switch spent := added - left - lapsed; {
	case billed.Used() != got.used:
		return fmt.Sprintf("it has used %d, but is billed for %+v", got.used, billed)
	case billed.FromCredit < spent || billed.FromCredit > spent+got.granted:
		return fmt.Sprintf("credit of %d was added, but %d is spent, %d is left and %d has lapsed", added, billed.FromCredit, left, lapsed)
	case billed.Overage > 0 && k.opening == store.OpAddCredit && !k.books.blind && slices.ContainsFunc(k.books.payments[0].ops, v.sure):
		return fmt.Sprintf("it is billed %d as overage, though it has always had credit", billed.Overage)
	}
	return ""
}

// leastIn is the least that a period can have used. A charge is in the window of its admission, however late it is settled.
func (v view) leastIn(k *key, p rule.Period) (least int64) {
	start, end := time.Duration(p.Start-epoch), time.Duration(p.End-epoch)
	for _, c := range k.charges {
		within := !slices.ContainsFunc(c.attempts, func(a *attempt) bool { return a.admission.Wall < p.Start || a.admission.Wall >= p.End })
		if cost := v.cost(c).lo; within || cost < 0 {
			least += cost
		}
	}
	for _, o := range ofKind(k.byHand, store.OpCharge) {
		if v.sure(o) && o.began >= start && o.last() < end {
			least += o.amount
		}
	}
	return least
}

// checkThresholds ends a run. A fault may have a threshold told twice, but never not at all.
func (w *world) checkThresholds(k *key, got standing) {
	for _, p := range periodsOf(&got.Statement) {
		due := k.policy.NotifyAt != nil && p.Limit.N > 0 && p.Used() >= p.Limit.N+p.Limit.Rollover+got.granted
		if told := k.books.told[threshold{p.End, 100}]; told == 0 && due || told > 1 && w.onePrimary && w.crashedAt == 0 {
			w.failKey(k, "its threshold was told %d times in %+v", told, p)
		}
	}
}
