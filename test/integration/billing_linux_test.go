package integration_test

import (
	"errors"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/ring"
	"github.com/ringfence/ringfence/test/internal/harness"
)

// split cuts one of three daemons off, under load, and gives it and what heals the cut.
func (b *billing) split(t *testing.T) (lone *harness.Daemon, heal func()) {
	near, far := wiredPair(t)
	b.open(near.host(), near.host(), far.host())
	check(t, errors.Join(near.cut(), far.cut()))
	return b.Members()[2], func() { check(t, errors.Join(near.heal(), far.heal())) }
}

func TestBillingThroughASplit(t *testing.T) {
	t.Parallel()
	b := newBilling(t, defaultTimeout)
	_, heal := b.split(t)
	poll.Equal(t, "the partitions held by the two sides", func() int { return b.census().Total().Held }, 2*ring.Partitions)
	harness.Sleep(t.Context(), *splitLength)
	b.flow()
	heal()
	b.judge()
}

func TestTheLoneSideAdmitsNothingAsAHolder(t *testing.T) {
	t.Parallel()
	b := newBilling(t, defaultTimeout)
	check(t, b.fleet.Set("min_members: 2"))
	lone, heal := b.split(t)
	poll.Equal(t, "the members that the lone one misses", func() int { return silent(t, lone) }, 2)
	for _, key := range harness.Keys("probe", 100) {
		if _, err := lone.Check(t.Context(), harness.Billed, key); !errors.Is(err, harness.ErrDegraded) {
			t.Fatalf("the lone side answered a check of %s with %v, and not by its fallback", key, err)
		}
		if _, err := lone.Status(t.Context(), harness.Billed, key); !harness.IsUnavailable(err) {
			t.Fatalf("the lone side answered for the status of %s with %v", key, err)
		}
	}
	b.flow()

	// What its fallback has counted is on its disk, and nowhere else.
	away := b.kill(lone)
	heal()
	b.start(away...)
	b.judge()
}
