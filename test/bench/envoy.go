package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/test/internal/harness"
)

const (
	ratelimitFamily family = "envoyproxy/ratelimit"

	daemonForEnvoy   contender = "Ringfence, Envoy service"
	ratelimitPooled  contender = "envoyproxy/ratelimit, 10 connections"
	ratelimitOneConn contender = "envoyproxy/ratelimit, 1 connection"

	// The window is a year, so that it does not turn during a run.
	envoyQuota      = math.MaxUint32
	ratelimitConfig = "domain: bench\ndescriptors: [{key: key, rate_limit: {unit: year, requests_per_unit: 4294967295}}]\n"
)

// envoyRow asks as Envoy does, over one gRPC connection, and gives the daemon what "convert envoy"
// makes of ratelimit's config. The servers and Redis share the cores with the callers.
func envoyRow() row {
	s := setup{Members: 1, Keys: manyKeys, Callers: 64, Timed: true}
	return row{
		name: "envoy", title: "One Envoy rate limit service, 100,000 keys, 64 callers",
		entries: entries(s, daemonForEnvoy, ratelimitPooled, ratelimitOneConn), slowness: 2,
		measure: measureSpeed, columns: []figure{throughput, p50, p99},
		targets: []target{{throughput, string(daemonForEnvoy), string(ratelimitFamily), atLeast, 2.5}},
	}
}

// envoyCaller stands in for Envoy. Its server ends with the host, or when stop is called.
type envoyCaller struct {
	client rlsv3.RateLimitServiceClient
	conn   *grpc.ClientConn
	stop   func()
}

func newEnvoyCaller(ctx context.Context, addr string, stop func()) (member, error) {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return nil, err
	}
	c := envoyCaller{rlsv3.NewRateLimitServiceClient(conn), conn, stop}
	return c, poll.Wait(ctx, "the service answers", func() error {
		_, err := c.used(ctx, "probe")
		return err
	})
}

func (c envoyCaller) ask(ctx context.Context, key string, hits *wrapperspb.UInt64Value) (*rlsv3.RateLimitResponse, error) {
	return c.client.ShouldRateLimit(ctx, &rlsv3.RateLimitRequest{Domain: "bench", Descriptors: []*commonv3.RateLimitDescriptor{
		{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "key", Value: key}}, HitsAddend: hits},
	}})
}

func (c envoyCaller) allow(ctx context.Context, key string) (bool, error) {
	resp, err := c.ask(ctx, key, nil)
	return resp.GetOverallCode() == rlsv3.RateLimitResponse_OK, err
}

func (c envoyCaller) used(ctx context.Context, key string) (int64, error) {
	resp, err := c.ask(ctx, key, wrapperspb.UInt64(0))
	if err != nil {
		return 0, err
	}
	if len(resp.Statuses) != 1 || resp.Statuses[0].CurrentLimit == nil {
		return 0, errors.New("no limit applies")
	}
	return envoyQuota - int64(resp.Statuses[0].LimitRemaining), nil
}

func (c envoyCaller) close() {
	_ = c.conn.Close()
	c.stop()
}

// inConfigDir calls start with a directory that has ratelimit's config, until start returns.
func inConfigDir(start func(dir, config string) (member, error)) (member, error) {
	dir, err := os.MkdirTemp("", "ringfence-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	config := filepath.Join(dir, "config", "bench.yaml")
	if err := errors.Join(os.Mkdir(filepath.Dir(config), 0o700), os.WriteFile(config, []byte(ratelimitConfig), 0o600)); err != nil {
		return nil, err
	}
	return start(dir, config)
}

func openEnvoyDaemon(ctx context.Context, s setup, _ []string) (member, error) {
	return inConfigDir(func(dir, theirs string) (member, error) {
		binary, err := buildDaemon(ctx, s, dir)
		if err != nil {
			return nil, err
		}
		converted, err := exec.CommandContext(ctx, binary, "convert", "envoy", "--calendar", theirs).Output()
		if err != nil {
			return nil, fmt.Errorf("convert envoy: %w", err)
		}
		ours := filepath.Join(dir, "converted.yaml")
		fleet, err := harness.NewFleet(binary, dir, 0)
		if err := errors.Join(err, os.WriteFile(ours, converted, 0o600)); err != nil {
			return nil, err
		}
		d, err := fleet.Start(ctx, harness.Host{Flags: []string{"--config", ours, "--grpc=127.0.0.1:0"}}, nil)
		if err != nil {
			return nil, err
		}
		addr := regexp.MustCompile(`\bgrpc=(\S+)`).FindStringSubmatch(d.Log())
		if addr == nil {
			return nil, fmt.Errorf("the daemon names no gRPC address:\n%s", d.Log())
		}
		return newEnvoyCaller(ctx, addr[1], d.Kill)
	})
}
