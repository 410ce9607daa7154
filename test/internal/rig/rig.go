//go:build unix

// Package rig runs the daemon as real processes, with the real programs that it works with.
// A test whose program is not on PATH is skipped, or fails if RINGFENCE_TEST_INSIST is 1.
package rig

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/test/internal/harness"
)

// ProxyHost is where proxies listen. They cannot take port 0, and on this address nothing
// else takes the port that was picked for them.
const ProxyHost = "127.0.0.3"

// build compiles the daemon when the first test needs it.
var build func() (string, error)

// Main is the TestMain of a package that runs the daemon.
func Main(m *testing.M) {
	var dir string
	build = sync.OnceValues(func() (path string, err error) {
		if dir, err = os.MkdirTemp("", "ringfence"); err != nil {
			return "", err
		}
		// go test reuses a result unless a file that a test looked at has changed.
		_, self, _, _ := runtime.Caller(0)
		_ = filepath.WalkDir(filepath.Dir(self)+"/../../../cmd/node", func(string, os.DirEntry, error) error { return nil })
		return harness.Build(context.Background(), dir, false)
	})
	m.Run()
	os.RemoveAll(dir)
}

// Binary gives the daemon's path. To build and run it takes long.
func Binary(t *testing.T) string {
	t.Helper()
	testmode.Long(t)
	path, err := build()
	Check(t, err)
	return path
}

// Missing ends a test that lacks a program or a privilege.
func Missing(t *testing.T, why error) {
	t.Helper()
	if os.Getenv("RINGFENCE_TEST_INSIST") == "1" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// Program finds a program on PATH.
func Program(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, err)
	}
	return path
}

// Check ends the test on an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Read gives a file's text.
func Read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	Check(t, err)
	return string(data)
}

// Write saves a file, and gives its path.
func Write(t *testing.T, path, text string) string {
	t.Helper()
	Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Process is a program that runs until the test ends.
type Process struct {
	t       *testing.T
	cmd     *exec.Cmd
	logPath string
	Wait    func() error
}

// Start gives the program a home of its own, and none of the user's environment.
func Start(t *testing.T, env []string, path string, args ...string) *Process {
	home := t.TempDir()
	p := &Process{t: t, cmd: exec.Command(path, args...), logPath: filepath.Join(home, "log")}
	log, err := os.Create(p.logPath)
	Check(t, err)
	defer log.Close()
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = home, append(env, "HOME="+home), log, log
	Check(t, p.cmd.Start())
	p.Wait = sync.OnceValue(p.cmd.Wait)
	t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		_ = p.Wait()
		if t.Failed() {
			t.Logf("%s logged:\n%s", filepath.Base(path), p.Log())
		}
	})
	return p
}

// Log is what the program has written so far.
func (p *Process) Log() string { return Read(p.t, p.logPath) }

// Signal sends the program a signal.
func (p *Process) Signal(s syscall.Signal) { Check(p.t, p.cmd.Process.Signal(s)) }

// Await gives the first match of pattern in the log, with its groups.
func (p *Process) Await(pattern string) (match []string) {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	poll.Until(p.t, pattern, func() bool {
		match = re.FindStringSubmatch(p.Log())
		return match != nil
	})
	return match
}

// Daemon is one process of "ringfence serve", and its addresses.
type Daemon struct {
	*Process
	Env                       []string
	Gossip, HTTP, GRPC, Admin string
}

// Serve starts daemons as one cluster, on free ports.
func Serve(t *testing.T, count int, configPath string, env ...string) (daemons []Daemon) {
	const free = "=127.0.0.1:0"
	args := []string{"serve", "--config", configPath, "--bind" + free, "--http" + free, "--grpc" + free, "--admin" + free}
	for range count {
		p := Start(t, env, Binary(t), args...)
		m := p.Await(`msg=serving gossip=(\S+) peer=\S+ http=(\S+) grpc=(\S+) admin=(\S+)\n`)
		daemons = append(daemons, Daemon{p, env, m[1], m[2], m[3], m[4]})
		args = append(args, "--join", m[1])
	}
	return daemons
}

// ConfigFile writes a config whose members are not passed over on a busy machine.
func ConfigFile(t *testing.T, text string) string {
	return Write(t, filepath.Join(t.TempDir(), "ringfence.yaml"), PatientCluster+text)
}

// PatientCluster is the cluster section of ConfigFile.
const PatientCluster = "cluster: {peer_timeout: 3s}\n"

// Command gives the output of a command of the CLI, which must succeed.
func Command(t *testing.T, env []string, args ...string) string {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Env = append([]string{}, env...) // With nil it would get the user's.
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}

// Run is Command against this daemon.
func (d Daemon) Run(args ...string) string {
	d.t.Helper()
	return Command(d.t, append([]string{"RINGFENCE_ADMIN=" + d.Admin}, d.Env...), args...)
}

// Scrape gives each series' value, by its name and labels.
func (d Daemon) Scrape() map[string]float64 {
	series := map[string]float64{}
	for line := range strings.Lines(Call(d.t, d.Admin+"/metrics", "").Body) {
		if space := strings.LastIndex(line, " "); !strings.HasPrefix(line, "#") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
			Check(d.t, err)
			series[line[:space]] = value
		}
	}
	return series
}

// Response is an answer that has been read to its end.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Send makes one request, a POST if it has a body. Headers are "Name: value".
func Send(from net.Addr, url, body string, headers ...string) (Response, error) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	return SendAs(method, from, url, body, headers...)
}

// SendAs is Send with a method.
func SendAs(method string, from net.Addr, url, body string, headers ...string) (Response, error) {
	req, err := http.NewRequest(method, "http://"+url, strings.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		req.Header.Add(name, value)
	}
	req.Host = req.Header.Get("Host")
	transport := &http.Transport{DialContext: (&net.Dialer{LocalAddr: from}).DialContext, DisableKeepAlives: true}
	resp, err := (&http.Client{Timeout: time.Minute, Transport: transport}).Do(req)
	if err != nil {
		return Response{}, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return Response{resp.StatusCode, resp.Header, string(data)}, err
}

// Call is Send from any address, and must get an answer.
func Call(t *testing.T, url, body string, headers ...string) Response {
	t.Helper()
	r, err := Send(nil, url, body, headers...)
	Check(t, err)
	return r
}

// WantText ends the test unless text contains each of wants.
func WantText(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Fatalf("want %q in:\n%s", want, text)
		}
	}
}

// NginxArgs runs nginx in the foreground on a file of server blocks, with all its own files beside that one.
func NginxArgs(t *testing.T, site string) []string {
	conf := "daemon off; master_process off; pid pid; error_log stderr; events {} http { access_log off;\n"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		conf += kind + "_temp_path temp;\n"
	}
	dir := filepath.Dir(site)
	return []string{"-e", "stderr", "-p", dir, "-c", Write(t, dir+"/main.conf", conf+"include "+site+"; }")}
}
