package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/ringfence/ringfence/internal/poll"
)

// redisServer is a redis-server on loopback, with no persistence unless it is told to have some.
type redisServer struct {
	addr, dir string
	port      int
	cmd       *exec.Cmd
	client    rueidis.Client
	replica   *redisServer // or nil
}

// startReplicatedRedis returns once a replica follows the server. Both take the settings.
func startReplicatedRedis(ctx context.Context, settings ...string) (*redisServer, error) {
	r, err := startRedis(ctx, append(settings, "--repl-diskless-sync-delay", "0")...)
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(r.addr)
	if r.replica, err = startRedis(ctx, append(settings, "--replicaof", host, port)...); err == nil {
		err = r.awaitReplica(ctx)
	}
	if err != nil {
		r.stop()
		return nil, err
	}
	return r, nil
}

func (r *redisServer) awaitReplica(ctx context.Context) error {
	return poll.Wait(ctx, "the replica has caught up", func() error {
		n, err := r.client.Do(ctx, r.client.B().Wait().Numreplicas(1).Timeout(100).Build()).AsInt64()
		if err == nil && n != 1 {
			return errors.New("it has not")
		}
		return err
	})
}

// memory is what the server and its replica use.
func (r *redisServer) memory(ctx context.Context) (int64, error) {
	used, err := r.info(ctx, "used_memory")
	if r.replica == nil || err != nil {
		return used, err
	}
	err = r.awaitReplica(ctx)
	copied, replicaErr := r.replica.memory(ctx)
	return used + copied, errors.Join(err, replicaErr)
}

func startRedis(ctx context.Context, settings ...string) (*redisServer, error) {
	port, err := freePort(ctx)
	if err != nil {
		return nil, err
	}
	r := &redisServer{addr: at(nearHost, port), port: port}
	// Redis loads any dump file that it finds, even with saving off.
	if r.dir, err = os.MkdirTemp("", "ringfence-bench-"); err != nil {
		return nil, err
	}
	r.cmd = exec.CommandContext(ctx, "redis-server", append([]string{
		"--bind", nearHost, "--port", strconv.Itoa(port), "--dir", r.dir, "--save", "", "--appendonly", "no", "--latency-tracking", "no",
	}, settings...)...)
	r.cmd.Stderr = os.Stderr
	if err := r.cmd.Start(); err != nil {
		return nil, errors.Join(err, os.Remove(r.dir))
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
	_ = os.RemoveAll(r.dir) // what stays is in the temporary directory
	if r.replica != nil {
		r.replica.stop()
	}
}

// redisVersion fails for a Redis that lacks INCREX.
func redisVersion() (string, error) {
	out, err := exec.Command("redis-server", "--version").Output()
	if err != nil {
		return "", err
	}
	return versionIn(string(out))
}

func versionIn(banner string) (string, error) {
	var major, minor, patch int
	_, rest, _ := strings.Cut(banner, "v=")
	if _, err := fmt.Sscanf(rest, "%d.%d.%d", &major, &minor, &patch); err != nil {
		return "", fmt.Errorf("redis-server gives no version in %q", banner)
	}
	version := fmt.Sprintf("%d.%d.%d", major, minor, patch)
	if major < 8 || major == 8 && minor < 8 {
		return "", fmt.Errorf("redis-server is %s, which has no INCREX", version)
	}
	return version, nil
}
