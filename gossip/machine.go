package gossip

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// routeTimeout bounds the lookups that a start waits for. The joiner makes its own.
const routeTimeout = 2 * time.Second

// chooseAddr picks the address to advertise for a wildcard Bind. A container bridge looks
// like any other private network, so only the route to the other members tells them apart.
// It reports a guess if there is no such route and the choice has a rival in its IP family.
func chooseAddr(ctx context.Context, s settings, machine []netip.Addr) (chosen netip.Addr, guessed bool) {
	chosen = mostReachable(machine)
	rivals := slices.DeleteFunc(slices.Clone(machine), func(ip netip.Addr) bool { return ip == chosen || !ip.IsGlobalUnicast() })
	if len(rivals) == 0 {
		return chosen, false
	}
	for _, to := range lookupAll(ctx, s.resolver, s.join) {
		if from := sourceFor(to); from.IsGlobalUnicast() {
			return from, false
		}
	}
	return chosen, slices.ContainsFunc(rivals, func(ip netip.Addr) bool { return ip.Is4() == chosen.Is4() })
}

// lookupAll returns the addresses of the entries that resolve in time, in the entries' order.
func lookupAll(ctx context.Context, r *net.Resolver, entries []endpoint) []netip.AddrPort {
	ctx, cancel := context.WithTimeout(ctx, routeTimeout)
	defer cancel()
	found := make([][]netip.AddrPort, len(entries))
	var lookups sync.WaitGroup
	for i, entry := range entries {
		lookups.Go(func() { found[i], _ = entry.lookup(ctx, r) }) // the joiner reports failures
	}
	lookups.Wait()
	return slices.Concat(found...)
}

// sourceFor returns the address from which this machine would send to addr, or the zero
// address if it has no route. Connecting a UDP socket picks the route and sends nothing.
func sourceFor(addr netip.AddrPort) netip.Addr {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return netip.Addr{}
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
}

func machineAddrs() ([]netip.Addr, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var ips []netip.Addr
	for _, in := range interfaces {
		if in.Flags&net.FlagRunning == 0 {
			continue
		}
		addrs, err := in.Addrs()
		if err != nil {
			return nil, err
		}
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				ips = append(ips, prefix.Addr())
			}
		}
	}
	return ips, nil
}

// mostReachable guesses which of a machine's addresses its neighbours can reach.
func mostReachable(ips []netip.Addr) netip.Addr {
	for _, suits := range []func(netip.Addr) bool{
		func(ip netip.Addr) bool { return ip.Is4() && ip.IsPrivate() },
		func(ip netip.Addr) bool { return ip.Is4() && ip.IsGlobalUnicast() },
		netip.Addr.IsPrivate,
		netip.Addr.IsGlobalUnicast,
	} {
		if i := slices.IndexFunc(ips, suits); i >= 0 {
			return ips[i]
		}
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}
