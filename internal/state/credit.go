package state

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ringfence/ringfence/internal/spec"
)

// MaxCredits bounds the credits that a key remembers. One writer stops at half, which leaves room to merge.
const MaxCredits = 2048

// Account is the registers of a key that pays: what it has bought, and what has paid for its usage.
type Account struct {
	Credits  []Credit   // in the order of their IDs
	Bills    []Bill     // in the order of their ends
	Archived []Archived // likewise
}

// Credit is usage that was paid for in advance. What has been spent of it is in the bills.
type Credit struct {
	ID      string
	Amount  int64 // 0 while only its voiding is known
	Expires int64 // a wall time, or the largest for never

	Added, Voided Stamp
	Drawn         Stamp // when it was last spent from

	// Closed is what the bills that were kept until Through, or less long, took of it. Version grows with
	// the versions of those bills, so that a copy which closed an earlier version of one is overruled.
	Closed, Through, Version int64
	// Spent is that, and what the other bills have taken. It is not stored: [Account.Tally] sets it.
	Spent int64
}

// Left is what has not been spent, whether or not it has lapsed.
func (c *Credit) Left() int64 { return c.Amount - c.Spent }

// Account gives the key's account, or nil.
func (s *State) Account() *Account {
	if s.Registers == nil {
		return nil
	}
	return s.Registers.Account
}

// OpenAccount gives the key's account, to be changed.
func (s *State) OpenAccount() *Account {
	if s.Account() == nil {
		s.Register().Account = &Account{}
	}
	return s.Registers.Account
}

func (a *Account) searchCredit(id string) (int, bool) {
	return slices.BinarySearchFunc(a.Credits, id, func(c Credit, id string) int { return strings.Compare(c.ID, id) })
}

// Credit gives the credit of an ID, or nil. The account may be nil.
func (a *Account) Credit(id string) *Credit {
	if a != nil {
		if i, found := a.searchCredit(id); found {
			return &a.Credits[i]
		}
	}
	return nil
}

// PutCredit adds a credit, or merges it with another version of itself. The first adding stands,
// and so does any voiding.
func (a *Account) PutCredit(theirs Credit) {
	i, found := a.searchCredit(theirs.ID)
	if !found {
		if len(a.Credits) < MaxCredits {
			a.Credits = slices.Insert(a.Credits, i, theirs)
		}
		return
	}
	c := &a.Credits[i]
	if c.Added == 0 || theirs.Added != 0 && cmp.Or(cmp.Compare(theirs.Added, c.Added), cmp.Compare(theirs.Amount, c.Amount), cmp.Compare(theirs.Expires, c.Expires)) < 0 {
		c.Added, c.Amount, c.Expires = theirs.Added, theirs.Amount, theirs.Expires
	}
	if c.Voided == 0 || theirs.Voided != 0 && theirs.Voided < c.Voided {
		c.Voided = theirs.Voided
	}
	if cmp.Or(cmp.Compare(theirs.Version, c.Version), cmp.Compare(theirs.Closed, c.Closed), cmp.Compare(theirs.Through, c.Through)) > 0 {
		c.Closed, c.Through, c.Version = theirs.Closed, theirs.Through, theirs.Version
	}
	c.Drawn = max(c.Drawn, theirs.Drawn)
}

// Payer gives the credit that one of a bill's draws counts against. It is nil if the draw is on none,
// or the credit is forgotten, or has the draw in its Closed.
func (a *Account) Payer(b *Bill, d Draw) *Credit {
	if d.Source == FromCredit {
		if c := a.Credit(d.Credit); c != nil && c.Through < b.KeptUntil() {
			return c
		}
	}
	return nil
}

// Tally sets each credit's Spent.
func (a *Account) Tally() {
	for i := range a.Credits {
		a.Credits[i].Spent = a.Credits[i].Closed
	}
	for i := range a.Bills {
		for _, d := range a.Bills[i].Draws {
			if c := a.Payer(&a.Bills[i], d); c != nil {
				c.Spent = spec.Plus(c.Spent, d.Units)
			}
		}
	}
}

// Close moves into each credit's Closed what the bills that have closed by a wall time took of it, and reports whether
// there is any such bill. A copy that has lain on a disk is closed before it is merged. The account may be nil.
func (a *Account) Close(wall int64) (closed bool) {
	var through int64
	for i := 0; a != nil && i < len(a.Bills); i++ {
		b := &a.Bills[i]
		if !b.IsClosed(wall) {
			continue
		}
		until := b.KeptUntil()
		through = max(through, until)
		for _, d := range b.Draws {
			if c := a.Payer(b, d); c != nil {
				c.Closed = spec.Plus(c.Closed, d.Units)
			}
		}
		for j := range a.Credits {
			if c := &a.Credits[j]; c.Through < until {
				c.Version = spec.Plus(c.Version, b.Version)
			}
		}
	}
	for i := 0; through != 0 && i < len(a.Credits); i++ {
		a.Credits[i].Through = max(a.Credits[i].Through, through)
	}
	return through != 0
}

func (a *Account) merge(theirs *Account) {
	for i := range theirs.Credits {
		a.PutCredit(theirs.Credits[i])
	}
	for i := range theirs.Bills {
		a.PutBill(&theirs.Bills[i])
	}
	for _, p := range theirs.Archived {
		a.Archive(p)
	}
}
