package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/ringfence/ringfence/internal/notation"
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
			Name: m.Name, Addr: m.Addr, PeerAddr: m.PeerAddr, Zone: m.Zone, Self: m.Self, Leaving: m.Leaving, Share: m.Share,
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

func (h *handler) keys(r *http.Request, q body.KeysQuery) (body.Keys, error) {
	ctx := r.Context()
	p, err := h.find(q.Policy)
	switch {
	case err != nil:
		return body.Keys{}, err
	case q.Top > 0 && q.After != "":
		return body.Keys{}, rest.BadRequest(`"after" is for a page, and cannot go with "top"`)
	case q.Top == 0 && q.Limit != "":
		return body.Keys{}, rest.BadRequest(`"limit" is what "top" ranks by; the size of a page is "count"`)
	case q.Top > 0 && !p.inConfig:
		return body.Keys{}, h.unknownLimits(q.Policy)
	}
	done, err := h.startListing(ctx)
	if err != nil {
		return body.Keys{}, err
	}
	defer done()
	answer := body.Keys{Policy: q.Policy, InConfig: p.inConfig, Warning: h.spellingWarning(ctx, q.Policy)}
	var keys []limiter.KeyStatus
	through := p.Limiter
	if q.Top > 0 {
		through, keys, err = p.top(ctx, q.Limit, q.Top)
	} else {
		keys, answer.Next, err = p.page(ctx, q.After, q.Count)
	}
	if err != nil {
		return body.Keys{}, err
	}
	answer.Keys, err = p.describeAll(ctx, through, keys)
	return answer, err
}

// page gives up to count keys, and where the next page starts if there is one.
func (p found) page(ctx context.Context, after string, count int) (keys []limiter.KeyStatus, next string, err error) {
	if after, err = notation.ParseKey(after); err != nil {
		return nil, "", rest.BadRequest(`"after": %v`, err)
	}
	for key, err := range p.Limiter.KeysAfter(ctx, after) {
		if err != nil {
			return nil, "", err
		}
		if len(keys) == count {
			return keys, notation.Key(keys[count-1].Key), nil
		}
		keys = append(keys, key)
	}
	return keys, "", nil
}

// top ranks keys through a tier that has the limit, or else through the policy itself.
func (p found) top(ctx context.Context, limitText string, n int) (through *limiter.Limiter, keys []limiter.KeyStatus, err error) {
	through = p.Limiter
	limit, err := chooseLimit(limitText, through.Policy().Limits)
	if err != nil {
		return nil, nil, err
	}
	for _, tier := range p.Tiers {
		if tier != nil && slices.Contains(tier.Policy().Limits, limit) {
			through = tier
		}
	}
	keys, err = through.Top(ctx, limit, n)
	return through, keys, err
}

// describeAll shows each key under its own tier, and so reads again those that were listed through another.
func (p found) describeAll(ctx context.Context, through *limiter.Limiter, keys []limiter.KeyStatus) ([]body.Status, error) {
	statuses := make([]body.Status, len(keys))
	for i, key := range keys {
		s, err := p.subject("", key.Key)
		if err == nil && s.Limiter != through {
			key.Status, err = s.Status(ctx, key.Key)
		}
		if err != nil {
			return nil, err
		}
		statuses[i] = s.describe(key.Status)
	}
	return statuses, nil
}

// chooseLimit reads the field "limit", which may be left out where there is no choice.
func chooseLimit(text string, inForce []limiter.Limit) (limiter.Limit, error) {
	switch {
	case text != "":
		return limiter.ParseLimit(text)
	case len(inForce) == 1:
		return inForce[0], nil
	case len(inForce) == 0:
		return limiter.Limit{}, rest.BadRequest(`"limit": none applies`)
	}
	return limiter.Limit{}, rest.BadRequest(`"limit" is required, as there are several: %s`, strings.Join(texts(inForce), ", "))
}
