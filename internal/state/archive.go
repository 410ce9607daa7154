package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

const (
	// ArchiveKept is how long after its end an archived period is kept.
	ArchiveKept = 35 * 24 * time.Hour
	// MaxArchived has room for the hours of that time, under two limits.
	MaxArchived = 2048
)

// Archived is the final figures of a period that has outlived its cells. It is a register too.
type Archived struct {
	Limit                         *spec.Limit
	End                           int64
	Included, FromCredit, Overage int64
	First, Latest                 Stamp // of its cells
}

// IsArchived reports whether l's periods are archived: 35 days of them are too many to keep as cells, but not as figures.
func IsArchived(l *spec.Limit) bool {
	return l.Kind == spec.Calendar && l.Unit <= spec.Hour && l.Nominal() >= time.Hour && PeriodKept(l) < ArchiveKept
}

// Archive adds a period, or merges it with another version of itself. The one that began first, and then changed
// last, stands. At the bound, the oldest period goes.
func (a *Account) Archive(theirs Archived) {
	i, _ := slices.BinarySearchFunc(a.Archived, theirs.End, func(p Archived, end int64) int { return cmp.Compare(p.End, end) })
	for ; i < len(a.Archived) && a.Archived[i].End == theirs.End; i++ {
		if ours := &a.Archived[i]; ours.Limit.SharesCounter(theirs.Limit) {
			if theirs.First < ours.First || theirs.First == ours.First && theirs.Latest > ours.Latest {
				*ours = theirs
			}
			return
		}
	}
	a.Archived = slices.Insert(a.Archived, i, theirs)
	a.Archived = a.Archived[max(len(a.Archived)-MaxArchived, 0):]
}
