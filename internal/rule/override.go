package rule

import (
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// SetOverride gives the spec.OverrideKey of a policy's name an override for d, in place of any other.
func SetOverride(s *state.State, o spec.Override, d time.Duration, issued int64, now state.Now) {
	putOverride(s, state.Override{Override: o, Ends: spec.Plus(now.Wall, int64(d))}, issued, now)
}

// ClearOverride ends the override.
func ClearOverride(s *state.State, issued int64, now state.Now) {
	putOverride(s, state.Override{}, issued, now)
}

// putOverride keeps it for as long as any tombstone: the one that it replaces may have been for ever.
func putOverride(s *state.State, o state.Override, issued int64, now state.Now) {
	o.Register = tombstone(stampByHand(s, issued, now), maxTombstone, now)
	s.Register().MergeOverride(&o)
}
