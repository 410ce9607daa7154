package gossip

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ringfence/ringfence/internal/logtest"
	"github.com/ringfence/ringfence/internal/poll"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds waits on real sockets. It is no measure of speed.
const patience = 30 * time.Second

// A member is a Group with its log.
type member struct {
	*Group
	log *logtest.Book
}

func startOn(t *testing.T, cfg Config, listen func(netip.AddrPort) (sockets, error)) *member {
	t.Helper()
	log := new(logtest.Book)
	cfg.Logger = log.Logger(slog.LevelDebug)
	g, err := start(t.Context(), cfg, listen)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := g.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	return &member{g, log}
}

func startReal(t *testing.T, cfg Config) *member {
	t.Helper()
	if cfg.Bind == "" {
		cfg.Bind = "127.0.0.1:0"
	}
	return startOn(t, cfg, listen)
}

func (m *member) port() uint16 { return netip.MustParseAddrPort(m.Self().Addr).Port() }

func (m *member) awaitJoin(t *testing.T, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	return m.AwaitJoin(ctx)
}

// agree reports whether each of the members sees exactly these members.
func agree(members ...*member) bool {
	var want []Member
	for _, m := range members {
		want = append(want, m.Self())
	}
	slices.SortFunc(want, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	return !slices.ContainsFunc(members, func(m *member) bool { return !slices.Equal(m.Members(), want) })
}

func converge(t *testing.T, limit time.Duration, members ...*member) {
	t.Helper()
	poll.Within(t, limit, "the views agree", func() bool { return agree(members...) })
}

func wantQuiet(t *testing.T, members ...*member) {
	t.Helper()
	for _, m := range members {
		for line := range strings.Lines(m.log.String()) {
			if !strings.Contains(line, "level=DEBUG") {
				t.Errorf("%s logged: %s", m.Self().Addr, line)
			}
		}
	}
}

func key(fill byte) []byte { return bytes.Repeat([]byte{fill}, 32) }

func skipUnlessBindable(t *testing.T, host string) {
	t.Helper()
	l, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		t.Skipf("this machine has no %s: %v", host, err)
	}
	l.Close()
}

func (m *member) warnings(warning string) int {
	return strings.Count(m.log.String(), `level=WARN msg="`+warning)
}
