package limiter

import (
	"context"
	"iter"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

// Period is what a key used in one window of a Durable policy's longest Calendar limit: a line of its bill.
type Period struct {
	Key        string
	Limit      Limit     // of the window's last request, or a plan that SetLimits has set for ever since
	Start, End time.Time // in the limit's zone
	// Used is the sum of the other three. Included came from the quota and rollover that the key had at
	// the time, or was used while the limit was Displaced. FromCredit came from credits and grants.
	// Overage is the rest. Where the limit allowed none, a Grant or a greater quota in the same window pays it off.
	Used, Included, FromCredit, Overage int64
}

// Periods lists the windows that have ended after since, for every key of the policy's name, whatever
// its limits are by now. It works as [Limiter.Keys] does, and gives each key's periods together, oldest
// first. A window in which nothing was used is left out.
//
// A key keeps its last three windows, and at least 35 days of them. Of windows shorter than an hour it
// keeps 64. A Settle that comes late still corrects the period of its admission,
// for up to 64 windows.
func (l *Limiter) Periods(ctx context.Context, since time.Time) iter.Seq2[Period, error] {
	return l.PeriodsAfter(ctx, since, "")
}

// PeriodsAfter is the part of [Limiter.Periods] that follows all the periods of key, as [Limiter.KeysAfter] is of Keys.
func (l *Limiter) PeriodsAfter(ctx context.Context, since time.Time, key string) iter.Seq2[Period, error] {
	return func(yield func(Period, error) bool) {
		for k, err := range l.listAfter(ctx, store.Call{Op: store.OpPeriods, More: &store.More{Until: wallTime(since)}}, key) {
			if err != nil {
				yield(Period{}, err)
				return
			}
			for i := range k.Periods {
				if !yield(periodOf(k.Key, &k.Periods[i]), nil) {
					return
				}
			}
		}
	}
}

func periodOf(key string, p *rule.Period) Period {
	zone := p.Limit.Location()
	return Period{key, Limit{p.Limit}, time.Unix(0, p.Start).In(zone), time.Unix(0, p.End).In(zone), p.Used(), p.Included, p.FromCredit, p.Overage}
}
