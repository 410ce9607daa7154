package node_test

import (
	"context"
	"crypto/tls"
	"log/slog"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/ringfence/ringfence/internal/logtest"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/secret"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// resetFrame opens a stream to n, and resets the key "k" of the policy "api".
func resetFrame(t *testing.T, n *node.Node, cluster string) *pb.Frame {
	p, err := spec.NewPolicy(spec.PolicySpec{Name: "api"})
	if err != nil {
		t.Fatal(err)
	}
	stranger := leadership.Member{Name: "stranger", Addr: n.Addr(), PeerAddr: self(n).PeerAddr}
	f := &pb.Frame{Hello: wire.Identity{Cluster: cluster, Self: stranger}.Hello(self(n).Name)}
	reset := &store.Call{Op: store.OpReset}
	reset.Address(p, "k")
	reset.Identify(1)
	f.Calls = new(wire.CallWriter).Append(nil, 1, wire.NewPolicy(p), reset)
	return f
}

// send gives n one frame from a plain gRPC client, and waits for a reply to a call.
func send(t *testing.T, n *node.Node, creds credentials.TransportCredentials, f *pb.Frame) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	conn, err := grpc.NewClient(self(n).PeerAddr, grpc.WithTransportCredentials(creds))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	s, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, "/ringfence.peer.v2.Peer/Exchange")
	if err != nil {
		return err
	}
	_ = s.SendMsg(f) // RecvMsg gives the cause
	for answer := new(pb.Frame); len(answer.Replies) == 0; {
		if err := s.RecvMsg(answer); err != nil {
			return err
		}
	}
	return nil
}

func TestOnlyAClientWithTheSecretCanCall(t *testing.T) {
	const right, wrong = "the secret of this cluster", "the secret of some other one"
	n := start(t, node.Config{Cluster: "prod", Secrets: []string{right}})
	l := newLimiter(t, n, hourly("api", 5))
	allow(t, l, "k")
	// These clients trust any server, so that it is the node that must refuse.
	trusting := func(cluster, text string) credentials.TransportCredentials {
		keys, err := secret.Derive(cluster, []string{text})
		if err != nil {
			t.Fatal(err)
		}
		cfg := keys.ClientTLS()
		cfg.InsecureSkipVerify = true
		return credentials.NewTLS(cfg)
	}
	for name, creds := range map[string]credentials.TransportCredentials{
		"plain text":             insecure.NewCredentials(),
		"no certificate":         credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}),
		"a wrong secret":         trusting("prod", wrong),
		"another cluster's name": trusting("test", right),
	} {
		if err := send(t, n, creds, resetFrame(t, n, "prod")); err == nil || used(t, l, "k") != 1 {
			t.Fatalf("a client with %s was served (%v)", name, err)
		}
	}
	if err := send(t, n, trusting("prod", right), resetFrame(t, n, "prod")); err != nil || used(t, l, "k") != 0 {
		t.Errorf("a client with the secret was not served: %v", err)
	}
}

func TestBadStreamsAreRefusedWithTheirCause(t *testing.T) {
	for _, test := range []struct {
		cause, logged string
		spoil         func(*pb.Frame)
	}{
		{"versions 3 to 3", "protocol version", func(f *pb.Frame) { f.Hello.Version, f.Hello.OldestVersion = 3, 3 }},
		{"different clusters", "", func(f *pb.Frame) { f.Hello.Cluster = []byte("test") }},
		{"hello", "malformed", func(f *pb.Frame) { f.Hello = nil }},
		{"limit of 4096", "", func(f *pb.Frame) { f.Cancels = make([]uint64, 4096) }},
		{"1048576", "", func(f *pb.Frame) { f.Message = make([]byte, 1<<20) }},
	} {
		var log logtest.Book
		n := start(t, node.Config{Logger: log.Logger(slog.LevelInfo)})
		l, f := newLimiter(t, n, hourly("api", 5)), resetFrame(t, n, "")
		allow(t, l, "k")
		test.spoil(f)
		if err := send(t, n, insecure.NewCredentials(), f); err == nil || !strings.Contains(err.Error(), test.cause) || used(t, l, "k") != 1 {
			t.Errorf("got %v, want a refusal with %q", err, test.cause)
		}
		awaitLog(t, &log, test.logged)
	}
}
