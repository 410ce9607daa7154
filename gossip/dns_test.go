package gossip

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"github.com/ringfence/ringfence/internal/poll"
)

// A nameServer answers on loopback from records that a test may change.
type nameServer struct {
	t        *testing.T
	resolver *net.Resolver

	mu      sync.Mutex
	records []dns.RR
}

func startNameServer(t *testing.T, records ...string) *nameServer {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &nameServer{t: t, resolver: &net.Resolver{
		PreferGo: true,
		Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", l.Addr().String())
		},
	}}
	s.set(records...)
	started := newLatch()
	server := &dns.Server{Listener: l, Handler: s, NotifyStartedFunc: started.open}
	go func() { _ = server.ActivateAndServe() }()
	<-started.opened
	t.Cleanup(func() { _ = server.Shutdown() })
	return s
}

func (s *nameServer) set(records ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = nil
	for _, text := range records {
		record, err := dns.NewRR(text)
		if err != nil {
			s.t.Fatal(err)
		}
		s.records = append(s.records, record)
	}
}

func (s *nameServer) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	reply := new(dns.Msg).SetRcode(query, dns.RcodeNameError)
	reply.Authoritative = true
	s.mu.Lock()
	for _, record := range s.records {
		if q := query.Question[0]; strings.EqualFold(record.Header().Name, q.Name) {
			reply.Rcode = dns.RcodeSuccess
			if record.Header().Rrtype == q.Qtype {
				reply.Answer = append(reply.Answer, record)
			}
		}
	}
	s.mu.Unlock()
	_ = w.WriteMsg(reply)
}

func TestJoinNameWithManyRecords(t *testing.T) {
	skipUnlessBindable(t, "127.0.0.101")
	a := startReal(t, Config{Bind: "127.0.0.101:0"})
	b := startReal(t, Config{Bind: fmt.Sprint("127.0.0.102:", a.port())})
	var records []string
	for i := 50; i <= 102; i++ {
		records = append(records, fmt.Sprint("api.test. A 127.0.0.", i))
	}
	c := startReal(t, Config{
		Join:     []string{fmt.Sprint(" API.test.:", a.port(), " ")},
		Resolver: startNameServer(t, records...).resolver,
	})
	poll.Until(t, "both are found", func() bool { return len(c.Members()) == 3 })
	wantQuiet(t, a, b, c)
}

func TestJoinSRV(t *testing.T) {
	a, b := startReal(t, Config{}), startReal(t, Config{})
	server := startNameServer(t,
		"_gossip._tcp.api.test. SRV 0 0 7946 gone.test.",
		fmt.Sprintf("_gossip._tcp.api.test. SRV 1 0 %d pod.test.", a.port()),
		fmt.Sprintf("_gossip._tcp.api.test. SRV 2 0 %d pod.test.", b.port()),
		"pod.test. A 127.0.0.1",
	)
	c := startReal(t, Config{Join: []string{"_gossip._tcp.api.test"}, Resolver: server.resolver})
	poll.Until(t, "both are found", func() bool { return len(c.Members()) == 3 })
}

func TestJoinNameThatChanges(t *testing.T) {
	server := startNameServer(t, "pod.test. A 127.0.0.1")
	pods := func(members ...*member) {
		records := []string{"pod.test. A 127.0.0.1"}
		for _, m := range members {
			records = append(records, fmt.Sprintf("_gossip._tcp.api.test. SRV 0 0 %d pod.test.", m.port()))
		}
		server.set(records...)
	}
	a := startReal(t, Config{Join: []string{"_gossip._tcp.api.test."}, Resolver: server.resolver})
	poll.Until(t, "a lookup fails", func() bool { return strings.Contains(a.log.String(), "cannot resolve") })
	if a.awaitJoin(t, 0) {
		t.Error("AwaitJoin is true though the name does not resolve yet")
	}

	pods(a)
	if !a.awaitJoin(t, patience) {
		t.Error("AwaitJoin waits though the name is only this member")
	}
	b := startReal(t, Config{})
	pods(a, b)
	converge(t, patience, a, b)
}

func TestNamesInBindAndAdvertise(t *testing.T) {
	resolver := startNameServer(t, "me.test. A 127.0.0.1", "outside.test. A 127.0.0.7", "any.test. A 0.0.0.0").resolver
	m := startReal(t, Config{Bind: "me.test:0", Advertise: "outside.test:0", Resolver: resolver})
	if got := m.joiner.location.bound.Addr().String(); got != "127.0.0.1" {
		t.Errorf("bound to %s", got)
	}
	if want := fmt.Sprint("127.0.0.7:", m.joiner.location.bound.Port()); m.Self().Addr != want {
		t.Errorf("Addr is %s, want %s", m.Self().Addr, want)
	}

	wantRefusal(t, Config{Bind: "gone.test:0", Resolver: resolver}, "resolve Bind")
	wantRefusal(t, Config{Bind: "any.test:0", Resolver: resolver}, "resolves to")
	wantRefusal(t, Config{Bind: "127.0.0.1:0", Advertise: "gone.test", Resolver: resolver}, "resolve Advertise")
}
