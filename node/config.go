package node

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node/internal/leadership"
)

const (
	defaultBind        = "127.0.0.1:0"
	defaultPeerTimeout = 250 * time.Millisecond
	minPeerTimeout     = 10 * time.Millisecond
	maxPeerTimeout     = time.Minute
)

// Config sets up a Node. The zero value is a single node on loopback.
type Config struct {
	// Bind is where to gossip, as host:port. Port 0 picks a free one.
	Bind string
	// Advertise is where others reach Bind, if that is elsewhere. They reach PeerPort
	// at the same host, under its own number.
	Advertise string
	// PeerPort is for gRPC between members. It defaults to Bind's port + 1, or to any
	// free one when that is 0.
	PeerPort int
	// Join lists where to look for members, for as long as the node runs: addresses, DNS
	// names with any number of records, or SRV names. It may include this node, and dead ones.
	Join []string
	// Cluster names the cluster. Members of different names never merge.
	Cluster string
	// Secrets protect both ports. The first is used, and all are accepted, so that they
	// can be rotated. Each needs 16 bytes or more: openssl rand -base64 32.
	Secrets []string
	// Insecure allows binding beyond loopback without Secrets.
	Insecure bool

	// StateDir is a directory of this member's own, in which the keys that it holds and backs up are
	// kept too, at most 1 s behind, and whole after Close. It is made if need be. After a stop of all,
	// members may come back in any order and on any address, and the cluster waits up to 5 minutes for
	// every directory. Empty means memory only.
	StateDir string
	// MemoryOnly allows Durable policies without a StateDir. Their counts then end when every member stops.
	MemoryOnly bool
	// Zone names what can fail as one, such as a rack or an availability zone. A key's backup
	// is in another zone than its primary whenever there is one.
	Zone string
	// MinMembers stops the smaller side of a split. A member that hears from fewer, itself
	// included, decides nothing as a primary: Allow follows the policy's Fallback, and other
	// calls give limiter.ErrUnavailable. Make it a majority of the members that you run.
	MinMembers int

	// MaxKeys bounds the keys in memory, backup copies included; 0 means 1,000,000.
	MaxKeys int
	// PeerTimeout is how long a member may owe an answer before it is suspected;
	// 0 means 250 ms. A call that finds no primary gives up after four times as long.
	PeerTimeout time.Duration
	// Logger is quiet while all is well; nil means slog.Default(). It is called on a
	// goroutine of its own, and if it falls 4,096 lines behind, further ones are dropped.
	Logger *slog.Logger
	// OnLock is called for each lock that this member imposes, as its key's primary, on
	// one goroutine off the request path. If it falls 4,096 behind, further ones are dropped.
	OnLock func(limiter.LockedKey)
	// OnEvent is told once, by one member, of each lock that a key earns, each threshold that it
	// reaches and each change made to it by hand. It is called as OnLock is, on a goroutine of its own.
	OnEvent func(Event)
}

func (c *Config) fillAndCheck() error {
	c.Bind = cmp.Or(strings.TrimSpace(c.Bind), defaultBind)
	c.PeerTimeout = cmp.Or(c.PeerTimeout, defaultPeerTimeout)
	c.MaxKeys = cmp.Or(c.MaxKeys, store.DefaultMaxKeys)
	c.Zone = strings.TrimSpace(c.Zone)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	switch {
	case c.MaxKeys < 0:
		return spec.Invalid("Config.MaxKeys", "%d is negative", c.MaxKeys)
	case c.PeerTimeout < minPeerTimeout || c.PeerTimeout > maxPeerTimeout:
		return spec.Invalid("Config.PeerTimeout", "%v must be from %v to %v", c.PeerTimeout, minPeerTimeout, maxPeerTimeout)
	case c.MinMembers < 0 || c.MinMembers > leadership.MaxMembers:
		return spec.Invalid("Config.MinMembers", "%d must be from 0 to %d", c.MinMembers, leadership.MaxMembers)
	case len(c.Zone) > leadership.MaxZoneBytes:
		return spec.Invalid("Config.Zone", "%d bytes is over the limit of %d", len(c.Zone), leadership.MaxZoneBytes)
	case c.PeerPort < 0 || c.PeerPort > math.MaxUint16:
		return spec.Invalid("Config.PeerPort", "%d is not a port", c.PeerPort)
	}
	return nil
}

// addresses resolves Bind once, so that both ports are on the address that was checked.
func (c *Config) addresses(ctx context.Context) (gossip, peer netip.AddrPort, err error) {
	host, portText, err := net.SplitHostPort(c.Bind)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return gossip, peer, spec.Invalid("Config.Bind", "%q is not a host and a port, such as 0.0.0.0:7946", c.Bind)
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", cmp.Or(host, "0.0.0.0"))
	if err != nil {
		return gossip, peer, cmp.Or(ctx.Err(), spec.Invalid("Config.Bind", "%v", err))
	}
	ip := ips[max(slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Unmap().Is4() }), 0)].Unmap()

	peerPort := uint64(c.PeerPort)
	if peerPort == 0 && port != 0 {
		peerPort = port + 1
	}
	switch {
	case !ip.IsLoopback() && len(c.Secrets) == 0 && !c.Insecure:
		err = spec.Invalid("Config.Secrets", "whoever reaches %s could reset counters and lock keys: "+
			"set Secrets (make one with: openssl rand -base64 32), or Insecure on a network that you trust", c.Bind)
	case peerPort > math.MaxUint16 || peerPort == port && port != 0:
		err = spec.Invalid("Config.PeerPort", "it must be a port other than Bind's, %d", port)
	}
	return netip.AddrPortFrom(ip, uint16(port)), netip.AddrPortFrom(ip, uint16(peerPort)), err
}
