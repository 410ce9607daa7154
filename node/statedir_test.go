package node_test

import (
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/logtest"
	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

const someKeys = 60

func yearly(quota int64) limiter.Policy {
	return limiter.Policy{Name: "billed", Limits: []limiter.Limit{limiter.Calendar(quota, limiter.Year, time.UTC)}, Durable: true}
}

// site is members with state directories, which come and go.
type site struct {
	t     *testing.T
	cfg   node.Config
	dirs  []string
	nodes []*node.Node // that run
	log   logtest.Book
}

func newSite(t *testing.T, size int) *site {
	s := &site{t: t}
	s.cfg = node.Config{Cluster: rand.Text(), PeerTimeout: patient, Logger: s.log.Logger(slog.LevelInfo)}
	for range size {
		s.dirs = append(s.dirs, t.TempDir())
	}
	return s
}

// start runs the members of some directories, in that order, on new addresses.
func (s *site) start(dirs ...int) *node.Node {
	s.t.Helper()
	for _, i := range dirs {
		cfg := s.cfg
		cfg.StateDir = s.dirs[i]
		for _, n := range s.nodes {
			cfg.Join = append(cfg.Join, n.Addr())
		}
		s.nodes = append(s.nodes, start(s.t, cfg))
	}
	return s.nodes[len(s.nodes)-1]
}

func (s *site) awaitDisks() {
	s.t.Helper()
	settle(s.t, s.nodes)
	for _, n := range s.nodes {
		poll.Equal(s.t, "the backups' lag", func() time.Duration { return n.Stats().BackupLag }, 0)
	}
	for _, n := range s.nodes {
		poll.Equal(s.t, "the disk's lag", func() time.Duration { return n.Stats().DiskLag }, 0)
	}
}

func (s *site) crash() {
	for _, n := range s.nodes {
		go crash(n)
	}
	for _, n := range s.nodes {
		crash(n)
	}
	s.nodes = nil
}

func (s *site) close() {
	s.t.Helper()
	for _, n := range s.nodes {
		if err := n.Close(); err != nil {
			s.t.Fatal(err)
		}
	}
	s.nodes = nil
}

// chargeAll charges key i of someKeys with i+1.
func chargeAll(t *testing.T, n *node.Node, p limiter.Policy) {
	t.Helper()
	l := newLimiter(t, n, p)
	for i := range someKeys {
		if err := l.Charge(t.Context(), strconv.Itoa(i), int64(i+1)); err != nil {
			t.Fatal(err)
		}
	}
}

func wantCharged(t *testing.T, n *node.Node, p limiter.Policy, times int64) {
	t.Helper()
	l := newLimiter(t, n, p)
	for i := range someKeys {
		if got, want := used(t, l, strconv.Itoa(i)), times*int64(i+1); got != want {
			t.Fatalf("key %d of %s has used %d, want %d", i, p.Name, got, want)
		}
	}
}

func status(t *testing.T, n *node.Node, p limiter.Policy, key string) limiter.Status {
	t.Helper()
	st, err := newLimiter(t, n, p).Status(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	return st
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantAway checks that no answer passes for a whole one.
func wantAway(t *testing.T, n *node.Node, p limiter.Policy) {
	t.Helper()
	l := newLimiter(t, n, p)
	if d, err := l.AllowN(t.Context(), "0", 0); err != nil || !d.Degraded {
		t.Errorf("Allow = %+v, %v", d, err)
	}
	if _, err := l.Status(t.Context(), "0"); !errors.Is(err, limiter.ErrUnavailable) {
		t.Errorf("Status gave %v", err)
	}
	if _, err := l.Top(t.Context(), p.Limits[0], 1); !errors.Is(err, limiter.ErrIncomplete) {
		t.Errorf("Top gave %v", err)
	}
	if err := n.Export(t.Context(), io.Discard); !errors.Is(err, limiter.ErrIncomplete) {
		t.Errorf("Export gave %v", err)
	}
}

func TestCountsOutliveEveryMember(t *testing.T) {
	testmode.Long(t)
	for name, test := range map[string]struct {
		crash bool
		back  []int
	}{
		"closed, and back in the same order": {false, []int{0, 1, 2}},
		"closed, and the last stays away":    {false, []int{1, 0}},
		"crashed, and back with a newcomer":  {true, []int{3, 2, 0, 1}},
		"crashed, and one stays away":        {true, []int{2, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			s, plain := newSite(t, 4), hourly("plain", 1000)
			n := s.start(0, 1, 2)
			settle(t, s.nodes)
			chargeAll(t, n, yearly(1000))
			chargeAll(t, n, plain)
			must(t, newLimiter(t, n, plain).Lock(t.Context(), "\xffeve", time.Hour))
			if test.crash {
				s.awaitDisks()
				s.crash()
			} else {
				s.close()
			}

			n = s.start(test.back...)
			away := !slices.Contains(test.back, 0) || !slices.Contains(test.back, 2)
			if away {
				wantAway(t, n, plain)
				must(t, n.GiveUpAway(t.Context()))
				poll.Until(t, "every member has given up", func() bool {
					return !slices.ContainsFunc(s.nodes, func(n *node.Node) bool { return n.Stats().Away > 0 })
				})
			}
			wantCharged(t, n, yearly(1000), 1)
			wantCharged(t, n, plain, 1)
			if left := status(t, n, plain, "\xffeve").LockedFor; left <= 0 || left >= time.Hour {
				t.Errorf("the lock has %v left", left)
			}
			for _, n := range s.nodes {
				if lost := n.Stats().Lost; lost != 0 && !away {
					t.Errorf("a member counts %d partitions as lost", lost)
				}
			}
		})
	}
}

func TestDurableUsageAddsUpWithADiskThatIsLate(t *testing.T) {
	s := newSite(t, 2)
	chargeAll(t, s.start(0), yearly(1000))
	s.crash()
	chargeAll(t, s.start(1), yearly(1000))
	wantCharged(t, s.start(0), yearly(1000), 2)
}

func TestAnOldDiskUndoesNothing(t *testing.T) {
	testmode.Long(t)
	for _, restart := range []bool{false, true} {
		s, plain := newSite(t, 2), hourly("plain", 1000)
		away, n := s.start(0), s.start(1)
		chargeAll(t, n, yearly(1000))
		chargeAll(t, n, plain)
		l := newLimiter(t, n, plain)
		must(t, l.Lock(t.Context(), "eve", limiter.Forever))
		s.awaitDisks()
		crash(away)
		s.nodes = s.nodes[1:]
		settle(t, s.nodes)

		must(t, newLimiter(t, n, yearly(1000)).Reset(t.Context(), "7"))
		must(t, l.Reset(t.Context(), "7"))
		must(t, l.Unlock(t.Context(), "eve"))
		must(t, l.Charge(t.Context(), "9", -4))
		if restart {
			s.close()
			s.start(1)
		}
		n = s.start(0)
		billed, counted := used(t, newLimiter(t, n, yearly(1000)), "7"), used(t, newLimiter(t, n, plain), "7")
		if locked := status(t, n, plain, "eve").LockedFor; billed != 0 || counted != 0 || locked != 0 {
			t.Errorf("restart %v: the keys that were reset have used %d and %d, and the one unlocked is locked for %v", restart, billed, counted, locked)
		}
		if got := used(t, newLimiter(t, n, plain), "9"); !restart && got != 6 {
			t.Errorf("the key that was refunded has used %d, want 6", got)
		}
	}
}

func TestTheLastMemberSaysWhatItForgets(t *testing.T) {
	var log logtest.Book
	nodes := cluster(t, 2, node.Config{Logger: log.Logger(slog.LevelWarn)})
	chargeAll(t, nodes[0], hourly("plain", 1000))
	if must(t, nodes[0].Close()); log.String() != "" {
		t.Errorf("a member that had an heir logged: %s", &log)
	}
	if must(t, nodes[1].Close()); !strings.Contains(log.String(), `is being forgotten" keys=60`) {
		t.Errorf("the last member logged: %s", &log)
	}
}
