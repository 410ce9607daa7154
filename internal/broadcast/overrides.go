package broadcast

import (
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

// MaxOverrides is how many policies a caller may have overridden at one time.
const MaxOverrides = 256

// Override is a policy's override, and when it ends. The zero value is none.
type Override struct {
	spec.Override
	Ends int64 // a wall time, or the largest for never
}

// Left is how much longer o is in force.
func (o Override) Left() time.Duration {
	switch o.Ends {
	case 0:
		return 0
	case math.MaxInt64:
		return spec.Forever
	}
	return time.Duration(max(o.Ends-time.Now().UnixNano(), 0))
}

// Set has overrides by the names of their policies. It never changes, and may be nil.
type Set map[string]Override

// Of gives the override that is in force for a policy's name, or none.
func (s *Set) Of(policy string) Override {
	if s == nil || (*s)[policy].Left() == 0 {
		return Override{}
	}
	return (*s)[policy]
}

// InForce gives a copy without the overrides that have ended.
func (s *Set) InForce() Set {
	all := Set{}
	if s != nil {
		maps.Copy(all, *s)
	}
	maps.DeleteFunc(all, func(_ string, o Override) bool { return o.Left() == 0 })
	return all
}

// Overrides is a table's overrides as callers read them, with no lock.
type Overrides struct {
	set     atomic.Pointer[Set]
	watches sync.Map // its keys are *watch
}

// Load gives the same pointer until an override changes, and nil while there is none.
func (all *Overrides) Load() *Set { return all.set.Load() }

// put needs the table's lock.
func (all *Overrides) put(policy string, o Override) {
	if o.Left() == 0 && (all.Load() == nil || (*all.Load())[policy] == Override{}) {
		return // only a tombstone has come
	}
	next := all.Load().InForce()
	if next[policy] = o; o.Left() == 0 {
		delete(next, policy)
	}
	if len(next) == 0 {
		all.set.Store(nil)
	} else {
		all.set.Store(&next)
	}
	all.interrupt(policy)
}
