package integration_test

import (
	"crypto/tls"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
)

// A program runs in a namespace until it is terminated, or the test ends.
type program struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	exit    error
}

// launch starts a program that has env for its whole environment, and hosts for its /etc/hosts.
func (ns namespace) launch(t *testing.T, hosts string, env []string, args ...string) *program {
	dir := t.TempDir()
	log, err := os.Create(filepath.Join(dir, "log"))
	check(t, err)
	defer log.Close()
	// "ip netns exec" gives the program mounts of its own, so the machine's file is untouched.
	enter := []string{"netns", "exec", ns.name, "sh", "-c", `mount --bind "$0" /etc/hosts && exec env -i "$@"`, writeFile(t, dir, "hosts", hosts)}
	p := &program{cmd: exec.Command("ip", slices.Concat(enter, env, args)...), logPath: log.Name(), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, p.cmd.Start())
	go func() {
		p.exit = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		if log := p.log(); t.Failed() {
			t.Logf("%s ended its log with:\n%s", args[0], log[max(len(log)-3000, 0):])
		}
	})
	return p
}

func (p *program) log() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

func (p *program) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// await polls for something that the program should bring about, and fails at once if it exits.
func (p *program) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	poll.Until(t, what, func() bool {
		if !p.running() {
			t.Fatalf("waiting until %s: the program exited: %v", what, p.exit)
		}
		return done()
	})
}

func (p *program) kill() {
	_ = p.cmd.Process.Kill() // it fails only if the process has gone
	<-p.exited
}

func (p *program) terminate(t *testing.T) { check(t, p.cmd.Process.Signal(syscall.SIGTERM)) }

func (p *program) awaitCleanExit(t *testing.T) {
	t.Helper()
	poll.Equal(t, "whether the program runs", p.running, false)
	check(t, p.exit)
}

func writeFile(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// A webRequest is made inside a namespace, on a connection of its own.
type webRequest struct {
	url, body string // with a body, it is a POST
	header    http.Header
	tls       *tls.Config
}

// A webAnswer has the status 0 if there was none, and the cause for its body.
type webAnswer struct {
	status int
	header http.Header
	body   string
}

func (ns namespace) fetch(r webRequest) webAnswer {
	method := http.MethodGet
	if r.body != "" {
		method = http.MethodPost
	}
	req, err := http.NewRequest(method, r.url, strings.NewReader(r.body))
	if err != nil {
		return webAnswer{body: err.Error()}
	}
	maps.Copy(req.Header, r.header)
	transport := &http.Transport{DialContext: ns.dial, TLSClientConfig: r.tls, DisableKeepAlives: true}
	resp, err := (&http.Client{Transport: transport, Timeout: poll.Patience}).Do(req)
	if err != nil {
		return webAnswer{body: err.Error()}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return webAnswer{body: err.Error()}
	}
	return webAnswer{resp.StatusCode, resp.Header, string(body)}
}
