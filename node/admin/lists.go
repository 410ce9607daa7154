package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
)

// maxListings bounds the listings under way, since each asks every partition.
const maxListings = 4

// startListing waits for a turn, which done gives back.
func (h *handler) startListing(ctx context.Context) (done func(), err error) {
	select {
	case h.listings <- struct{}{}:
		return func() { <-h.listings }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (h *handler) members(*http.Request, rest.None) (body.Members, error) {
	answer := body.Members{Members: []body.Member{}}
	for _, m := range h.Node.Members() {
		answer.Members = append(answer.Members, body.Member{
			Name: m.Name, Addr: m.Addr, PeerAddr: m.PeerAddr, Self: m.Self, Leaving: m.Leaving, Share: m.Share,
		})
	}
	return answer, nil
}

func (h *handler) locks(r *http.Request, q body.LocksQuery) (body.Locks, error) {
	ctx := r.Context()
	p, err := h.find(q.Policy)
	if err != nil {
		return body.Locks{}, err
	}
	done, err := h.startListing(ctx)
	if err != nil {
		return body.Locks{}, err
	}
	defer done()
	answer := body.Locks{Policy: q.Policy, InConfig: p.inConfig, Locks: []body.LockedKey{}, Warning: h.spellingWarning(ctx, q.Policy)}
	var locks []limiter.LockedKey
	for lock, err := range p.Limiter.Locks(ctx) {
		if err != nil {
			return body.Locks{}, err
		}
		if answer.Truncated = len(locks) == q.Limit; answer.Truncated {
			break
		}
		locks = append(locks, lock)
	}
	slices.SortFunc(locks, func(a, b limiter.LockedKey) int { return cmp.Compare(a.Key, b.Key) })
	for _, lock := range locks {
		answer.Locks = append(answer.Locks, body.LockedKey{Key: body.KeyOf(lock.Key), Lock: body.LockOf(lock.LockedFor)})
	}
	return answer, nil
}
