package node_test

import (
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/ringfence/ringfence/gossip"
	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// besideAMutePrimary starts a node whose one peer claims every partition and answers no
// call. A peer that was merely dead would be taken over, and Fallback never reached.
func besideAMutePrimary(t *testing.T) *node.Node {
	quiet := slog.New(slog.DiscardHandler)
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	group, err := gossip.Start(t.Context(), gossip.Config{Bind: "127.0.0.1:0", PeerPort: ln.Addr().(*net.TCPAddr).Port, Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { group.Close() })
	mute := group.Self()
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, s grpc.ServerStream) error {
		return claimEverything(s, leadership.Member{Name: mute.Name, Addr: mute.Addr, PeerAddr: mute.PeerAddr})
	}))
	go func() { _ = server.Serve(ln) }()
	t.Cleanup(server.Stop)

	n := start(t, node.Config{Join: []string{mute.Addr}, PeerTimeout: time.Second, Logger: quiet})
	poll.Until(t, "they have met", func() bool { return len(n.Members()) == 2 })
	return n
}

func claimEverything(s grpc.ServerStream, me leadership.Member) error {
	for {
		var in, out pb.Frame
		if err := s.RecvMsg(&in); err != nil {
			return err
		}
		if in.Hello != nil {
			out.Hello = wire.Identity{Self: me}.Hello(in.Hello.From.Name)
		}
		if req, err := wire.ReadRequest(in.Message, 0); in.MessageKind == pb.Frame_REQUEST && err == nil {
			resp := leadership.Response{Seq: req.Seq}
			for _, p := range req.Polls {
				resp.Reports = append(resp.Reports, leadership.Report{Partition: p, Leading: true})
			}
			out.MessageKind, out.Message, out.MessageEnds = pb.Frame_RESPONSE, wire.WriteResponse(&resp), true
		}
		if in.MessageKind == pb.Frame_QUESTION { // it has no overrides or bans for the node to pull
			out.MessageKind, out.Message, out.MessageEnds = pb.Frame_ANSWER, slices.Concat(in.Message[:8], []byte{1}, make([]byte, 24)), true
		}
		if err := s.SendMsg(&out); err != nil {
			return err
		}
	}
}

func TestFallbackAnswersWhenNoPrimaryDoes(t *testing.T) {
	testmode.Long(t)
	var calls sync.WaitGroup
	n := besideAMutePrimary(t)
	for name, test := range map[string]struct {
		fallback      limiter.Fallback
		first, second limiter.Reason
	}{
		"local": {limiter.FallbackLocal, limiter.OK, limiter.Limited},
		"allow": {limiter.FallbackAllow, limiter.OK, limiter.OK},
		"deny":  {limiter.FallbackDeny, limiter.Unreachable, limiter.Unreachable},
	} {
		p := hourly(name, 1)
		p.Fallback = test.fallback
		l := newLimiter(t, n, p)
		calls.Go(func() {
			for _, want := range []limiter.Reason{test.first, test.second} {
				if d, err := l.Allow(t.Context(), "k"); err != nil || !d.Degraded || d.Reason != want || d.Allowed != (want == limiter.OK) {
					t.Errorf("%s: got %+v, %v; want %v", name, d, err, want)
				}
			}
		})
	}
	if err := newLimiter(t, n, hourly("api", 1)).Reset(t.Context(), "k"); !errors.Is(err, limiter.ErrUnavailable) {
		t.Errorf("Reset: %v", err)
	}
	if calls.Wait(); n.Stats().Fallbacks != 6 {
		t.Errorf("counted %d fallbacks", n.Stats().Fallbacks)
	}
}
