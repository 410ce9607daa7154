package store

import (
	"strings"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/state"
)

// Threshold is one that a key has reached.
type Threshold struct {
	Policy, Key string
	rule.Threshold
}

// notify tells of the thresholds that a key has reached, and reports whether there were any. Only a
// primary that has the key's state does: any other might lack its plan.
func (sh *shard) notify(pt *part, e *entry, s *state.State, now state.Now) bool {
	if !pt.leads || pt.Incomplete || now.Fallback && !sh.store.leadsNow(pt, now.Mono) {
		return false
	}
	reached := rule.NewThresholds(s, now)
	for i := 0; i < len(reached) && sh.store.cfg.OnThreshold != nil; i++ {
		sh.store.cfg.OnThreshold(Threshold{sh.groupOf(e).policy, strings.Clone(pt.key(e)), reached[i]})
	}
	return len(reached) > 0
}

// notifyAll tells of those that were reached while part of a partition was away.
func (sh *shard) notifyAll(pt *part, now state.Now) {
	for i := range pt.entries {
		if e := &pt.entries[i]; sh.all[e.shape].limit == nil && sh.notify(pt, e, sh.load(e, &sh.seen), now) {
			sh.noteKey(pt, e, &now)
		}
	}
}
