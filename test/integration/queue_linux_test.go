package integration_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/queue"
	"github.com/ringfence/ringfence/node"
)

// inNamespace gives the namespace that the test runs in. If it is in none, it runs the test again in a new one.
func inNamespace(t *testing.T) (name string, inside bool) {
	const variable = "RINGFENCE_TEST_NAMESPACE"
	if name = os.Getenv(variable); name != "" {
		return name, true
	}
	name = wired(t, 1)[0].name
	again := exec.CommandContext(t.Context(), "ip", "netns", "exec", name, os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=3m")
	again.Env = append(os.Environ(), variable+"="+name)
	if out, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, out)
	}
	return name, false
}

// With no MinMembers both sides go on, so the host must stop the write for which the other will not wait.
func TestAQueuesHostThatIsCutOffStopsBeforeAnotherBegins(t *testing.T) {
	testmode.Long(t)
	ns, inside := inNamespace(t)
	if !inside {
		return
	}
	var (
		nodes   []*node.Node
		queues  []*queue.Queue[string, int]
		writing atomic.Int64
	)
	for i := range 2 {
		cfg := node.Config{Logger: slog.New(slog.DiscardHandler)}
		if i > 0 {
			cfg.Join = []string{nodes[0].Addr()}
		}
		n, err := node.Start(t.Context(), cfg)
		check(t, err)
		t.Cleanup(func() { _ = n.Shutdown(t.Context()) })
		l, err := limiter.New(n, limiter.Policy{Name: "db"})
		check(t, err)
		q, err := queue.New(l, queue.Config[string, int]{
			Name: "updates", Key: "db",
			MergeKey: func(req string) string { return req[1:] },
			Merge:    func(_, newer string) string { return newer },
			Handle: func(ctx context.Context, req string) (int, error) {
				defer writing.Add(-1)
				if writing.Add(1) > 1 {
					t.Error("two writes at once")
				}
				if req[0] == '!' {
					<-ctx.Done()
				}
				return i, ctx.Err()
			},
		})
		check(t, err)
		t.Cleanup(func() { _ = q.Shutdown(t.Context()) })
		nodes, queues = append(nodes, n), append(queues, q)
	}
	poll.Until(t, "each member backs the other up", func() bool {
		a, b := nodes[0].Stats(), nodes[1].Stats()
		return a.Unsettled+b.Unsettled == 0 && a.BackedUp > 0 && a.BackedUp == b.Held && b.BackedUp == a.Held
	})
	var object string
	for i, host := 0, 0; host != 1; i++ {
		var err error
		object = strconv.Itoa(i)
		host, err = queues[0].Do(t.Context(), "", "."+object)
		check(t, err)
	}

	running := make(chan error)
	go func() {
		_, err := queues[0].Do(t.Context(), "", "!"+object)
		running <- err
	}()
	poll.Equal(t, "the writes under way", writing.Load, 1)
	check(t, command("ip netns exec "+ns+" nft add rule inet cut in iifname lo drop"))

	host, err := queues[0].Do(t.Context(), "", "."+object)
	check(t, err)
	expect(t, "the member that took the next request", host, 0)
	if err := <-running; !errors.Is(err, limiter.ErrInDoubt) {
		t.Errorf("the request that was running: %v", err)
	}
}
