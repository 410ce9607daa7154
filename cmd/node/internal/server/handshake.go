package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
)

// secure gives the plain text of a TLS socket. The handshake happens at its first use,
// under the deadline that the protocol's server has set by then.
func (c *certificates) secure(socket net.Conn) net.Conn {
	metered := &meteredSocket{Conn: socket, left: maxHandshakeBytes}
	conn := tls.Server(metered, c.current.Load())
	return secureConn{conn, sync.OnceValue(func() error {
		err := conn.Handshake()
		metered.done = true
		if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
			_, _ = io.WriteString(socket, "HTTP/1.0 400 Bad Request\r\nContent-Type: application/json\r\n\r\n"+
				`{"error":"this listener has TLS: use https://"}`+"\n")
		}
		// A probe that connects and hangs up is no fault.
		if err != nil && metered.left < maxHandshakeBytes {
			c.failures.Do(func() { c.log.Warn("a TLS handshake failed", "from", socket.RemoteAddr().String(), "error", err) })
		}
		return err
	})}
}

type secureConn struct {
	net.Conn
	handshake func() error
}

func (c secureConn) Read(p []byte) (int, error) {
	if err := c.handshake(); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (c secureConn) Write(p []byte) (int, error) {
	if err := c.handshake(); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// meteredSocket bounds a handshake, of which crypto/tls would buffer 256 KiB.
type meteredSocket struct {
	net.Conn
	left int
	done bool
}

func (s *meteredSocket) Read(p []byte) (int, error) {
	if s.done {
		return s.Conn.Read(p)
	}
	if s.left == 0 {
		return 0, fmt.Errorf("the handshake is over the limit of %d bytes", maxHandshakeBytes)
	}
	n, err := s.Conn.Read(p[:min(len(p), s.left)])
	s.left -= n
	return n, err
}
