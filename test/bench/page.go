package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"syscall"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node/admin"
)

const (
	// openDurations is how many times -duration the page stays open. With 1,000,000 keys it
	// walks them at once and then every 5 minutes, so a shorter run overstates its cost.
	openDurations = 300
	// closedDurations is how many times -duration the cluster is watched before, and again after.
	closedDurations = 60
	frozenFor       = 8 * time.Second
	lockedKeys      = 2000
)

// pageRow sums the processor time of all members, less what they use with no page open.
func pageRow() row {
	const label = "30 members, 1,000,000 keys"
	s := busyCluster()
	s.Apart, s.Members, s.Keys = true, 30, 10*manyKeys
	return row{
		name: "page", title: "An open status page, with 2,000 locks and a key looked up", entries: []entry{{label, s}},
		measure: measurePage, freshRounds: 1, columns: []figure{pageCost, idleTogether, pageDelay},
		targets: []target{{pageCost, label, "", under, 0.02}, {pageDelay, label, "", atMost, float64(time.Second)}},
	}
}

func measurePage(ctx context.Context, r *runner, d *deployment) (figures, error) {
	if err := d.fill(ctx); err != nil {
		return nil, err
	}
	if _, err := askAll[none](ctx, d, "LockSome", none{}); err != nil {
		return nil, err
	}
	addr, err := ask[string](ctx, d.hosts[0], "ServePage", none{})
	if err != nil {
		return nil, err
	}
	if err := pause(ctx, quietDown); err != nil {
		return nil, err
	}
	closed := func() error { return pause(ctx, closedDurations*r.duration) }
	open := func() error {
		_, err := keepPageOpen(ctx, addr, openDurations*r.duration)
		return err
	}
	var shares [3]float64
	for i, during := range []func() error{closed, open, closed} {
		if shares[i], err = d.coresUsed(ctx, during); err != nil {
			return nil, err
		}
	}
	if err := d.checkUsage(ctx); err != nil {
		return nil, err
	}

	if err := d.hosts[1].cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		return nil, err
	}
	slowest, err := keepPageOpen(ctx, addr, frozenFor)
	idle := (shares[0] + shares[2]) / 2
	return figures{pageCost: shares[1] - idle, idleTogether: idle, pageDelay: float64(slowest)}, err
}

// coresUsed gives the cores that all hosts together use during a wait.
func (d *deployment) coresUsed(ctx context.Context, wait func() error) (float64, error) {
	began := time.Now()
	before, err := askSum(ctx, d, "ProcessorTime")
	if err != nil {
		return 0, err
	}
	if err := wait(); err != nil {
		return 0, err
	}
	span := time.Since(began)
	after, err := askSum(ctx, d, "ProcessorTime")
	return float64(after-before) / float64(span), err
}

// keepPageOpen asks what the page's scripts ask, as often as they do of 1,000,000 keys. It gives the time of the
// slowest answer.
func keepPageOpen(ctx context.Context, addr string, span time.Duration) (time.Duration, error) {
	const listRest = 310 * time.Second
	feeds := []struct {
		path  string
		pause time.Duration
	}{
		{"cluster", time.Second},
		{"status?policy=" + policyName + "&key=" + keyText(0), 2 * time.Second},
		{"locks/search?policy=" + policyName, listRest},
		{"keys?top=10&policy=" + policyName + "&limit=" + url.QueryEscape(limiter.FixedWindow(ampleQuota, period).String()), listRest},
	}
	end, slowest := time.Now().Add(span), make([]time.Duration, len(feeds))
	err := inParallel(len(feeds), len(feeds), func(i int) error {
		for time.Now().Before(end) {
			began := time.Now()
			if err := fetch("http://" + addr + "/v1/" + feeds[i].path); err != nil {
				return err
			}
			slowest[i] = max(slowest[i], time.Since(began))
			if err := pause(ctx, min(feeds[i].pause, time.Until(end))); err != nil {
				return err
			}
		}
		return nil
	})
	return slices.Max(slowest), err
}

func fetch(url string) error {
	resp, err := (&http.Client{Timeout: maxDuration}).Get(url)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s gave %d: %s", url, resp.StatusCode, answer)
	}
	return err
}

// LockSome locks this host's share of some keys, so that there are locks to list and every
// member has events to report.
func (h *host) LockSome(none, *none) error {
	m := h.members[0].(*ringfenceMember)
	return inParallel(h.share(lockedKeys), 1, func(i int) error {
		return m.limiter.Lock(h.ctx, h.keys.key(i*h.Hosts+h.Index), limiter.Forever)
	})
}

// ServePage serves the first member's page until this host ends.
func (h *host) ServePage(_ none, addr *string) error {
	m := h.members[0].(*ringfenceMember)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	*addr = socket.Addr().String()
	page := admin.Handler(admin.Config{Node: m.node, Limiters: []*limiter.Limiter{m.limiter}, Insecure: true})
	go func() { _ = http.Serve(socket, page) }()
	return nil
}

// ProcessorTime gives what this process has used so far, in nanoseconds.
func (*host) ProcessorTime(_ none, used *int64) error {
	t, err := processorTime()
	*used = int64(t)
	return err
}
