package gossip

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestLifeOfAMember(t *testing.T) {
	simulate(t, func(t *testing.T, n *simnet) {
		a := n.start(1, Config{PeerPort: 9001})
		signalled := func(step string) {
			t.Helper()
			select {
			case <-a.Changed():
			default:
				t.Errorf("no signal after the %s", step)
			}
		}
		signalled("start")
		b := n.start(2, Config{PeerPort: 9002, Join: []string{at(1)}})
		converge(t, time.Second, a, b)
		signalled("join")
		if got, want := b.Self(), (Member{Name: b.Self().Name, Addr: at(2), PeerAddr: "127.9.0.2:9002", Protocol: 2}); got != want {
			t.Errorf("Self is %+v, want %+v", got, want)
		}
		clear(a.Members())
		time.Sleep(time.Minute)
		if len(a.Changed()) != 0 || !agree(a, b) {
			t.Errorf("the view changed by itself: %v", a.Members())
		}

		began := time.Now()
		b.AnnounceLeaving()
		if !b.Self().Leaving || time.Since(began) > time.Millisecond {
			t.Errorf("after %v, Self is %+v", time.Since(began), b.Self())
		}
		converge(t, time.Second, a, b)
		signalled("announcement")

		b.Leave(t.Context())
		b.Close()
		synctest.Wait()
		if !agree(a) {
			t.Errorf("after the leave: %v", a.Members())
		}
		signalled("leave")
		time.Sleep(time.Minute)
		wantQuiet(t, a, b)
	})
}

func TestLeaveReachesALargeCluster(t *testing.T) {
	simulate(t, func(t *testing.T, n *simnet) {
		var all []*member
		for i := range 2 * farewells {
			all = append(all, n.start(i+1, Config{Join: []string{at(1)}}))
		}
		converge(t, 2*time.Minute, all...)
		time.Sleep(10 * time.Second)
		all[0].Leave(t.Context())
		all[0].Close()
		converge(t, 4*time.Second, all[1:]...) // sooner than a crash is declared
	})
}

func TestLeaveIsBounded(t *testing.T) {
	for limit, want := range map[time.Duration]time.Duration{0: 0, time.Millisecond: time.Millisecond, time.Hour: leaveTimeout} {
		simulate(t, func(t *testing.T, n *simnet) {
			a, b := n.start(1, Config{}), n.start(2, Config{Join: []string{at(1)}})
			converge(t, time.Second, a, b)
			n.cutOff(1)
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			began := time.Now()
			b.Leave(ctx)
			if got := time.Since(began).Round(time.Millisecond); got != want {
				t.Errorf("with %v to spare, Leave took %v, want %v", limit, got, want)
			}
			if b.left != (limit > 0) {
				t.Errorf("with %v to spare, left is %v", limit, b.left)
			}
		})
	}
}

func TestCallsInAnyOrder(t *testing.T) {
	simulate(t, func(t *testing.T, n *simnet) {
		a, b := n.start(1, Config{}), n.start(2, Config{Join: []string{at(1)}})
		converge(t, time.Second, a, b)
		name := b.Self().Name
		b.Leave(t.Context())
		time.Sleep(5 * time.Minute) // memberlist forgets even itself
		for range 2 {
			b.AnnounceLeaving()
			b.Leave(t.Context())
			b.Close()
		}
		if b.Self().Name != name || !agree(a) {
			t.Errorf("Self is %v, and the other sees %v", b.Self(), a.Members())
		}
	})
}

// synctest fails a test whose goroutines still wait when it ends, even on a timer.
func TestCloseEndsProbesAndJoinsAtOnce(t *testing.T) {
	for _, keys := range [][][]byte{nil, {key(1), key(2)}} {
		for wait := time.Duration(0); wait < 8*time.Second; wait += 650 * time.Millisecond {
			simulate(t, func(t *testing.T, n *simnet) {
				cfg := Config{Keys: keys, Join: []string{at(1), at(2), at(3), at(9)}}
				all := []*member{n.start(1, cfg), n.start(2, cfg), n.start(3, cfg)}
				converge(t, 2*time.Second, all...)
				n.cutOff(1, 9)
				time.Sleep(wait)
				began := time.Now()
				for _, m := range all {
					m.Close()
				}
				if took := time.Since(began); took != 0 {
					t.Errorf("Close took %v", took)
				}
			})
		}
	}
}

func TestCloseFreesRealSockets(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer mute.Close()
	a := startReal(t, Config{})
	b := startReal(t, Config{Join: []string{mute.Addr().String(), a.Self().Addr}})
	outbound, err := mute.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer outbound.Close()
	inbound, err := net.Dial("tcp", b.Self().Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer inbound.Close()
	converge(t, patience, a, b)

	a.Close()
	var calls sync.WaitGroup
	for range 3 {
		calls.Go(b.AnnounceLeaving)
		calls.Go(func() { b.Leave(t.Context()) })
		calls.Go(func() { b.Close() })
	}
	calls.Wait()
	startReal(t, Config{Bind: b.Self().Addr}).Close()
}

func TestBindFailureLeavesNothingOpen(t *testing.T) {
	taken, err := listen(netip.MustParseAddrPort("127.0.0.1:0"))
	if err != nil {
		t.Fatal(err)
	}
	defer taken.packets.Close()
	taken.streams.Close()
	addr := fmt.Sprint("127.0.0.1:", taken.port)
	if g, err := Start(t.Context(), Config{Bind: addr}); err == nil {
		g.Close()
		t.Fatal("started with its UDP port taken")
	}
	tcp, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatalf("the TCP port is still held: %v", err)
	}
	tcp.Close()
}

func TestIPv6(t *testing.T) {
	skipUnlessBindable(t, "::1")
	a := startReal(t, Config{Bind: "[::1]:0", PeerPort: 9001})
	b := startReal(t, Config{Bind: "[::]:0", Advertise: "::1", Join: []string{a.Self().Addr}})
	converge(t, patience, a, b)
	if got := a.Self().PeerAddr; got != "[::1]:9001" {
		t.Errorf("PeerAddr is %s", got)
	}
	b.AnnounceLeaving() // travels by UDP
	converge(t, patience, a, b)
}

func TestAdvertiseDiffersFromBind(t *testing.T) {
	simulate(t, func(t *testing.T, n *simnet) {
		const outside = "127.9.0.50:8000"
		a := n.start(1, Config{Advertise: outside, PeerPort: 9001, Join: []string{outside, at(1)}})
		n.mu.Lock()
		n.hosts[outside] = n.hosts[at(1)]
		delete(n.hosts, at(1))
		n.mu.Unlock()
		if self := a.Self(); self.Addr != outside || self.PeerAddr != "127.9.0.50:9001" || !a.awaitJoin(t, time.Nanosecond) {
			t.Fatalf("does not know itself: %+v", self)
		}
		b := n.start(2, Config{Join: []string{outside}})
		time.Sleep(time.Minute)
		converge(t, 0, a, b)
		wantQuiet(t, a, b)
	})
}

func TestEveryInterface(t *testing.T) {
	for _, bind := range []string{":0", "0.0.0.0:0"} {
		a := startReal(t, Config{Bind: bind, Advertise: "localhost"})
		if want := fmt.Sprint("127.0.0.1:", a.port()); a.Self().Addr != want {
			t.Errorf("Bind %q: Addr is %s, want %s", bind, a.Self().Addr, want)
		}
		converge(t, patience, a, startReal(t, Config{Join: []string{fmt.Sprint("localhost:", a.port())}}))
	}
}
