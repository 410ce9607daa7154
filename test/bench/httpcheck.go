package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"

	"github.com/ringfence/ringfence/test/internal/harness"
)

const (
	emptyFamily family = "net/http"

	daemonOverHTTP contender = "Ringfence, POST /v1/check"
	emptyHandler   contender = "net/http, a handler that does nothing"
	// fixedHandler shows what the headers and the body of an answer cost, at both ends.
	fixedHandler contender = "net/http, a fixed answer like Ringfence's"

	// emptyVariable names one of those two, in the environment of the process that serves it.
	emptyVariable = "RINGFENCE_BENCH_EMPTY"
)

// httpRow sends both servers the same requests, with net/http's client, on connections that
// stay open. Each server is a process of its own, and shares the cores with the callers.
func httpRow() row {
	s := setup{Members: 1, Keys: manyKeys, Callers: 64, Timed: true}
	return row{
		name: "http", title: "One daemon over HTTP, 100,000 keys, 64 callers",
		entries: entries(s, daemonOverHTTP, emptyHandler, fixedHandler), slowness: 2,
		measure: measureSpeed, columns: []figure{throughput, p50, p99},
		targets: []target{
			{throughput, string(daemonOverHTTP), string(emptyHandler), atLeast, 0.8},
			{throughput, string(fixedHandler), string(emptyHandler), reported, 0},
		},
	}
}

// checker posts checks to one address.
type checker struct {
	url, bodyStart string
	client         *http.Client
}

func newChecker(addr string) checker {
	return checker{
		url:       "http://" + addr + "/v1/check",
		bodyStart: fmt.Sprintf(`{"policy":%q,"key":"`, harness.Counted().Name),
		client:    &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: manyCallers, IdleConnTimeout: harness.SpareFor}},
	}
}

func (c checker) allow(_ context.Context, key string) (bool, error) {
	resp, err := c.client.Post(c.url, "application/json", strings.NewReader(c.bodyStart+key+`"}`))
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode == http.StatusOK, err
}

type httpDaemon struct {
	checker
	daemon *harness.Daemon
}

func openHTTPDaemon(ctx context.Context, s setup, _ []string) (member, error) {
	dir, err := os.MkdirTemp("", "ringfence-bench-")
	if err != nil {
		return nil, err
	}
	// A host ends by being killed, so this cannot wait. A running daemon needs none of the files.
	defer os.RemoveAll(dir)
	binary, err := buildDaemon(ctx, s, dir)
	if err != nil {
		return nil, err
	}
	fleet, err := harness.NewFleet(binary, dir, 0)
	if err != nil {
		return nil, err
	}
	d, err := fleet.Start(ctx, harness.Host{}, nil)
	if err != nil {
		return nil, err
	}
	return httpDaemon{newChecker(d.HTTPAddr()), d}, nil
}

func (d httpDaemon) used(ctx context.Context, key string) (int64, error) {
	state, err := d.daemon.State(ctx, key)
	return state.Used, err
}

func (d httpDaemon) close() { d.daemon.Kill() }

type emptyServer struct {
	checker
	cmd *exec.Cmd
}

func openEmpty(ctx context.Context, s setup, _ []string) (member, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = []string{emptyVariable + "=" + string(s.Contender)}, os.Stderr
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	addr, err := bufio.NewReader(out).ReadString('\n')
	return emptyServer{newChecker(strings.TrimSpace(addr)), cmd}, err
}

func (emptyServer) used(context.Context, string) (int64, error) {
	return 0, fmt.Errorf("%s keeps no count", emptyHandler)
}

func (s emptyServer) close() { kill(s.cmd) }

// serveEmpty prints its address, and serves until its standard input ends with its host.
func serveEmpty() {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		return
	}
	fmt.Println(socket.Addr())
	handler := func(http.ResponseWriter, *http.Request) {}
	if os.Getenv(emptyVariable) == string(fixedHandler) {
		handler = fixedAnswer()
	}
	go func() { _ = http.Serve(socket, http.HandlerFunc(handler)) }()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func fixedAnswer() http.HandlerFunc {
	const body = `{"allowed":true,"reason":"ok","remaining":999999999,"quota":1000000000,` +
		`"retry_after_ms":0,"reset_after_ms":3600000,"degraded":false}` + "\n"
	header := http.Header{
		"Content-Type": {"application/json"}, "X-Content-Type-Options": {"nosniff"}, "Cache-Control": {"no-store"},
		"X-Ratelimit-Limit": {"1000000000"}, "X-Ratelimit-Remaining": {"999999999"}, "X-Ratelimit-Reset": {"3600"},
	}
	return func(w http.ResponseWriter, _ *http.Request) {
		maps.Copy(w.Header(), header)
		_, _ = io.WriteString(w, body)
	}
}
