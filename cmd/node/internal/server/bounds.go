package server

import (
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
)

const (
	// Envoy passes on 60 KiB of a client's headers by default, and nginx 32 KiB.
	maxHeaderBytes = 64 << 10
	// This is for the health service. Envoy's service reads and weighs its own messages.
	maxMessageBytes   = 4 << 10
	maxMetadataBytes  = 8 << 10
	maxHandshakeBytes = 16 << 10
	maxStreams        = 1024 // of one gRPC connection

	// This is longer than nginx, Traefik and Caddy keep an idle connection, so that they close it first.
	idleTimeout = 3 * time.Minute
)

// bounds is what one listener takes on at once. The figures are chosen so that all three
// listeners together stay under 512 MB, which TestMemoryAtEveryBound measures.
type bounds struct {
	connections int
	// grace is how long a connection may take over a request before it gives way to a new one.
	grace       time.Duration
	readTimeout time.Duration

	// These two bound the weight of HTTP requests: of those whose headers are still
	// arriving, and of the large ones that are being served.
	arriving, large int64

	// These bound gRPC streams over all connections. Health needs no token, so it has
	// bounds of its own.
	calls, healthCalls, watches int64
}

// under gives the bounds for a listener with these files. TLS doubles what a connection takes.
func (b bounds) under(files config.TLS) bounds {
	if files != (config.TLS{}) {
		b.connections /= 2
	}
	return b
}

// waiters leaves a quarter of the connections to checks that do not wait.
func (b bounds) waiters() int { return b.connections * 3 / 4 }

func httpBounds() bounds {
	return bounds{connections: 3072, grace: time.Second, readTimeout: 10 * time.Second, arriving: 4 << 20, large: 12 << 20}
}

func adminBounds() bounds {
	b := httpBounds()
	b.connections, b.arriving, b.large = 256, 1<<20, 2<<20
	return b
}

func grpcBounds() bounds {
	return bounds{connections: 1024, grace: time.Second, readTimeout: 10 * time.Second, calls: 3072, healthCalls: 32, watches: 1024}
}
