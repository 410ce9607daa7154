//go:build unix

package main

import (
	"slices"
	"time"
)

// month counts the turns up to t.
func (u *customer) month(t time.Time) int {
	switch {
	case t.Before(u.turn):
		return 0
	case u.short == 0:
		return 1
	}
	return 1 + int(t.Sub(u.turn)/u.short)
}

func (u *customer) end(month int) time.Time {
	if u.short == 0 && month > 0 {
		next := u.turn.AddDate(0, 1, 0)
		if next.Day() != u.turn.Day() {
			return next.AddDate(0, 0, -next.Day()) // that month lacks the date
		}
		return next
	}
	return u.turn.Add(time.Duration(month) * u.short)
}

// months gives the month of each purchase. Only for one that was on its way in at a turn can the
// customer not tell. Either month may have all of that one, and the invoice says which.
func (u *customer) months(invoices []invoice) []int {
	months := make([]int, len(u.bought))
	for i, p := range u.bought {
		months[i] = u.month(p.sent)
	}
	for month := 0; len(months) > 0 && month <= slices.Max(months); month++ {
		var excess int64
		var unsure []int
		for i, p := range u.bought {
			if months[i] != month {
				continue
			}
			if excess += p.tokens; u.month(p.admitted) > month {
				unsure = append(unsure, i)
			}
		}
		for _, i := range invoices {
			if i.End.Equal(u.end(month)) {
				excess -= i.Included + i.Prepaid + i.Overage
			}
		}
		for _, i := range u.worth(excess, unsure) {
			months[i]++
		}
	}
	return months
}

// worth picks purchases that add up to tokens, or none.
func (u *customer) worth(tokens int64, among []int) []int {
	for n, i := range among {
		if rest := tokens - u.bought[i].tokens; rest == 0 {
			return []int{i}
		} else if others := u.worth(rest, among[n+1:]); others != nil {
			return append(others, i)
		}
	}
	return nil
}

// A tally is what a customer makes of its own purchases and payments, with a pencil.
type tally struct {
	invoices           []invoice
	thisMonth, prepaid int64
	used, quota        []int64 // by month
	months             []int   // by purchase
}

func (u *customer) tally(invoices []invoice, now int) tally {
	months, bills := u.months(invoices), make([]invoice, now+1)
	t := tally{months: months, used: make([]int64, now+1), quota: []int64{u.plan.monthly}}
	for i, p := range u.bought {
		t.used[months[i]] += p.tokens
	}
	for month := range now {
		t.quota = append(t.quota, u.plan.monthly+min(max(t.quota[month]-t.used[month], 0), u.plan.rollover))
	}

	var packs []payment // oldest first, with the tokens that they have left
	payments := u.payments
	for i := 0; ; i++ {
		for ; len(payments) > 0 && payments[0].after == i; payments = payments[1:] {
			packs = append(slices.DeleteFunc(packs, func(p payment) bool { return p.id == payments[0].id }), payments[0])
		}
		if i == len(u.bought) {
			break
		}
		bill, owed := &bills[months[i]], u.bought[i].tokens
		take := func(most int64, into *int64) int64 {
			n := min(owed, most)
			owed, *into = owed-n, *into+n
			return n
		}
		take(t.quota[months[i]]-bill.Included, &bill.Included)
		for j := range packs {
			packs[j].tokens -= take(packs[j].tokens, &bill.Prepaid)
		}
		take(owed, &bill.Overage)
	}

	for month, bill := range bills[:now] {
		if t.used[month] > 0 {
			bill.Customer, bill.End, bill.Cents = u.name, u.end(month), bill.Overage/tokensForACent
			t.invoices = append(t.invoices, bill)
		}
	}
	for _, p := range packs {
		t.prepaid += p.tokens
	}
	t.thisMonth = t.used[now]
	return t
}

// overestimates is the most that a customer's open requests can have been charged beyond their cost.
const overestimates = 3 * usualAnswer

// checkWarnings wants one for each month that reached 80%. One that fell just short may have got there by its estimates.
func (u *customer) checkWarnings(c *cluster, counted tally) {
	ids := c.warnings(u.name)
	for month, used := range counted.used {
		n, mark := len(ids[u.end(month)]), (counted.quota[month]*80+99)/100
		// A member can die with a notice that it has not passed on.
		lost := slices.ContainsFunc(c.crashes, func(at time.Time) bool { return u.wasReaching(mark, month, at, counted) })
		if n > 1 || n == 0 && used >= mark && !lost || n == 1 && used+overestimates < mark {
			c.t.Errorf("%s used %d of %d in the month up to %v, and had %d warnings", u.name, used, counted.quota[month], u.end(month), n)
		}
	}
}

// wasReaching reports whether a request that was open just before at may have been the one to reach a mark.
func (u *customer) wasReaching(mark int64, month int, at time.Time, counted tally) bool {
	var finished, sent int64
	for i, p := range u.bought {
		if counted.months[i] == month && p.sent.Before(at) {
			if sent += p.tokens; p.finished.Before(at.Add(-time.Second)) {
				finished += p.tokens
			}
		}
	}
	return finished < mark && mark <= sent+overestimates
}
