//go:build unix

// Package proxy_test runs the daemon as real processes, with the real programs that it
// works with. A test whose program is not on PATH is skipped, or fails if
// RINGFENCE_TEST_INSIST is 1.
package proxy_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/test/internal/harness"
)

const (
	root     = "../../.."
	patience = time.Minute
)

// binary is the daemon, built once.
var binary string

func TestMain(m *testing.M) {
	if os.Getenv(replicaJoins) != "" { // This process is a replica of a service, and needs no daemon.
		m.Run()
		return
	}
	dir, err := os.MkdirTemp("", "ringfence")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	if binary, err = harness.Build(context.Background(), dir, false); err != nil {
		panic(err)
	}
	m.Run()
}

func missing(t *testing.T, why error) {
	t.Helper()
	if os.Getenv("RINGFENCE_TEST_INSIST") == "1" {
		t.Fatal(why)
	}
	t.Skip(why)
}

func program(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		missing(t, err)
	}
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// process is a program that runs until the test ends.
type process struct {
	t       *testing.T
	cmd     *exec.Cmd
	logPath string
	wait    func() error
}

// start gives the program a home of its own, and none of the user's environment.
func start(t *testing.T, env []string, path string, args ...string) *process {
	home := t.TempDir()
	p := &process{t: t, cmd: exec.Command(path, args...), logPath: filepath.Join(home, "log")}
	log, err := os.Create(p.logPath)
	check(t, err)
	defer log.Close()
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = home, append(env, "HOME="+home), log, log
	check(t, p.cmd.Start())
	p.wait = sync.OnceValue(p.cmd.Wait)
	t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		_ = p.wait()
		if t.Failed() {
			t.Logf("%s logged:\n%s", filepath.Base(path), p.log())
		}
	})
	return p
}

func (p *process) log() string { return read(p.t, p.logPath) }

func (p *process) signal(s syscall.Signal) { check(p.t, p.cmd.Process.Signal(s)) }

// await gives the first match of pattern in the log, with its groups.
func (p *process) await(pattern string) (match []string) {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	poll.Until(p.t, pattern, func() bool {
		match = re.FindStringSubmatch(p.log())
		return match != nil
	})
	return match
}

type daemon struct {
	*process
	env                       []string
	gossip, http, grpc, admin string
}

// serve starts daemons as one cluster, on free ports.
func serve(t *testing.T, count int, configPath string, env ...string) (daemons []daemon) {
	// go test reuses a result unless a file that the test looked at has changed.
	check(t, filepath.WalkDir(root+"/cmd/node", func(_ string, _ os.DirEntry, err error) error { return err }))
	const free = "=127.0.0.1:0"
	args := []string{"serve", "--config", configPath, "--bind" + free, "--http" + free, "--grpc" + free, "--admin" + free}
	for range count {
		p := start(t, env, binary, args...)
		m := p.await(`msg=serving gossip=(\S+) peer=\S+ http=(\S+) grpc=(\S+) admin=(\S+)\n`)
		daemons = append(daemons, daemon{p, env, m[1], m[2], m[3], m[4]})
		args = append(args, "--join", m[1])
	}
	return daemons
}

// configFile writes a config whose members are not passed over on a busy machine.
func configFile(t *testing.T, text string) string {
	return write(t, filepath.Join(t.TempDir(), "ringfence.yaml"), patientCluster+text)
}

const patientCluster = "cluster: {peer_timeout: 3s}\n"

// run gives the output of a command of the CLI, which must succeed.
func (d daemon) run(args ...string) string {
	d.t.Helper()
	cmd := exec.Command(binary, args...)
	cmd.Env = append([]string{"RINGFENCE_ADMIN=" + d.admin}, d.env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		d.t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}

type response struct {
	status int
	header http.Header
	body   string
}

// send makes one request, a POST if it has a body. Headers are "Name: value".
func send(from net.Addr, url, body string, headers ...string) (response, error) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	return sendAs(method, from, url, body, headers...)
}

func sendAs(method string, from net.Addr, url, body string, headers ...string) (response, error) {
	req, err := http.NewRequest(method, "http://"+url, strings.NewReader(body))
	if err != nil {
		return response{}, err
	}
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		req.Header.Add(name, value)
	}
	req.Host = req.Header.Get("Host")
	transport := &http.Transport{DialContext: (&net.Dialer{LocalAddr: from}).DialContext, DisableKeepAlives: true}
	resp, err := (&http.Client{Timeout: patience, Transport: transport}).Do(req)
	if err != nil {
		return response{}, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return response{resp.StatusCode, resp.Header, string(data)}, err
}

func call(t *testing.T, url, body string, headers ...string) response {
	t.Helper()
	r, err := send(nil, url, body, headers...)
	check(t, err)
	return r
}

func wantText(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Fatalf("want %q in:\n%s", want, text)
		}
	}
}
