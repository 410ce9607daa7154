package integration_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/test/internal/harness"
)

const bridgeIP = "172.17.0.1"

// bridgedPair makes two hosts that each have a container bridge, with one container on it.
func bridgedPair(t *testing.T) (a, b namespace) {
	a, b = wiredPair(t)
	for _, ns := range []namespace{a, b} {
		for _, line := range []string{
			"link add docker0 type bridge",
			"link add outside master docker0 type veth peer name inside",
			"address add " + bridgeIP + "/16 dev docker0",
			"link set inside up", "link set outside up", "link set docker0 up",
		} {
			if err := command("ip -n " + ns.name + " " + line); err != nil {
				missing(t, "a kernel with bridges", err)
			}
		}
		poll.Until(t, "the bridge is up", func() bool { return strings.Contains(ns.output(t, "ip", "link", "show", "docker0"), "state UP") })
	}
	return a, b
}

func (ns namespace) output(t *testing.T, args ...string) string {
	out, err := exec.Command("ip", append([]string{"netns", "exec", ns.name}, args...)...).Output()
	check(t, err)
	return string(out)
}

// unadvertised is a host whose daemon must choose its own address.
func (ns namespace) unadvertised(join ...string) harness.Host {
	host := ns.host()
	host.Flags = []string{"--bind=0.0.0.0:7946", "--state-dir=off"}
	for _, entry := range join {
		host.Flags = append(host.Flags, "--join", entry)
	}
	return host
}

func TestAdvertisesTheAddressThatRoutesToJoin(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	for name, joinOfFirst := range map[string]func(a, b namespace) []string{
		"the other":                func(_, b namespace) []string { return []string{b.ip} },
		"itself":                   func(a, _ namespace) []string { return []string{a.ip} },
		"after some with no route": func(_, b namespace) []string { return []string{"127.0.0.1", "198.51.100.1", b.ip} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := bridgedPair(t)
			check(t, command("ip netns exec "+b.name+" nft add rule inet cut in meta l4proto udp counter"))
			c := newDaemons(t, binaryLikeOurs, patient)

			first := c.grow(a.unadvertised(joinOfFirst(a, b)...))
			if rules := b.output(t, "nft", "list", "ruleset"); !strings.Contains(rules, "counter packets 0 ") {
				t.Errorf("finding the route sent a packet:\n%s", rules)
			}
			second := c.grow(b.unadvertised())

			expect(t, "the first's address", first.Gossip, a.ip+":7946")
			expect(t, "the second's address", second.Gossip, b.ip+":7946")
			expect(t, "a guess is logged", strings.Contains(first.Log()+second.Log(), "guessed"), false)
			if !t.Failed() {
				c.settle()
			}
		})
	}
}

func TestGuessedAddressIsLogged(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	a, _ := bridgedPair(t)
	d := newDaemons(t, binaryLikeOurs, patient).grow(a.unadvertised())
	for _, want := range []string{"level=WARN", "set Advertise", fmt.Sprintf("advertising %s,", d.Gossip), a.ip} {
		poll.Until(t, "the log has "+want, func() bool { return strings.Contains(d.Log(), want) })
	}
}
