package gossip

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
)

// A location is where this member listens and where it says it does.
type location struct {
	bound      netip.AddrPort
	advertised netip.AddrPort
	machine    []netip.Addr // of the interfaces that are up
	guessed    bool         // the advertised address is one of several, and Join did not show which is right
}

// locate resolves Bind and Advertise. Ports of 0 stay so until boundTo.
func locate(ctx context.Context, s settings) (location, error) {
	var l location
	var err error
	l.machine, err = machineAddrs()
	if err != nil && s.bind.isWildcard() && s.advertise.host == "" {
		return location{}, fmt.Errorf("find an address to advertise (set Advertise): %w", err)
	}

	l.bound = netip.AddrPortFrom(netip.IPv4Unspecified(), s.bind.port)
	l.advertised = netip.AddrPortFrom(mostReachable(l.machine), s.advertise.port)
	if s.bind.isWildcard() && s.advertise.host == "" {
		var ip netip.Addr
		ip, l.guessed = chooseAddr(ctx, s, l.machine)
		l.advertised = netip.AddrPortFrom(ip, s.advertise.port)
	}
	if !s.bind.isWildcard() {
		addrs, err := lookupHost(ctx, s.resolver, s.bind.host, s.bind.port)
		if err != nil {
			return location{}, fmt.Errorf("resolve Bind: %w", err)
		}
		l.bound = addrs[0]
		l.advertised = netip.AddrPortFrom(l.bound.Addr(), s.advertise.port)
	}
	if s.advertise.host != "" {
		addrs, err := lookupHost(ctx, s.resolver, s.advertise.host, s.advertise.port)
		if err != nil {
			return location{}, fmt.Errorf("resolve Advertise: %w", err)
		}
		if !slices.Contains(addrs, l.advertised) {
			l.advertised = addrs[0]
		}
	}
	return l, nil
}

func (l location) boundTo(port uint16) location {
	l.bound = netip.AddrPortFrom(l.bound.Addr(), port)
	l.advertised = netip.AddrPortFrom(l.advertised.Addr(), cmp.Or(l.advertised.Port(), port))
	return l
}

// isSelf reports whether addr reaches this member.
func (l location) isSelf(addr netip.AddrPort) bool {
	return addr == l.bound || addr == l.advertised || l.bound.Addr().IsUnspecified() && l.isOwnPort(addr)
}

func (l location) isOwnPort(addr netip.AddrPort) bool {
	return addr.Port() == l.bound.Port() && (addr.Addr().IsLoopback() || slices.Contains(l.machine, addr.Addr()))
}

// others returns those of one name's addresses that may be other members. A
// name such as localhost has a record in each IP family: if one is this member,
// so is its twin.
func (l location) others(addrs []netip.AddrPort) []netip.AddrPort {
	namesSelf := slices.ContainsFunc(addrs, l.isSelf)
	return slices.DeleteFunc(slices.Clone(addrs), func(addr netip.AddrPort) bool {
		isTwin := namesSelf && l.isOwnPort(addr) && addr.Addr().Is4() != l.bound.Addr().Is4()
		return isTwin || l.isSelf(addr)
	})
}
