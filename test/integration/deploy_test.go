package integration_test

import (
	"crypto/rand"
	"slices"
	"testing"

	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func TestDeploysAreExact(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	for name, deploy := range map[string]func(*cluster){
		"rolling": (*cluster).roll,
		"rolling with the old one down first": func(c *cluster) {
			for _, old := range c.Members() {
				c.retire(old)
				c.grow()
			}
		},
		"all at once": func(c *cluster) {
			old := c.Members()
			c.startTogether(slices.Repeat([]node.Config{c.joining()}, len(old))...)
			c.retire(old...)
		},
		"3 to 1 to 5": func(c *cluster) {
			c.retire(c.Members()[:2]...)
			c.startTogether(slices.Repeat([]node.Config{c.joining()}, 4)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 3, patientConfig())
			first := c.Members()
			for _, l := range c.limiters(hourly(10))[:2] {
				spend(t, l, "four spent", 2)
			}
			traffic := c.startTraffic()

			deploy(c)

			traffic.judgeExact()
			expect(t, "calls left of 10", exhaust(t, c.limiters(hourly(10)), "four spent", 10), 6)
			for _, r := range append(first, c.Members()...) {
				expect(t, "fallbacks", r.Stats().Fallbacks, 0)
			}
			for key, want := range traffic.markers {
				expect(t, key+" is refused", spend(t, c.Any().counted, key, 1).Reason == limiter.Locked, want.Locked)
			}
		})
	}
}

func TestSecretRotationLosesNoCount(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	old, next := rand.Text(), rand.Text()
	cfg := patientConfig()
	cfg.Secrets = []string{old}
	c := startCluster(t, 3, cfg)
	traffic := c.startTraffic()
	for _, secrets := range [][]string{{old, next}, {next, old}, {next}} {
		c.cfg.Secrets = secrets
		c.roll()
	}
	traffic.judgeExact()
}
