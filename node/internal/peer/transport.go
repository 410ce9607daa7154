package peer

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/internal/topic"
	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/wire"
)

const (
	service        = "ringfence.peer.v2.Peer"
	exchangeMethod = "Exchange"
	relayMethod    = "Relay"

	// A fixed window turns off gRPC's bandwidth probes, which would add a ping and
	// its answer to nearly every frame.
	window = 1 << 20
	// greetingTimeout drops a connection that does not get as far as a hello. It is long, because
	// members that are short of processor would never meet if they kept starting again.
	greetingTimeout = 30 * time.Second
)

// Host is the member that a Transport works for. Its methods are called from the
// goroutines that read streams, so calls wait while one runs.
type Host interface {
	// Opened is called when the two ends of a Link have greeted each other. Broken is called once
	// for each Link that was dialed or has opened, when it has ended.
	Opened(*Link)
	Broken(*Link, error)
	// Recovered is called when a Link that was suspected brings an answer.
	Recovered(*Link)

	// Requested must have respond called once, from any goroutine.
	Requested(from leadership.Member, req leadership.Request, respond func(leadership.Response))
	Answered(*Link, leadership.Response)
	// Copied tells of partitions that have come whole.
	Copied(from string, partitions []int)

	// NotHere names the member to try for a partition that a peer asked about in vain. It must not block.
	NotHere(partition int) string
	// Unwanted has a charge undone whose caller had left when it was granted. It must not block.
	Unwanted(*wire.Policy, store.Call)
	// Locate finds a member that answers this one.
	Locate(name string) (leadership.Member, bool)

	// Refused reports a stream that was turned away, or ended for what it sent.
	Refused(remote string, err error)
}

// Config sets up a Transport.
type Config struct {
	wire.Identity
	Host                 Host
	Replica              *replica.Replica
	Topics               *topic.Table // answers questions
	ServerTLS, ClientTLS *tls.Config  // nil: plain text
	// Register adds other services to the server, whose messages are *[]byte. It may be nil.
	Register func(*grpc.Server)
}

// Transport serves the streams of other members, and opens its own to them.
type Transport struct {
	cfg     Config
	codec   codec
	server  *grpc.Server
	ctx     context.Context // ends every Link
	cancel  context.CancelFunc
	running sync.WaitGroup
	calls   sync.Pool
	recalls recalls
	listed  activeLinks
}

// Serve starts answering on ln, which it takes over.
func Serve(ln net.Listener, cfg Config) *Transport {
	t := &Transport{cfg: cfg, codec: newCodec()}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.calls.New = func() any { return &call{done: make(chan struct{}, 1)} }
	t.server = grpc.NewServer(
		grpc.Creds(transportCredentials(cfg.ServerTLS)),
		grpc.ForceServerCodecV2(t.codec),
		grpc.MaxRecvMsgSize(maxFrameBytes),
		grpc.MaxConcurrentStreams(1),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
		grpc.ConnectionTimeout(greetingTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: greetingTimeout, Time: 30 * time.Second}),
		grpc.WaitForHandlers(true),
	)
	method := func(name string, serve func(grpc.ServerStream) error) grpc.StreamDesc {
		handler := func(_ any, s grpc.ServerStream) error { return serve(s) }
		return grpc.StreamDesc{StreamName: name, ServerStreams: true, ClientStreams: true, Handler: handler}
	}
	t.server.RegisterService(&grpc.ServiceDesc{
		ServiceName: service, Streams: []grpc.StreamDesc{method(exchangeMethod, t.accept), method(relayMethod, t.relay)},
	}, nil)
	if cfg.Register != nil {
		cfg.Register(t.server)
	}
	// Serve ends only with Close: it retries a failed Accept itself.
	t.running.Go(func() { _ = t.server.Serve(newGate(t.ctx, ln)) })
	return t
}

func (t *Transport) now() time.Duration { return t.cfg.Replica.Now(false).Mono }

func transportCredentials(cfg *tls.Config) credentials.TransportCredentials {
	if cfg == nil {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(cfg)
}

// Close ends every stream, sending nothing more, and waits for their goroutines.
// Dial must not be called during or after it.
func (t *Transport) Close() {
	t.cancel()
	t.server.Stop()
	t.running.Wait()
}
