package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/node"
)

// replica is one copy of our service. Each would be a process of its own.
type replica struct {
	*client
	node     *node.Node
	stopping atomic.Bool
	workers  sync.WaitGroup
}

// call is how one call of a tenant's ended.
type call struct {
	tenant string
	tokens int64
	took   time.Duration
	err    error
}

// startReplica joins the others, and calls the provider for two tenants: "batch" as fast as it is
// let, and "chat" now and then.
func startReplica(ctx context.Context, url string, others []*replica, report func(call)) (*replica, error) {
	// The last replica to stop would warn that nothing is kept, which here is meant.
	errorsOnly := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	cfg := node.Config{Bind: "127.0.0.1:0", Logger: errorsOnly}
	for _, other := range others {
		cfg.Join = append(cfg.Join, other.node.Addr())
	}
	n, err := node.Start(ctx, cfg)
	if err != nil {
		return nil, err
	}
	c, err := newClient(n, url)
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	r := &replica{client: c, node: n}
	for range 20 {
		r.workers.Go(func() { r.work(ctx, "batch", strings.Repeat("long ", 4), 0, report) })
	}
	r.workers.Go(func() { r.work(ctx, "chat", "hi", 300*time.Millisecond, report) })
	return r, nil
}

func (r *replica) work(ctx context.Context, tenant, prompt string, rest time.Duration, report func(call)) {
	for !r.stopping.Load() {
		began := time.Now()
		tokens, err := r.complete(ctx, tenant, prompt)
		report(call{tenant, tokens, time.Since(began), err})
		time.Sleep(rest)
	}
}

// stopAll lets the replicas' calls finish, and only then has them leave the cluster.
func stopAll(replicas []*replica) (err error) {
	for _, r := range replicas {
		r.stopping.Store(true)
	}
	for _, r := range replicas {
		r.workers.Wait()
	}
	for _, r := range replicas {
		err = errors.Join(err, r.node.Close())
	}
	return err
}
