//go:build unix

package integration_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/test/internal/harness"
)

// whereItIs is a machine whose clock shows the given hour, so that no day ends in a test.
func whereItIs(hour int) harness.Host {
	west := (time.Now().UTC().Hour()-hour+36)%24 - 12
	return harness.Host{Enter: []string{"env", fmt.Sprintf("TZ=Etc/GMT%+d", west)}}
}

func TestDaemonsInDifferentZonesShareALocalQuota(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	c := newDaemons(t, binaryLikeOurs, patient, "daily: {limits: [5/day calendar Local]}")
	morning, evening := c.grow(whereItIs(6)), c.grow(whereItIs(18))
	c.settle()
	const keys = 20 // so that each daemon holds some
	charge := func(d *harness.Daemon, want int64) {
		t.Helper()
		for key := range keys {
			used, err := d.Check(t.Context(), "daily", fmt.Sprint(key))
			check(t, err)
			expect(t, "used", used, want)
		}
	}
	charge(morning, 1)
	charge(evening, 2)
	check(t, morning.Terminate(t.Context()))
	charge(evening, 3)
	expect(t, "the log advises naming the zone", strings.Contains(evening.Log(), "name the zone"), true)
}
