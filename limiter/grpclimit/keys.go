package grpclimit

import (
	"context"
	"net/netip"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/internal/client"
)

// ByPeer charges each call to its [ClientIP].
func ByPeer(l *limiter.Limiter, trustedProxies ...netip.Prefix) func(ctx context.Context, fullMethod string) []limiter.Check {
	return Proxies{Trusted: trustedProxies}.ByPeer(l)
}

// ByMetadata charges each call to the value of the named metadata, or as [ByPeer] does
// if that is missing or blank. A call with two different values is denied as TooCostly.
//
// The name "host" means the call's authority, without its port and in lower case.
//
// Every new value has a quota of its own, so authenticate it, or limit by address too.
func ByMetadata(l *limiter.Limiter, name string, trustedProxies ...netip.Prefix) func(ctx context.Context, fullMethod string) []limiter.Check {
	return Proxies{Trusted: trustedProxies}.ByMetadata(l, name)
}

// ClientIP is the client's address as a key: an IPv4 address, or the /64 of an IPv6 one.
// It reads the peer and the metadata x-forwarded-for by the rules of httplimit.ClientIP.
func ClientIP(ctx context.Context, trustedProxies ...netip.Prefix) string {
	return Proxies{Trusted: trustedProxies}.ClientIP(ctx)
}

// Proxies is for trusted proxies that name the client in other metadata than x-forwarded-for.
type Proxies struct {
	Trusted []netip.Prefix
	// Header is the name of the one to believe, as in httplimit.Proxies.
	Header string
}

// ByPeer is the function [ByPeer], behind these proxies.
func (p Proxies) ByPeer(l *limiter.Limiter) func(ctx context.Context, fullMethod string) []limiter.Check {
	trusted := client.Trust(p.Trusted, p.Header)
	return func(ctx context.Context, _ string) []limiter.Check {
		return []limiter.Check{l.Check(addressKey(ctx, trusted), 1)}
	}
}

// ByMetadata is the function [ByMetadata], behind these proxies.
func (p Proxies) ByMetadata(l *limiter.Limiter, name string) func(ctx context.Context, fullMethod string) []limiter.Check {
	name = strings.ToLower(name)
	byPeer := p.ByPeer(l)
	return func(ctx context.Context, fullMethod string) []limiter.Check {
		if checks := client.ByValue(l, values(ctx, name)); checks != nil {
			return checks
		}
		return byPeer(ctx, fullMethod)
	}
}

// ClientIP is the function [ClientIP], behind these proxies.
func (p Proxies) ClientIP(ctx context.Context) string {
	return addressKey(ctx, client.Trust(p.Trusted, p.Header))
}

func values(ctx context.Context, name string) []string {
	if name != "host" {
		return metadata.ValueFromIncomingContext(ctx, name)
	}
	hosts := metadata.ValueFromIncomingContext(ctx, ":authority")
	for i, authority := range hosts {
		hosts[i] = client.Host(authority)
	}
	return hosts
}

func addressKey(ctx context.Context, trusted client.Proxies) string {
	var addr string
	if p, ok := peer.FromContext(ctx); ok && p.Addr != nil {
		addr = p.Addr.String()
	}
	return trusted.AddressKey(addr, metadata.ValueFromIncomingContext(ctx, trusted.Header))
}
