package state

import (
	"cmp"
	"time"
)

// Backoff is the latest fall in a key's rates. It is kept until they have grown back.
type Backoff struct {
	Register
	Rate  float64       // the part of the rates that it left
	Top   float64       // the part that the upstream is thought to take
	From  time.Duration // the instant from which they grow; a report before then is one of the same burst
	Span  time.Duration // how long they take to grow back from a first fall
	Paced bool          // the rates are also spread evenly over their periods
}

// IsSound reports whether a backoff that has been read can be worked with.
func (b *Backoff) IsSound() bool {
	return b.Stamp > 0 && 0 < b.Rate && b.Rate <= b.Top && b.Top <= 1 && 0 < b.Span && b.Span <= time.Hour
}

// mergeBackoff keeps the later, or of two with one stamp the lower.
func (r *Registers) mergeBackoff(theirs *Backoff) {
	switch ours := r.Backoff; {
	case theirs == nil:
	case ours == nil:
		r.Backoff = new(*theirs)
	default:
		both := ours.Register
		if both.Merge(theirs.Register); cmp.Or(cmp.Compare(theirs.Stamp, ours.Stamp), cmp.Compare(ours.Rate, theirs.Rate), cmp.Compare(theirs.From, ours.From),
			cmp.Compare(ours.Top, theirs.Top), cmp.Compare(theirs.Span, ours.Span), cmp.Compare(flag(theirs.Paced, 1), flag(ours.Paced, 1))) > 0 {
			*ours = *theirs
		}
		ours.Register = both
	}
}
