package integration_test

import (
	"fmt"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/ring"
	"github.com/ringfence/ringfence/test/internal/harness"
)

func TestBansHoldOnBothSidesOfASplit(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	s := openSpread(t)
	pair, lone := s.Members()[0], s.Members()[2]
	change := func(d *harness.Daemon, route, duration string, keys []string) {
		check(t, each(keys, func(_ int, key string) error {
			return d.Post(t.Context(), route, harness.Request{Policy: "billed", Key: key, Duration: duration})
		}))
	}
	expectReason := func(d *harness.Daemon, want string, keys []string) {
		check(t, each(keys, func(_ int, key string) error {
			a, err := d.Ask(t.Context(), harness.Request{Policy: "billed", Key: key})
			if err == nil && a.Reason != want {
				err = fmt.Errorf("%s is %s, want %s", key, a.Reason, want)
			}
			return err
		}))
	}
	awaitBans := func(want int) {
		for _, d := range s.Members() {
			poll.Equal(t, "the bans that a member knows", func() int { return metric(t, d, "ringfence_bans") }, want)
		}
	}
	before, during := harness.Keys("before", 300), harness.Keys("during", 50)
	change(pair, "/v1/lock", "forever", before)
	awaitBans(300)

	heal := s.cutOffLast()
	poll.Equal(t, "the partitions led by the two sides", func() int { return s.census().Total().Held }, 2*ring.Partitions)
	expectReason(pair, "locked", before)
	expectReason(lone, "locked", before)
	change(lone, "/v1/unlock", "", before[:100])
	change(pair, "/v1/reset", "", before[100:200])
	change(lone, "/v1/lock", "forever", during)
	heal()

	s.recover()
	awaitBans(150)
	for _, d := range s.Members() {
		expectReason(d, "ok", before[:200])
		expectReason(d, "locked", append(during, before[200:]...))
	}
}
