package node

import (
	"cmp"
	"fmt"
	"time"

	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/limiter"
)

// Overrides gives the overrides that are in force, by the names of their policies. Each For is
// the time that is left. It uses no network.
func (n *Node) Overrides() map[string]limiter.Override {
	var all map[string]limiter.Override
	for policy, o := range n.table.Overrides.Load().InForce() {
		if all == nil {
			all = map[string]limiter.Override{}
		}
		all[policy] = overrideOf(o.Override, o.Left())
	}
	return all
}

// logOverrides tells of the overrides that have begun or ended here. It is given what it last returned.
func (n *Node) logOverrides(were broadcast.Set) broadcast.Set {
	are := n.table.Overrides.Load().InForce()
	for policy, o := range are {
		if o != were[policy] {
			n.log.Info("ringfence: a policy is overridden", "policy", policy, "override", overrideDetail(o.Override), "for", notation.TimeLeft(o.Left()))
		}
	}
	for policy := range were {
		if _, still := are[policy]; !still {
			n.log.Info("ringfence: a policy's override has ended", "policy", policy)
		}
	}
	return are
}

func overrideOf(o spec.Override, lasts time.Duration) limiter.Override {
	return limiter.Override{Mode: limiter.Mode(o.Mode), Scale: cmp.Or(o.Scale, 1), For: lasts}
}

func overrideDetail(o spec.Override) string {
	switch mode := limiter.Mode(o.Mode); {
	case cmp.Or(o.Scale, 1) == 1:
		return mode.String()
	case mode == limiter.ModeAsWritten:
		return fmt.Sprintf("scale %g", o.Scale)
	default:
		return fmt.Sprintf("%v, scale %g", mode, o.Scale)
	}
}
