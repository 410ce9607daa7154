package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"

	"google.golang.org/grpc"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
)

// listener is an open port, or nothing if it is off.
type listener struct {
	name   string
	socket *connections
	tls    *certificates // nil without TLS
	log    *slog.Logger
}

// endpoint is what a listener is opened from.
type endpoint struct {
	name, addr string
	tls        config.TLS
	protocol   string // as TLS negotiates it
	bounds     bounds
}

func endpointsOf(p config.Process) (admin, decisions, envoy endpoint) {
	return endpoint{"admin", p.Admin, p.TLS.Admin, "http/1.1", adminBounds().under(p.TLS.Admin)},
		endpoint{"http", p.HTTP, p.TLS.HTTP, "http/1.1", httpBounds().under(p.TLS.HTTP)},
		endpoint{"grpc", p.GRPC, p.TLS.GRPC, "h2", grpcBounds().under(p.TLS.GRPC)}
}

// certificates reads the endpoint's TLS files. It gives nil if it has no use for any.
func (e endpoint) certificates(log *slog.Logger) (*certificates, error) {
	if e.addr == config.Off || e.tls == (config.TLS{}) {
		return nil, nil
	}
	c, err := loadCertificates(e.tls, e.protocol, log.With("listener", e.name))
	if err != nil {
		return nil, fmt.Errorf("TLS of the %s listener: %w", e.name, err)
	}
	return c, nil
}

func checkCertificates(endpoints ...endpoint) error {
	for _, e := range endpoints {
		if _, err := e.certificates(slog.New(slog.DiscardHandler)); err != nil {
			return err
		}
	}
	return nil
}

func (e endpoint) listen(log *slog.Logger) (listener, error) {
	if e.addr == config.Off {
		return listener{}, nil
	}
	tls, err := e.certificates(log)
	if err != nil {
		return listener{}, err
	}
	socket, err := net.Listen("tcp", e.addr)
	if err != nil {
		return listener{}, fmt.Errorf("%w; choose another address with --%s, or turn it off with --%[2]s off", err, e.name)
	}
	return listener{e.name, newConnections(socket, e.bounds), tls, log}, nil
}

func (l listener) addr() string {
	if l.socket == nil {
		return config.Off
	}
	return l.socket.Addr().String()
}

func (l listener) close() {
	if l.socket != nil {
		_ = l.socket.Close()
	}
}

// start runs serve on the connections that wrap makes, and renews the certificates
// meanwhile. wait returns once serve has.
func (l listener) start(serve func(net.Listener) error, wrap wrapper, failed chan<- error) (wait func()) {
	var tasks sync.WaitGroup
	serving, served := context.WithCancel(context.Background())
	tasks.Go(func() {
		defer served()
		err := serve(acceptor{l.socket, l.tls, wrap})
		if err != nil && !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, grpc.ErrServerStopped) {
			failed <- fmt.Errorf("the %s listener: %w", l.name, err)
		}
	})
	if l.tls != nil {
		tasks.Go(func() { l.tls.watch(serving) })
	}
	return tasks.Wait
}

// A wrapper makes a protocol's connection of a socket, and of the plain text that it carries.
type wrapper func(socket *connection, plain net.Conn) net.Conn

type acceptor struct {
	*connections
	tls  *certificates
	wrap wrapper
}

func (a acceptor) Accept() (net.Conn, error) {
	socket, err := a.accept()
	switch {
	case err != nil:
		return nil, err
	case a.tls == nil:
		return a.wrap(socket, socket), nil
	}
	return a.wrap(socket, a.tls.secure(socket)), nil
}
