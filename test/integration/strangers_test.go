package integration_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/test/internal/harness"
)

func TestStrangersCannotJoin(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	cfg := patientConfig()
	cfg.Secrets = []string{rand.Text()}
	c := startCluster(t, 2, cfg)
	markers := c.plant("marker")

	noSecret, wrongSecret, otherName := c.joining(), c.joining(), c.joining()
	noSecret.Secrets, wrongSecret.Secrets, otherName.Cluster = nil, []string{rand.Text()}, "another"
	// Each Start tries for 5 s, and then runs alone.
	strangers := newCluster(t, node.Config{}).startTogether(noSecret, wrongSecret, otherName)
	for _, stranger := range strangers {
		expect(t, "members that a stranger knows", len(stranger.Members()), 1)
		for key := range markers {
			state, err := stranger.State(t.Context(), key)
			check(t, err)
			expect(t, "what a stranger reads of "+key, state, harness.State{})
			check(t, stranger.Reset(t.Context(), key))
		}
	}

	c.settle()
	c.verify(markers)
	for _, r := range c.Members() {
		expect(t, "members known but silent", r.Stats().Silent, 0)
		for _, cause := range []string{"different secret", "another cluster name"} {
			poll.Equal(t, "a log line about "+cause, func() bool { return strings.Contains(r.log.String(), cause) }, true)
		}
	}
	for _, r := range append(strangers, c.Members()...) {
		if log := r.log.String(); strings.Contains(log, cfg.Secrets[0]) || strings.Contains(log, wrongSecret.Secrets[0]) {
			t.Errorf("a secret is in a log:\n%s", log)
		}
	}
}

// knock sends an empty frame to a node's peer port, and gives the status that comes back.
func knock(t *testing.T, r *replica, creds credentials.TransportCredentials) codes.Code {
	conn, err := grpc.NewClient("passthrough:///"+r.self().PeerAddr, grpc.WithTransportCredentials(creds), grpc.WithNoProxy())
	check(t, err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), poll.Patience)
	defer cancel()
	return grpcstatus.Code(conn.Invoke(ctx, "/ringfence.peer.v2.Peer/Exchange", &emptypb.Empty{}, &emptypb.Empty{}))
}

func TestPeerPortNeedsTheSecret(t *testing.T) {
	t.Parallel()
	c := newCluster(t, node.Config{})
	nodes := c.startTogether(node.Config{}, node.Config{Secrets: []string{rand.Text()}})
	open, guarded := nodes[0], nodes[1]
	plain, noCertificate := insecure.NewCredentials(), credentials.NewTLS(&tls.Config{InsecureSkipVerify: true})

	// Only the node's own handler finds fault with the frame.
	expect(t, "plain text to a node with no secret", knock(t, open, plain), codes.FailedPrecondition)
	expect(t, "plain text", knock(t, guarded, plain), codes.Unavailable)
	expect(t, "TLS with no certificate", knock(t, guarded, noCertificate), codes.Unavailable)
}
