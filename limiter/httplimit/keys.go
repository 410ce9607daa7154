package httplimit

import (
	"net/http"
	"net/netip"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/internal/client"
)

// ByIP charges each request to its [ClientIP].
func ByIP(l *limiter.Limiter, trustedProxies ...netip.Prefix) func(*http.Request) []limiter.Check {
	return Proxies{Trusted: trustedProxies}.ByIP(l)
}

// ByHeader charges each request to the value of the named header, or as [ByIP] does if
// that is missing or blank. A request with two different values is denied as TooCostly,
// because servers differ on which one they read.
//
// The header Host is read as by [Host].
//
// Every new value has a quota of its own, so authenticate it, or limit by address too.
func ByHeader(l *limiter.Limiter, name string, trustedProxies ...netip.Prefix) func(*http.Request) []limiter.Check {
	return Proxies{Trusted: trustedProxies}.ByHeader(l, name)
}

// ClientIP is the client's address as a key: an IPv4 address, or the /64 of an IPv6 one.
// A client behind NAT64 has its IPv4 address.
//
// It is the direct peer's, unless that is a trusted proxy. Then it is the rightmost entry
// of X-Forwarded-For that is not one, and again the peer's if there is no such entry or
// it is no address. A peer on a Unix socket counts as 127.0.0.1, for trust too.
func ClientIP(r *http.Request, trustedProxies ...netip.Prefix) string {
	return Proxies{Trusted: trustedProxies}.ClientIP(r)
}

// Host is the name in a request's Host header, in lower case, with no port or final dot.
func Host(r *http.Request) string { return client.Host(r.Host) }

// Proxies is for trusted proxies that name the client in another header than X-Forwarded-For.
type Proxies struct {
	Trusted []netip.Prefix
	// Header is the one header to believe, so the proxies must set it or append to it. It is
	// "Forwarded" (RFC 7239), or one that holds addresses, such as "X-Real-IP". Empty means
	// X-Forwarded-For.
	Header string
}

// ByIP is the function [ByIP], behind these proxies.
func (p Proxies) ByIP(l *limiter.Limiter) func(*http.Request) []limiter.Check {
	trusted := client.Trust(p.Trusted, p.Header)
	return func(r *http.Request) []limiter.Check {
		return []limiter.Check{l.Check(addressKey(r, trusted), 1)}
	}
}

// ByHeader is the function [ByHeader], behind these proxies.
func (p Proxies) ByHeader(l *limiter.Limiter, name string) func(*http.Request) []limiter.Check {
	name = http.CanonicalHeaderKey(name)
	byIP := p.ByIP(l)
	return func(r *http.Request) []limiter.Check {
		values := r.Header[name]
		if name == "Host" { // net/http moves it out of the map
			values = []string{Host(r)}
		}
		if checks := client.ByValue(l, values); checks != nil {
			return checks
		}
		return byIP(r)
	}
}

// ClientIP is the function [ClientIP], behind these proxies.
func (p Proxies) ClientIP(r *http.Request) string {
	return addressKey(r, client.Trust(p.Trusted, p.Header))
}

// ClientAddr is the whole address that [Proxies.ClientIP] makes a key of, by which to pick a tier.
func (p Proxies) ClientAddr(r *http.Request) netip.Addr {
	trusted := client.Trust(p.Trusted, p.Header)
	return trusted.Address(r.RemoteAddr, r.Header[trusted.Header])
}

func addressKey(r *http.Request, trusted client.Proxies) string {
	return trusted.AddressKey(r.RemoteAddr, r.Header[trusted.Header])
}
