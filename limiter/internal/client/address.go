// Package client turns what a request says of its sender into a limiter key, in the
// same way for HTTP and gRPC.
package client

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"slices"

	"github.com/realclientip/realclientip-go"
)

// The headers in which proxies list the hops before them.
const (
	forwardedFor = "X-Forwarded-For"
	forwarded    = "Forwarded"
)

// ipv6Bits is the least that one subscriber is given.
const ipv6Bits = 64

// Proxies are the networks whose word on a client's address is believed.
type Proxies struct {
	// Header is the canonical name of the one header in which they give it.
	Header  string
	trusted []net.IPNet
}

// Trust copies prefixes. An invalid one matches nothing. No header means X-Forwarded-For.
func Trust(prefixes []netip.Prefix, header string) Proxies {
	proxies := Proxies{Header: http.CanonicalHeaderKey(cmp.Or(header, forwardedFor))}
	for _, p := range prefixes {
		if p.IsValid() {
			proxies.trusted = append(proxies.trusted, net.IPNet{
				IP:   p.Masked().Addr().AsSlice(),
				Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen()),
			})
		}
	}
	return proxies
}

// AddressKey is the key of [Proxies.Address]: an IPv4 address, or the /64 of an IPv6 one.
func (p Proxies) AddressKey(peer string, hops []string) string {
	ip := p.Address(peer, hops)
	if ip.Is4() {
		return ip.String()
	}
	return netip.PrefixFrom(ip, ipv6Bits).Masked().String()
}

// Address is that of the last hop that is no trusted proxy, or of the peer if
// they name none. A peer with no IP address is on this host, and counts as 127.0.0.1.
// The hops are the values of p.Header.
func (p Proxies) Address(peer string, hops []string) netip.Addr {
	addr, err := realclientip.ParseIPAddr(peer)
	if err != nil {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	if slices.ContainsFunc(p.trusted, func(n net.IPNet) bool { return n.Contains(addr.IP) }) {
		if hop, err := realclientip.ParseIPAddr(p.lastUntrusted(hops)); err == nil {
			addr = hop
		}
	}
	ip, _ := netip.AddrFromSlice(addr.IP)
	return untranslated(ip)
}

// lastUntrusted reads every header but Forwarded as a list of addresses, which may have only one.
func (p Proxies) lastUntrusted(hops []string) string {
	syntax := forwardedFor
	if p.Header == forwarded {
		syntax, hops = forwarded, slices.Clone(hops)
		for i, line := range hops {
			hops[i] = withoutQuotedSeparators(line)
		}
	}
	// It errs only on another header name.
	strategy, _ := realclientip.NewRightmostTrustedRangeStrategy(syntax, p.trusted)
	return strategy.ClientIP(http.Header{syntax: hops}, "")
}

// withoutQuotedSeparators keeps a client's text that a proxy quotes, as in host="...", from
// passing for a hop. It reads from the right, since the client wrote what is on the left.
func withoutQuotedSeparators(line string) string {
	text, quoted := []byte(line), false
	for i, c := range slices.Backward(text) {
		switch {
		case c == '"' && (!quoted || i == 0 || text[i-1] != '\\'):
			quoted = !quoted
		case quoted && (c == ',' || c == ';'):
			text[i] = '_'
		}
	}
	return string(text)
}

// untranslated gives the IPv4 address of a client that a socket or a NAT64 gateway shows as
// IPv6. All of a gateway's clients are in one /64, and would otherwise share a key.
func untranslated(ip netip.Addr) netip.Addr {
	const (
		wellKnown = "\x00\x64\xff\x9b\x00\x00\x00\x00\x00\x00\x00\x00" // 64:ff9b::/96
		localUse  = "\x00\x64\xff\x9b\x00\x01"                         // 64:ff9b:1::/48
	)
	b := ip.As16()
	// A local prefix shorter than /96 puts the client elsewhere, and ends in three zeros (RFC 6052).
	if string(b[:12]) == wellKnown || string(b[:6]) == localUse && [3]byte(b[13:]) != [3]byte{} {
		return netip.AddrFrom4([4]byte(b[12:]))
	}
	return ip.Unmap()
}

// isAddressKey is true of everything that AddressKey returns.
func isAddressKey(key string) bool {
	if ip, err := netip.ParseAddr(key); err == nil {
		return ip.Is4()
	}
	p, err := netip.ParsePrefix(key)
	return err == nil && p.Bits() == ipv6Bits
}
