package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/ringfence/ringfence/internal/poll"
)

// redisServer is a redis-server on loopback, with no persistence and no replica.
type redisServer struct {
	addr   string
	cmd    *exec.Cmd
	client rueidis.Client
}

func startRedis(ctx context.Context) (*redisServer, error) {
	ln, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &redisServer{addr: ln.Addr().String()}
	port := strconv.Itoa(ln.Addr().(*net.TCPAddr).Port)
	if err := ln.Close(); err != nil {
		return nil, err
	}
	// Redis loads any dump file that it finds, even with saving off.
	dir, err := os.MkdirTemp("", "ringfence-bench-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(dir)
	r.cmd = exec.CommandContext(ctx, "redis-server",
		"--bind", "127.0.0.1", "--port", port, "--dir", dir, "--save", "", "--appendonly", "no", "--latency-tracking", "no")
	r.cmd.Stderr = os.Stderr
	if err := r.cmd.Start(); err != nil {
		return nil, err
	}
	if err := r.connect(ctx); err != nil {
		r.stop()
		return nil, fmt.Errorf("redis-server: %w", err)
	}
	return r, nil
}

// connect makes sure that nothing else took the port, before anything is written there.
func (r *redisServer) connect(ctx context.Context) error {
	err := poll.Wait(ctx, "Redis answers", func() error {
		client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{r.addr}, DisableCache: true})
		if err == nil {
			r.client = client
		}
		return err
	})
	if err != nil {
		return err
	}
	pid, err := r.info(ctx, "process_id")
	if err == nil && pid != int64(r.cmd.Process.Pid) {
		return fmt.Errorf("another server has taken %s", r.addr)
	}
	return err
}

func (r *redisServer) info(ctx context.Context, field string) (int64, error) {
	text, err := r.client.Do(ctx, r.client.B().Info().Build()).ToString()
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return strconv.ParseInt(strings.TrimSpace(value), 10, 64)
		}
	}
	return 0, fmt.Errorf("INFO has no %s", field)
}

func (r *redisServer) stop() {
	if r.client != nil {
		r.client.Close()
	}
	kill(r.cmd)
}

func redisVersion() (string, error) {
	out, err := exec.Command("redis-server", "--version").Output()
	_, rest, _ := strings.Cut(string(out), "v=")
	version, _, _ := strings.Cut(rest, " ")
	return version, err
}
