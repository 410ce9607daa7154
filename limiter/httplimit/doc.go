// Package httplimit puts a limiter in front of a net/http handler or client.
//
// [Middleware] asks [Config].Checks what a request costs and whom, answers a denial
// with 429 and Retry-After, and releases Concurrent slots when the handler ends.
// [Transport] is for the other direction: it makes a client wait its turn at an upstream.
//
// # Keys
//
// [ByIP] and [ByHeader] make keys that an operator can type, and that are the same as
// those of package grpclimit:
//
//	203.0.113.7        an IPv4 client, also behind NAT64 or as IPv4-mapped IPv6
//	2001:db8:1:2::/64  an IPv6 client, whatever its zone
//	127.0.0.1          a peer with no IP address, such as one on a Unix socket
//	the-api-key        a header's value, without the spaces around it
//	sha256:9f86d0...   the digest, in hex, of a value that is over 1,024 bytes, has
//	                   the form of an address key, or itself starts with "sha256:"
//
// So no header value shares a key with an address, or with another value.
package httplimit
