package peer

import (
	"context"
	"math/rand/v2"
	"net/url"
	"time"

	"google.golang.org/grpc"

	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// Dial returns at once. A leadership request that is sent meanwhile waits for the link to open.
func (t *Transport) Dial(to leadership.Member) *Link { return t.dial(to, to.PeerAddr, exchangeMethod) }

// DialVia is Dial by way of a third member.
func (t *Transport) DialVia(to, via leadership.Member) *Link {
	return t.dial(to, via.PeerAddr, relayMethod)
}

func (t *Transport) dial(to leadership.Member, addr, method string) *Link {
	l, ctx := t.newLink(t.ctx)
	l.To, l.Dialed, l.Relayed, l.name = to, true, method == relayMethod, rand.Uint64()
	t.running.Go(func() {
		l.end(ctx, t.withStream(ctx, addr, method, func(s stream) error {
			var f pb.Frame
			if err := l.greet(s, &f); err != nil {
				return err
			}
			return l.run(ctx, s, &f)
		}))
	})
	return l
}

// greet sends nothing but a hello until the other's has come, which says what it understands.
func (l *Link) greet(s stream, f *pb.Frame) error {
	timer := time.AfterFunc(greetingTimeout, func() { l.cancel(errNoHello) })
	defer timer.Stop()
	hello := l.t.cfg.Hello(l.To.Name)
	hello.Relayed, hello.Stream = l.Relayed, l.name
	_ = s.SendMsg(&pb.Frame{Hello: hello}) // RecvMsg gives the cause
	if err := s.RecvMsg(f); err != nil {
		return err
	}
	_, err := l.t.cfg.Accept(f.Hello)
	return err
}

// withStream gives each stream a connection of its own, so that no backoff of gRPC's or
// TCP's delays the next.
func (t *Transport) withStream(ctx context.Context, addr, method string, use func(stream) error) error {
	conn, err := grpc.NewClient("passthrough:///"+url.PathEscape(addr),
		grpc.WithTransportCredentials(transportCredentials(t.cfg.ClientTLS)),
		grpc.WithNoProxy(),
		grpc.WithDisableRetry(),
		grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
	)
	if err != nil {
		return err
	}
	defer conn.Close()
	s, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, "/"+service+"/"+method,
		grpc.ForceCodecV2(t.codec), grpc.MaxCallRecvMsgSize(maxFrameBytes))
	if err != nil {
		return err
	}
	return use(s)
}
