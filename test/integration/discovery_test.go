package integration_test

import (
	"crypto/rand"
	"net"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/test/internal/harness"
)

// sharesOneQuota tries keys of every member through every member.
func (c *cluster) sharesOneQuota(t *testing.T) {
	t.Helper()
	const quota = 10
	policy := hourly(quota)
	policy.Name = harness.Counted().Name
	for _, key := range c.keysOfEach("shared", 1) {
		expect(t, "calls allowed for "+key, exhaust(t, c.limiters(policy), key, quota), quota)
	}
}

func TestIPv6(t *testing.T) {
	t.Parallel()
	cfg := patientConfig()
	cfg.Bind, cfg.Secrets = "[::1]:0", []string{rand.Text()}
	probe, err := net.Listen("tcp", cfg.Bind)
	if err != nil {
		missing(t, "IPv6 on loopback", err)
	}
	probe.Close()

	c := startCluster(t, 3, cfg)
	for _, m := range c.Any().Members() {
		if !strings.HasPrefix(m.Addr, "[::1]:") || !strings.HasPrefix(m.PeerAddr, "[::1]:") {
			t.Errorf("a member is at %s and %s", m.Addr, m.PeerAddr)
		}
	}
	c.sharesOneQuota(t)
}

func TestAdvertisedAddressDiffersFromTheBoundOne(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	c := newCluster(t, patientConfig())
	var seed string
	for range 3 {
		outside, cfg := openPort(t), c.cfg
		if seed == "" {
			seed = outside.addr
		}
		cfg.Bind, cfg.Advertise, cfg.Join = freeAddrs(t, 1)[0], outside.addr, []string{seed}
		outside.forward(t, cfg.Bind)
		r := c.startTogether(cfg)[0]
		expect(t, "Addr", r.Addr(), outside.addr)
		expect(t, "its own entry in Members", r.self().Addr, outside.addr)
		// The first has only itself to join, and would complain if it did not know that.
		expect(t, "its log", r.log.String(), "")
	}
	c.sharesOneQuota(t)
}

func TestDeadEntriesFirstInJoin(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	c := startCluster(t, 2, patientConfig())
	markers := c.plant("marker")
	// Two refuse connections, and two take them and say nothing.
	c.cfg.Join = append(freeAddrs(t, 2), openPort(t).addr, openPort(t).addr)

	late := c.grow()
	expect(t, "members known when Start returns", len(late.Members()), 3)
	c.verify(markers)
	c.sharesOneQuota(t)
}

func TestAllReplicasStartInTheSameInstant(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	c := newCluster(t, patientConfig())
	c.cfg.Join = freeAddrs(t, 5)
	keys := harness.Keys("key", 100)
	check(t, together(len(c.cfg.Join), func(i int) error {
		cfg := c.cfg
		cfg.Bind = cfg.Join[i]
		r, err := startReplica(t, cfg)
		if err != nil {
			return err
		}
		c.Add(r)
		// Each takes calls from the moment that its Start returns.
		for _, key := range keys {
			if _, err := r.Charge(t.Context(), key); err != nil {
				return err
			}
		}
		return nil
	}))
	want := harness.Markers{}
	for _, key := range keys {
		want[key] = harness.State{Used: int64(len(c.cfg.Join))}
	}
	expect(t, "partitions that had two primaries", c.settle().Total().Merges, 0)
	c.verify(want)
}

func TestAnotherClusterReusesAMembersAddress(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	addr := freeAddrs(t, 1)[0]
	c := newCluster(t, patientConfig())
	first := c.cfg
	first.Bind = addr
	gone := c.startTogether(first)[0]
	c.grow()
	c.grow()
	c.settle()
	markers := c.plant("marker")
	check(t, c.AwaitCopies(t.Context(), markers.Keys()))
	c.Remove(gone)
	gone.crash()

	// The survivors go on trying both of its ports.
	other := newCluster(t, node.Config{Cluster: rand.Text(), Bind: addr, PeerTimeout: patient})
	stranger := other.grow()
	poll.Equal(t, "a survivor refused", func() bool { return strings.Contains(stranger.log.String(), "another cluster name") }, true)

	c.settle()
	c.verify(markers)
	expect(t, "keys with the stranger", other.settle().Total().Keys, 0)
}
