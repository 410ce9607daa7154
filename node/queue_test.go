package node_test

import (
	"bytes"
	"context"
	"errors"
	"regexp"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/queue"
	"github.com/ringfence/ringfence/node"
)

// record is a backend behind one queue on every node. It reads, waits for its gate, and writes.
type record struct {
	t      *testing.T
	queues []*queue.Queue[[]int, []int]
	gate   chan struct{}
	hosts  chan int // of each call, as it begins
	inside atomic.Int64

	mu     sync.Mutex
	fields []int
}

func newRecord(t *testing.T, nodes []*node.Node, name string, reads bool) *record {
	r := &record{t: t, gate: make(chan struct{}), hosts: make(chan int, 1000)}
	for i, n := range nodes {
		cfg := queue.Config[[]int, []int]{
			Name: name, Key: "db", Reads: reads, MergeKey: func([]int) string { return "record" },
			Handle: func(ctx context.Context, fields []int) ([]int, error) { return r.write(ctx, i, fields) },
		}
		if !reads {
			cfg.Merge = func(older, newer []int) []int { return append(older, newer...) }
		}
		q, err := queue.New(newLimiter(t, n, hourly("db", 1000)), cfg)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = q.Shutdown(t.Context()) })
		r.queues = append(r.queues, q)
	}
	return r
}

func (r *record) write(ctx context.Context, host int, fields []int) ([]int, error) {
	defer r.inside.Add(-1)
	if r.inside.Add(1) > 1 {
		r.t.Error("two calls at once")
	}
	r.mu.Lock()
	fields = slices.Concat(r.fields, fields)
	r.mu.Unlock()
	r.hosts <- host
	select {
	case <-r.gate:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fields = fields
	return fields, nil
}

// add sends a field through a member.
func (r *record) add(member, field int) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := r.queues[member%len(r.queues)].Do(r.t.Context(), "", []int{field})
		done <- err
	}()
	return done
}

// awaitCallers returns once n callers are parked at hosts, which nothing but their stacks shows.
func awaitCallers(t *testing.T, n int) {
	parked := regexp.MustCompile(`\[select.*\n.*/queue\.\(\*engine\S*\)\.do\(`)
	poll.Equal(t, "the callers at hosts", func() int {
		var stacks bytes.Buffer
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 2)
		return len(parked.FindAll(stacks.Bytes(), -1))
	}, n)
}

func (r *record) want(calls []<-chan error, fields ...int) {
	r.t.Helper()
	for i, call := range calls {
		if err := <-call; err != nil {
			r.t.Errorf("call %d: %v", i, err)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := slices.Sorted(slices.Values(r.fields)); !slices.Equal(got, fields) {
		r.t.Errorf("the record has %v, want %v", got, fields)
	}
}

func TestTwelveMembersAreOneQueue(t *testing.T) {
	nodes := cluster(t, 12, node.Config{})
	updates, reads := newRecord(t, nodes, "updates", false), newRecord(t, nodes, "reads", true)
	var updating, reading []<-chan error
	var fields []int
	for i := range 120 {
		updating, reading, fields = append(updating, updates.add(i, i)), append(reading, reads.add(i, 7)), append(fields, i)
	}
	awaitCallers(t, 240)
	close(updates.gate)
	close(reads.gate)
	updates.want(updating, fields...)
	reads.want(reading, 7)
	if len(updates.hosts) > 2 || len(reads.hosts) != 1 {
		t.Errorf("%d writes and %d reads", len(updates.hosts), len(reads.hosts))
	}
}

func TestAQueuesSlotsAreNotListedAsAPolicy(t *testing.T) {
	nodes := cluster(t, 1, node.Config{})
	r := newRecord(t, nodes, "updates", false)
	close(r.gate)
	r.want([]<-chan error{r.add(0, 1)}, 1)
	if report := nodes[0].Survey(t.Context())[0]; !slices.Equal(report.Policies, []string{"db"}) || len(report.Stats.Decisions) != 1 {
		t.Errorf("the policies are %q, and the decisions %+v", report.Policies, report.Stats.Decisions)
	}
}

// busyRecord has field 0 being written at host, and 1 and 2 waiting there. The fourth node has no queue.
func busyRecord(t *testing.T) (r *record, host *node.Node, at int, calls []<-chan error) {
	nodes := cluster(t, 4, node.Config{})
	r = newRecord(t, nodes[:3], "updates", false)
	ctx, cancel := context.WithCancel(t.Context())
	go func() { _, _ = r.queues[0].Do(ctx, "", nil) }()
	at = <-r.hosts
	cancel()
	poll.Equal(t, "the calls that are running", r.inside.Load, 0)

	calls = append(calls, r.add(at+1, 0))
	<-r.hosts
	calls = append(calls, r.add(at+1, 1), r.add(at+2, 2))
	awaitCallers(t, 3)
	return r, nodes[at], at, calls
}

func TestANodeThatClosesLosesNoRequest(t *testing.T) {
	r, host, at, calls := busyRecord(t)
	closed := make(chan error)
	go func() { closed <- host.Close() }()
	poll.Until(t, "the node shuts its queue down", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := r.queues[at].Do(ctx, "", nil)
		return errors.Is(err, limiter.ErrClosed)
	})
	close(r.gate)
	r.want(calls, 0, 1, 2)
	if err := <-closed; err != nil {
		t.Error(err)
	}
}

func TestANodeThatDiesLeavesOnlyItsRunningRequestInDoubt(t *testing.T) {
	testmode.Long(t) // the object's slot has to lapse
	r, host, _, calls := busyRecord(t)
	crash(host)
	if err := <-calls[0]; !errors.Is(err, limiter.ErrInDoubt) {
		t.Errorf("the request that was running: %v", err)
	}
	<-r.hosts
	close(r.gate)
	r.want(calls[1:], 1, 2)
}
