package rule

import "github.com/ringfence/ringfence/internal/spec"

// Statement is how a key's credits and billed windows stand. Its times are wall times.
type Statement struct {
	Credits []Credit // the live ones, in the order that they will be spent, and then those that ended last
	Periods []Period // that have ended, oldest first
	Current *Period  // the open window, if anything is used in it
}

// Credit is one credit's figures.
type Credit struct {
	ID            string
	Amount, Spent int64
	Expires       int64 // the largest for never
	Ended         int64 // 0 while it is live
	Voided        bool
}

// Period is one billed window's figures.
type Period struct {
	Limit                         spec.Limit
	Start, End                    int64
	Included, FromCredit, Overage int64
}

// Used is all that the window is billed for.
func (p *Period) Used() int64 { return spec.Plus(spec.Plus(p.Included, p.FromCredit), p.Overage) }
