package peer

import (
	"context"
	"net"
	"sync"

	"github.com/ringfence/ringfence/node/internal/leadership"
)

// maxConnections leaves room for every member to be replacing its connection.
const maxConnections = 2 * leadership.MaxMembers

// gate bounds a listener's connections, and closes them when ctx ends. gRPC's Stop
// would wait out a handshake that a client has left hanging.
type gate struct {
	net.Listener
	ctx  context.Context
	open chan struct{}
}

func newGate(ctx context.Context, ln net.Listener) *gate {
	return &gate{ln, ctx, make(chan struct{}, maxConnections)}
}

func (g *gate) Accept() (net.Conn, error) {
	for {
		conn, err := g.Listener.Accept()
		if err != nil {
			return nil, err
		}
		select {
		case g.open <- struct{}{}:
			stop := context.AfterFunc(g.ctx, func() { conn.Close() })
			return &gatedConn{conn, sync.OnceFunc(func() { stop(); <-g.open })}, nil
		default:
			conn.Close()
		}
	}
}

type gatedConn struct {
	net.Conn
	release func()
}

func (c *gatedConn) Close() error {
	c.release()
	return c.Conn.Close()
}
