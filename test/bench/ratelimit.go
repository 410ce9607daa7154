package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/ringfence/ringfence/test/internal/harness"
)

// ratelimitProgram is built with its own dependencies, which so stay out of our go.mod.
const ratelimitProgram = "github.com/envoyproxy/ratelimit/src/service_cmd@v1.4.1-0.20260122083618-3fb702589d36"

// openRatelimit runs envoyproxy/ratelimit with statistics off, and with its default pool or
// a single connection, on which its client pipelines most. This version ignores
// REDIS_PIPELINE_WINDOW unless Redis is a cluster.
func openRatelimit(ctx context.Context, s setup, redis []string) (member, error) {
	pool := "10"
	if s.Contender == ratelimitOneConn {
		pool = "1"
	}
	return inConfigDir(func(dir, _ string) (member, error) {
		build := exec.CommandContext(ctx, "go", "install", ratelimitProgram)
		build.Env = append(os.Environ(), "GOBIN="+dir)
		if out, err := build.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("building %s: %w\n%s", ratelimitFamily, err, out)
		}
		port, err := freePort(ctx)
		if err != nil {
			return nil, err
		}
		cmd := exec.CommandContext(ctx, filepath.Join(dir, "service_cmd"))
		cmd.Env = []string{
			"HOST=127.0.0.1", "PORT=0", "DEBUG_HOST=127.0.0.1", "DEBUG_PORT=0",
			"GRPC_HOST=127.0.0.1", "GRPC_PORT=" + strconv.Itoa(port),
			"REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + redis[0], "REDIS_POOL_SIZE=" + pool,
			"USE_STATSD=false", "DISABLE_STATS=true", "LOG_LEVEL=error",
			// It watches for a new link to its directory, and so does not mind that the files go.
			"RUNTIME_ROOT=" + dir, "RUNTIME_SUBDIRECTORY=.", "RUNTIME_WATCH_ROOT=true",
		}
		cmd.Stderr, cmd.SysProcAttr = os.Stderr, harness.DieWithParent()
		if err := cmd.Start(); err != nil {
			return nil, err
		}
		return newEnvoyCaller(ctx, at(nearHost, port), func() { kill(cmd) })
	})
}
