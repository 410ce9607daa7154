package admin

import (
	"context"
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ringfence/ringfence/node/admin/internal/paced"
)

// keptWalks bounds the results that are kept of each kind of walk.
const keptWalks = 8

// A walk reads every key of the cluster. Open pages share its result, and it is repeated
// unasked so seldom that it takes well under 1% of a core.
type walks[T any] struct {
	*lru.Cache[walkName, *paced.Job[T]]
}

// walkName is a policy, and the filter or limit that the walk is for.
type walkName struct{ policy, variant string }

func newWalks[T any]() walks[T] {
	cache, _ := lru.New[walkName, *paced.Job[T]](keptWalks) // It fails only for a size below 1.
	return walks[T]{cache}
}

// listing says how far a walk's result can be trusted.
type listing struct {
	Policy  string `json:"policy"`
	Listed  bool   `json:"listed"` // There is a result.
	AgeMS   int64  `json:"age_ms"`
	Pending bool   `json:"pending"`
	Failure string `json:"failure,omitempty"` // of the last walk
}

// get gives the last result, after waiting for a walk that is due until ctx ends.
func (w walks[T]) get(ctx context.Context, h *handler, name walkName, fresh bool, walk func(context.Context) (T, error)) (T, listing) {
	w.ContainsOrAdd(name, &paced.Job[T]{})
	job, kept := w.Get(name)
	if !kept {
		job = &paced.Job[T]{}
	}
	if fresh {
		job.Outdate()
	}
	r := job.Get(ctx, func(ctx context.Context) (value T, rest time.Duration, err error) {
		// A walk outlives its request, so a long wait for a turn would let them pile up.
		waiting, cancel := context.WithTimeout(ctx, pagePatience)
		defer cancel()
		done, err := h.startListing(waiting)
		if err != nil {
			return value, pagePatience, errors.New("too many other listings are under way")
		}
		defer done()
		began := time.Now()
		if value, err = walk(ctx); err != nil {
			return value, minWalkRest, err
		}
		return value, restAfterWalk(time.Since(began), h.page.survey.Last().Value.Keys()), nil
	})
	l := listing{Policy: name.policy, Listed: !r.At.IsZero(), Pending: r.Pending}
	if l.Listed {
		l.AgeMS = time.Since(r.At).Milliseconds()
	}
	if r.Err != nil {
		l.Failure = r.Err.Error()
	}
	return r.Value, l
}

const minWalkRest = 5 * time.Second

// restAfterWalk goes by the time taken and by the keys, because members walk in parallel
// and so spend more than that time. The time counts only up to a point, past which a walk
// has more likely waited for a slow member than worked.
func restAfterWalk(took time.Duration, keys int64) time.Duration {
	return max(minWalkRest, min(600*took, 2*time.Minute), time.Duration(keys)*300*time.Microsecond)
}
