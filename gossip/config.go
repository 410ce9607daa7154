package gossip

import (
	"fmt"
	"log/slog"
	"math"
	"net"
	"strings"
)

const (
	maxClusterLen  = 128
	maxJoinEntries = 256
)

// Config says where a member listens and how it finds the others.
type Config struct {
	// Bind is the host:port to listen on. Port 0 picks a free one. An empty
	// host, 0.0.0.0 or :: is every interface; a name is resolved to one address.
	Bind string

	// Advertise is the host or host:port at which others reach Bind. A missing
	// or zero port is the bound one. A missing host is the bound one too or,
	// when that is every interface, the address of this machine that routes to
	// Join. If Join shows none, it is a guess, a private IPv4 one for preference,
	// which is logged if there were others.
	Advertise string

	// Join lists up to 256 places to look for members: addresses or names, with
	// a port or without (7946), and SRV names, which start with "_". Every record
	// of a name is used, and names are looked up afresh on each retry. The list
	// may include this member and dead ones. Blank entries are ignored.
	Join []string

	// Cluster is a name of up to 128 bytes. Members of different names never merge.
	Cluster string

	// Keys are AES keys of 16, 24 or 32 bytes. The first encrypts and all
	// decrypt. With none, gossip is plain and anyone who reaches it may join.
	Keys [][]byte

	// PeerPort is told to the others as the port of [Member.PeerAddr].
	PeerPort int

	Logger   *slog.Logger  // nil: slog.Default()
	Resolver *net.Resolver // nil: net.DefaultResolver
}

// settings is a Config checked and parsed. It shares no slice with the caller.
type settings struct {
	bind, advertise endpoint
	join            []endpoint
	label           string
	keys            [][]byte
	peerPort        uint16
	logger          *slog.Logger
	resolver        *net.Resolver
}

func (c Config) parse() (settings, error) {
	s := settings{
		// Never empty, which tells a member of another cluster from a health
		// check or from another program that uses memberlist.
		label:    labelPrefix + c.Cluster,
		peerPort: uint16(c.PeerPort),
		logger:   c.Logger,
		resolver: c.Resolver,
	}
	if s.logger == nil {
		s.logger = slog.Default()
	}
	if s.resolver == nil {
		s.resolver = net.DefaultResolver
	}

	var err error
	if s.bind, err = parseBind(c.Bind); err != nil {
		return settings{}, fmt.Errorf("bad Bind %q: %w", c.Bind, err)
	}
	if s.advertise, err = parseAdvertise(c.Advertise); err != nil {
		return settings{}, fmt.Errorf("bad Advertise %q: %w", c.Advertise, err)
	}
	if len(c.Join) > maxJoinEntries {
		return settings{}, fmt.Errorf("bad Join: %d entries, and the limit is %d", len(c.Join), maxJoinEntries)
	}
	for _, text := range c.Join {
		if strings.TrimSpace(text) == "" {
			continue
		}
		entry, err := parseJoin(text)
		if err != nil {
			return settings{}, fmt.Errorf("bad Join entry %q: %w", text, err)
		}
		s.join = append(s.join, entry)
	}
	if len(c.Cluster) > maxClusterLen {
		return settings{}, fmt.Errorf("bad Cluster: %d bytes, and the limit is %d", len(c.Cluster), maxClusterLen)
	}
	if c.PeerPort < 0 || c.PeerPort > math.MaxUint16 {
		return settings{}, fmt.Errorf("bad PeerPort %d: %w", c.PeerPort, errPort)
	}
	for i, key := range c.Keys {
		if n := len(key); n != 16 && n != 24 && n != 32 {
			return settings{}, fmt.Errorf("bad Keys: key %d has %d bytes, not 16, 24 or 32", i+1, n)
		}
		s.keys = append(s.keys, append([]byte(nil), key...))
	}
	return s, nil
}

const labelPrefix = "ringfence/"
