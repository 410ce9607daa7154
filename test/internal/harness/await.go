package harness

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/ring"
)

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Settle waits until the members see each other and nobody else, and every partition
// is with its owner and has a backup.
func (p *Pool[M]) Settle(ctx context.Context) (c Census, err error) {
	// A census is not one instant, so it takes two that agree.
	var before *Standing
	err = poll.Wait(ctx, "the cluster settles", func() (err error) {
		last := before
		before = nil
		if c, err = p.Census(ctx); err != nil {
			return err
		}
		if err := c.unsettled(); err != nil {
			return err
		}
		if before = new(c.Total()); last == nil || last.Merges != before.Merges || last.Takeovers != before.Takeovers {
			return errors.New("partitions are still changing hands")
		}
		return nil
	})
	return c, err
}

// AwaitCopies returns once the backups have all that was done to keys before it was
// called. A partition's changes travel together, so it charges a new key beside each
// and waits for the copies of those.
func (p *Pool[M]) AwaitCopies(ctx context.Context, keys []string) error {
	for _, key := range keys {
		if _, err := p.Any().Charge(ctx, newNeighbour(key)); err != nil {
			return err
		}
	}
	return poll.Wait(ctx, "every key has one copy", func() error {
		c, err := p.Census(ctx)
		if sum := c.Total(); err == nil && (sum.BackedUp != ring.Partitions || sum.Copies != sum.Keys) {
			err = fmt.Errorf("%d partitions are backed up, with %d copies of %d keys", sum.BackedUp, sum.Copies, sum.Keys)
		}
		return err
	})
}

func newNeighbour(key string) string {
	for i, p := time.Now().UnixNano(), partitionOf(key); ; i++ {
		if neighbour := key + "+" + strconv.FormatInt(i, 36); partitionOf(neighbour) == p {
			return neighbour
		}
	}
}
