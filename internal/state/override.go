package state

import (
	"cmp"

	"github.com/ringfence/ringfence/internal/spec"
)

// Override is the latest override of a policy's name. Only its spec.OverrideKey has one.
type Override struct {
	Register
	spec.Override
	Ends int64 // a wall time, the largest for never, or 0 once it has been cleared
}

// MergeOverride keeps the later of two overrides, and none of theirs' memory. theirs may be nil.
func (r *Registers) MergeOverride(theirs *Override) {
	switch ours := r.Override; {
	case theirs == nil:
	case ours == nil:
		r.Override = new(*theirs)
	default:
		if cmp.Or(cmp.Compare(theirs.Stamp, ours.Stamp), cmp.Compare(theirs.Ends, ours.Ends),
			cmp.Compare(theirs.Mode, ours.Mode), cmp.Compare(theirs.Scale, ours.Scale)) > 0 {
			ours.Override, ours.Ends = theirs.Override, theirs.Ends
		}
		ours.Merge(theirs.Register)
	}
}
