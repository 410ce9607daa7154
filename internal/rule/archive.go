package rule

import (
	"slices"

	"github.com/ringfence/ringfence/internal/state"
)

// isListed reports whether a bill's period is still kept, as cells or in the archive.
func isListed(b *state.Bill, now state.Now) bool {
	return !b.IsClosed(now.Wall) || state.IsArchived(b.Limit) && now.Wall-b.End < int64(state.ArchiveKept)
}

// archive keeps the figures of a counter's periods whose cells are about to go.
func archive(s *state.State, c *state.Counter, now state.Now) {
	for end := range c.Periods {
		if now.Wall-end < int64(state.PeriodKept(c.Limit)) {
			continue
		}
		var spare state.Bill
		b, t := *billOf(s, c, c.Limit, end, &spare, now), totalOf(c, end)
		// It may have been merged in too late to be reconciled.
		b.Draws = slices.Clone(b.Draws)
		returnRefunded(s, &b, now)
		drawCharged(s, nil, &b, now)
		if p := periodOf(&b); isListed(&b, now) {
			s.OpenAccount().Archive(state.Archived{
				Limit: b.Limit, End: end, Included: p.Included, FromCredit: p.FromCredit, Overage: p.Overage, First: t.first, Latest: t.latest,
			})
		}
	}
}

// archived gives the archived periods that ended after a wall time, and are still kept. The account may be nil.
func archived(a *state.Account, since int64, now state.Now) []state.Archived {
	if a == nil {
		return nil
	}
	kept := a.Archived
	for since = max(since, now.Wall-int64(state.ArchiveKept)); len(kept) > 0 && kept[0].End <= since; {
		kept = kept[1:]
	}
	return kept
}
