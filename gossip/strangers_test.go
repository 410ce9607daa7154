package gossip

import (
	"encoding/base64"
	"encoding/hex"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/ringfence/ringfence/internal/poll"
)

var strangers = map[string]struct {
	host, guest         Config
	hostSays, guestSays string
}{
	"another name":    {Config{Cluster: "red"}, Config{Cluster: "blue"}, warnCluster, warnHangUp},
	"guest unnamed":   {Config{Cluster: "red"}, Config{}, warnCluster, warnHangUp},
	"host unnamed":    {Config{}, Config{Cluster: "blue"}, warnCluster, warnHangUp},
	"another key":     {Config{Keys: [][]byte{key('k')}}, Config{Keys: [][]byte{key('q')}}, warnKey, warnKey},
	"guest lacks key": {Config{Keys: [][]byte{key('k')}}, Config{}, warnKey, warnKey},
	"host lacks key":  {Config{}, Config{Keys: [][]byte{key('k')}}, warnKey, warnKey},
}

func TestStrangersAreRefusedAndBothSidesWarn(t *testing.T) {
	for name, c := range strangers {
		t.Run(name, func(t *testing.T) {
			host := startReal(t, c.host)
			c.guest.Join = []string{host.Self().Addr}
			guest := startReal(t, c.guest)
			poll.Until(t, "both warn", func() bool {
				return host.warnings(c.hostSays) > 0 && guest.warnings(c.guestSays) > 0
			})
			if !agree(host) || !agree(guest) {
				t.Errorf("they merged: %v and %v", host.Members(), guest.Members())
			}
			logs, k := host.log.String()+guest.log.String(), key('k')[:6]
			for _, form := range []string{string(k), hex.EncodeToString(k), base64.StdEncoding.EncodeToString(k), "107 107"} {
				if strings.Contains(logs, form) {
					t.Errorf("a key is in the log as %q", form)
				}
			}
		})
	}
}

func TestReusedAddressNeverMerges(t *testing.T) {
	for name, c := range strangers {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, n *simnet) {
				c.guest.Join = []string{at(1)}
				old, survivor := n.start(1, c.guest), n.start(2, c.guest)
				converge(t, time.Second, old, survivor)
				old.Close()
				newcomer := n.start(1, c.host)
				time.Sleep(5 * time.Minute)
				if !agree(survivor) || !agree(newcomer) {
					t.Errorf("they merged: %v and %v", survivor.Members(), newcomer.Members())
				}
				if got := newcomer.warnings(c.hostSays); got < 4 || got > 5 {
					t.Errorf("%d warnings in five minutes, want one a minute", got)
				}
			})
		})
	}
}

func TestKeyRotation(t *testing.T) {
	simulate(t, func(t *testing.T, n *simnet) {
		old, next := key(1), key(2)[:16]
		cfg := Config{Keys: [][]byte{old}, Join: []string{at(1), at(2), at(3)}}
		all := []*member{n.start(1, cfg), n.start(2, cfg), n.start(3, cfg)}
		converge(t, 2*time.Second, all...)
		for _, cfg.Keys = range [][][]byte{{old, next}, {next, old}, {next}} {
			for i, m := range all {
				m.Leave(t.Context())
				m.Close()
				wantQuiet(t, m)
				all[i] = n.start(i+1, cfg)
				time.Sleep(time.Minute) // long enough for failed probes to show
				converge(t, 0, all...)
			}
		}
		cfg.Keys = [][]byte{old}
		if n.start(4, cfg).awaitJoin(t, time.Minute) {
			t.Error("the retired key still joins")
		}
	})
}

func TestHealthChecksAreQuiet(t *testing.T) {
	m := startReal(t, Config{Cluster: "red", Keys: [][]byte{key(1)}})
	for _, request := range []string{"", "GET / HTTP/1.0\r\n\r\n"} {
		conn, err := net.Dial("tcp", m.Self().Addr)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := io.WriteString(conn, request); err != nil {
			t.Fatal(err)
		}
		conn.Close()
	}
	poll.Until(t, "both are dropped", func() bool { return strings.Count(m.log.String(), "discarding stream") == 2 })
	wantQuiet(t, m)
}

func TestMemberWithoutMetadataIsIgnored(t *testing.T) {
	m := startReal(t, Config{})
	conf := memberlist.DefaultLANConfig()
	conf.Name, conf.Label, conf.LogOutput = "bare", labelPrefix, io.Discard
	conf.BindAddr, conf.BindPort, conf.ProbeInterval = "127.0.0.1", 0, 0
	bare, err := memberlist.Create(conf)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = bare.Shutdown() }()
	if _, err := bare.Join([]string{m.Self().Addr}); err != nil {
		t.Fatal(err)
	}
	poll.Until(t, "a warning", func() bool { return m.warnings(warnMember) == 1 })
	if !agree(m) {
		t.Errorf("sees %v", m.Members())
	}
}
