//go:build unix

package main

import (
	"bufio"
	"context"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/node"
)

func TestADaemonWhoseLogNobodyReadsServesAndStops(t *testing.T) {
	testmode.Long(t)
	for name, abandon := range map[string]func(r, w *os.File){
		"closed": func(r, _ *os.File) { r.Close() },
		"full":   func(_, w *os.File) { go func() { _, _ = w.Write(make([]byte, 4<<20)) }() }, // until the test closes r
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			ctx, cancel := context.WithTimeout(t.Context(), poll.Patience)
			defer cancel()
			other, err := node.Start(ctx, node.Config{Bind: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
			must(err)
			defer other.Close()
			r, w, err := os.Pipe()
			must(err)
			defer w.Close()
			defer r.Close()
			daemon := exec.CommandContext(ctx, "ringfence", "serve", "--bind=127.0.0.1:0", "--admin=127.0.0.1:0", "--http=off", "--grpc=off", "--join", other.Addr())
			daemon.Stderr = w
			must(daemon.Start())
			context.AfterFunc(ctx, func() { r.Close() })
			var admin []string
			for log := bufio.NewReader(r); admin == nil; {
				line, err := log.ReadString('\n')
				must(err)
				admin = regexp.MustCompile(`msg=serving .*admin=(\S+)`).FindStringSubmatch(line)
			}
			abandon(r, w)

			// The node logs the first, and the daemon the second.
			for _, command := range []string{"lock default eve 1h", "export"} {
				must(exec.CommandContext(ctx, "ringfence", append(strings.Fields(command), "--admin", admin[1])...).Run())
			}
			must(daemon.Process.Signal(syscall.SIGTERM))
			must(daemon.Wait())
			var state strings.Builder
			must(other.Export(ctx, &state))
			if s := other.Stats(); s.Takeovers > 0 || !strings.Contains(state.String(), "eve") {
				t.Errorf("the other member took over %d partitions, and has %s", s.Takeovers, &state)
			}
		})
	}
}
