package integration_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/ring"
	"github.com/ringfence/ringfence/test/internal/harness"
)

// namespace is a network of the test's own. The machine's is never touched.
type namespace struct{ name, ip string }

func command(line string) error {
	args := strings.Fields(line)
	if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", line, err, out)
	}
	return nil
}

// wired makes namespaces, each with a cable to one switch.
func wired(t *testing.T, n int) (all []namespace) {
	must := func(format string, args ...any) {
		if err := command(fmt.Sprintf(format, args...)); err != nil {
			missing(t, "iproute2, nftables and the right to make network namespaces", err)
		}
	}
	add := func(name string) {
		must("ip netns add %s", name)
		t.Cleanup(func() { check(t, command("ip netns delete "+name)) })
	}
	hub := "ringfence-" + rand.Text()[:8]
	add(hub)
	must("ip -n %s link add switch up type bridge", hub)
	for i := 1; i <= n; i++ {
		ns := namespace{fmt.Sprint(hub, "-", i), fmt.Sprint("192.0.2.", i)}
		add(ns.name)
		must("ip link add cable netns %s type veth peer name port%d netns %s", ns.name, i, hub)
		must("ip -n %s link set port%d master switch up", hub, i)
		must("ip -n %s address add %s/24 dev cable", ns.name, ns.ip)
		must("ip -n %s link set cable up", ns.name)
		must("ip -n %s link set lo up", ns.name)
		must("ip netns exec %s nft add table inet cut", ns.name)
		must("ip netns exec %s nft add chain inet cut in { type filter hook input priority 0 ; }", ns.name)
		all = append(all, ns)
	}
	return all
}

func wiredPair(t *testing.T) (a, b namespace) {
	pair := wired(t, 2)
	return pair[0], pair[1]
}

// cut drops what comes over the cable, and tells the sender nothing.
func (ns namespace) cut() error {
	return command("ip netns exec " + ns.name + " nft add rule inet cut in iifname cable drop")
}

// cutFrom is cut for what one other sends.
func (ns namespace) cutFrom(other namespace) error {
	return command("ip netns exec " + ns.name + " nft add rule inet cut in ip saddr " + other.ip + " drop")
}

// resetStreams answers each TCP packet that comes over the cable with a reset.
func (ns namespace) resetStreams() error {
	return command("ip netns exec " + ns.name + " nft add rule inet cut in iifname cable meta l4proto tcp reject with tcp reset")
}

func (ns namespace) heal() error {
	return command("ip netns exec " + ns.name + " nft flush chain inet cut in")
}

func (ns namespace) host() harness.Host {
	return harness.Host{
		Enter: []string{"ip", "netns", "exec", ns.name},
		Flags: []string{"--bind=0.0.0.0:0", "--advertise=" + ns.ip},
		Dial:  ns.dial,
	}
}

func (ns namespace) dial(ctx context.Context, network, addr string) (conn net.Conn, err error) {
	err = ns.within(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, addr)
		return err
	})
	return conn, err
}

// within opens a socket inside the namespace, where it stays when the thread has left.
func (ns namespace) within(open func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	there, err := os.Open("/run/netns/" + ns.name)
	if err != nil {
		return err
	}
	defer there.Close()
	if err := unix.Setns(int(there.Fd()), unix.CLONE_NEWNET); err != nil {
		return err
	}
	defer func() {
		if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(err) // other tests would run on this thread, in the wrong network
		}
	}()
	return open()
}

// cutOff is a daemon that has no copy of some partitions, so that its answers there are degraded.
type cutOff struct{ *harness.Daemon }

func (d cutOff) Charge(ctx context.Context, key string) (int64, error) {
	count, err := d.Daemon.Charge(ctx, key)
	if errors.Is(err, harness.ErrDegraded) {
		err = nil
	}
	return count, err
}

func TestSplitOfAMinuteHeals(t *testing.T) {
	testmode.Long(t)
	a, b := wiredPair(t)
	c := newDaemons(t, plainBinary, brisk)
	pair, loner := &pool[*harness.Daemon]{t: t}, &pool[cutOff]{t: t}
	pair.Add(c.grow(a.host()))
	pair.Add(c.grow(a.host()))
	loner.Add(cutOff{c.grow(b.host())})
	members := c.settle().Ring()
	before := c.plant("before")
	check(t, c.AwaitCopies(t.Context(), before.Keys()))

	check(t, a.cut())
	check(t, b.cut())
	minute := time.After(time.Minute)

	// Each side takes everything on, sets locks of its own, and counts the same keys.
	pair.settle()
	loner.settle()
	pair.verify(before)
	onPair, onLoner, shared := pair.plant("pair"), loner.plant("loner"), harness.Markers{}
	for _, key := range harness.Keys("shared", 60) {
		unknown := !keeps(members, 2, harness.Counted().Name, key)
		for n := range int64(3) {
			count, err := pair.Any().Charge(t.Context(), key)
			check(t, err)
			expect(t, "the pair's count of "+key, count, n+1)
			a, err := loner.Any().Ask(t.Context(), harness.Request{Policy: harness.Counted().Name, Key: key})
			check(t, err)
			expect(t, "the loner's count of "+key, a.Quota-a.Remaining, n+1)
			expect(t, "whether the loner's answer for "+key+" is degraded", a.Degraded, unknown)
		}
		shared[key] = harness.State{Used: 6}
	}
	t.Parallel() // so that the minute passes while other tests run; only now, as answers are degraded for just 5 minutes
	<-minute
	expect(t, "partitions led by the two sides", c.census().Total().Held, 2*ring.Partitions)
	expect(t, "members that the pair misses", metric(t, pair.Any(), "ringfence_members_silent"), 1)
	expect(t, "members that the loner misses", metric(t, loner.Any().Daemon, "ringfence_members_silent"), 2)

	load := pair.Load(harness.Keys("load", loadKeys), loadPace)
	t.Cleanup(load.Stop)
	check(t, load.Flow(t.Context()))
	// Until the merge ends, either side may answer for any key, as after a pause.
	healing := harness.Event{Kind: harness.Paused, Held: func(string) bool { return true }, Resumed: time.Now()}
	check(t, a.heal())
	check(t, b.heal())
	c.awaitMerges(ring.Partitions)

	(&traffic[*harness.Daemon]{pool: &c.pool, load: load, markers: before}).judge(healing)
	c.verify(onPair, onLoner, shared)
}

func TestCallsGoRoundALinkThatDropsPackets(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	hosts, c := wired(t, 3), newDaemons(t, plainBinary, brisk)
	for _, ns := range hosts {
		c.grow(ns.host())
	}
	a, b, keys := c.Members()[0], c.Members()[1], c.keysOfEach("probe", 2)
	markers := c.plant("before")
	check(t, hosts[1].cutFrom(hosts[0]))

	// A call for a key of the other side is what shows that the link is down.
	for _, d := range []*harness.Daemon{a, b} {
		for _, key := range keys {
			check(t, poll.Wait(t.Context(), "a primary answers", func() error {
				_, err := d.Charge(t.Context(), key)
				return err
			}))
		}
	}
	traffic := c.startTraffic()
	traffic.judgeExact()
	c.verify(markers)
}
