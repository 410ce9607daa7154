package state

import (
	"cmp"
	"time"
)

// Backoff is the latest fall in a key's rates. It is kept until they have grown back.
type Backoff struct {
	Register
	Rate  float64       // the part of the rates that it left
	From  time.Duration // the instant from which they grow; a report before then is one of the same burst
	Step  time.Duration // they grow once in each
	Paced bool          // the rates are also spread evenly over their periods
}

// IsSound reports whether a backoff that has been read can be worked with.
func (b *Backoff) IsSound() bool { return b.Stamp > 0 && b.Rate > 0 && b.Rate <= 1 && b.Step > 0 }

// mergeBackoff keeps the later, or of two with one stamp the lower.
func (r *Registers) mergeBackoff(theirs *Backoff) {
	switch ours := r.Backoff; {
	case theirs == nil:
	case ours == nil:
		r.Backoff = new(*theirs)
	default:
		both := ours.Register
		if both.Merge(theirs.Register); cmp.Or(cmp.Compare(theirs.Stamp, ours.Stamp), cmp.Compare(ours.Rate, theirs.Rate), cmp.Compare(theirs.From, ours.From),
			cmp.Compare(theirs.Step, ours.Step), cmp.Compare(flag(theirs.Paced, 1), flag(ours.Paced, 1))) > 0 {
			*ours = *theirs
		}
		ours.Register = both
	}
}
