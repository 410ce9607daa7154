package node

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/drift"
)

const (
	driftTopic    = "drift"
	driftInterval = 5 * time.Second
)

// PolicyLimits is what one member applies under a policy's name.
type PolicyLimits struct {
	Policy string
	Tiers  []string // the limits of each, as text, in order
}

// watchDrift compares this member's limits with one other's at a time, for Stats. It stays with a
// member for as long as they differ.
func (n *Node) watchDrift() {
	compare, age := time.NewTicker(driftInterval), time.NewTicker(drift.Epoch)
	defer compare.Stop()
	defer age.Stop()
	for turn := 0; ; {
		select {
		case <-n.ctx.Done():
			return
		case <-age.C:
			n.applied.Age()
		case <-compare.C:
			differing := n.compareLimits(turn)
			if n.drift.Store(&differing); len(differing) == 0 {
				turn++
			}
		}
	}
}

func (n *Node) compareLimits(turn int) (differing []string) {
	ours, others := n.applied.Summary(), n.topics.Peers.Others()
	if len(ours) == 0 || len(others) == 0 {
		return nil
	}
	// Each member begins with the next by name, so that every member is compared in every turn.
	slices.Sort(others)
	next, _ := slices.BinarySearch(others, n.name)
	var theirs drift.Summary
	if n.askFor(n.ctx, others[(next+turn)%len(others)], driftTopic, &theirs) != nil {
		return nil
	}
	return ours.Differing(theirs)
}

func (n *Node) answerDrift(context.Context, string, []byte) ([]byte, bool) {
	return encode(n.applied.Summary()), true
}

// noteDrift fills in the reports' Drift, from the summary that came with each.
func noteDrift(reports []Report, summaries []drift.Summary) {
	differing := map[string]bool{}
	for i, ours := range summaries {
		for _, theirs := range summaries[:i] {
			for _, policy := range ours.Differing(theirs) {
				differing[policy] = true
			}
		}
	}
	for i := range reports {
		r := &reports[i]
		for policy, applied := range summaries[i] {
			if differing[policy] {
				r.Drift = append(r.Drift, PolicyLimits{policy, applied.Tiers()})
			}
		}
		slices.SortFunc(r.Drift, func(a, b PolicyLimits) int { return strings.Compare(a.Policy, b.Policy) })
	}
}
