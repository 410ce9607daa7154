//go:build unix

package harness

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
)

// SpareFor is how long a client keeps an idle connection. Go's pool also keeps those that it dialled
// and never used, which a daemon closes after 10 s: a POST sent just then would fail.
const SpareFor = 5 * time.Second

// Build compiles the daemon into dir.
func Build(ctx context.Context, dir string, race bool) (string, error) {
	binary := filepath.Join(dir, fmt.Sprint("ringfence-race-", race))
	// The benchmarks are a module of their own, which lacks the daemon's dependencies.
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/ringfence/ringfence").Output()
	if err != nil {
		return "", fmt.Errorf("finding the daemon's module: %w", err)
	}
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", fmt.Sprint("-race=", race), "-o", binary, "./cmd/node")
	build.Dir = strings.TrimSpace(string(root))
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the daemon: %w\n%s", err, out)
	}
	return binary, nil
}

// Racing reports whether this program was built with the race detector.
func Racing() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Brief is a policy of the daemons whose keys are forgotten within a second.
const Brief = "brief"

// Fleet starts daemons that share a config and a secret. It is safe for concurrent use.
type Fleet struct {
	Cluster string // its name

	binary, dir, config, secret string

	mu      sync.Mutex
	started []*Daemon
}

// NewFleet keeps its config and the daemons' logs in dir. A peerTimeout of 0 is the default.
// Each of policies is one more policy, as a line of YAML.
func NewFleet(binary, dir string, peerTimeout time.Duration, policies ...string) (*Fleet, error) {
	f := &Fleet{Cluster: rand.Text(), binary: binary, dir: dir, config: filepath.Join(dir, "ringfence.yaml"), secret: rand.Text()}
	text := fmt.Sprintf("policies:\n  %s: {limits: [%v]}\n  %s: {limits: [5/s]}\n  %s\ncluster:\n  name: %s\n",
		Counted().Name, Counted().Limits[0], Brief, strings.Join(policies, "\n  "), f.Cluster)
	if peerTimeout > 0 {
		text += fmt.Sprintf("  peer_timeout: %v\n", peerTimeout)
	}
	return f, os.WriteFile(f.config, []byte(text), 0o600)
}

// Set adds a line to the cluster's section of the config, for the daemons that start from now on.
func (f *Fleet) Set(line string) error {
	text, err := os.ReadFile(f.config)
	if err != nil {
		return err
	}
	return os.WriteFile(f.config, fmt.Appendf(text, "  %s\n", line), 0o600)
}

// Host is where a daemon runs. The zero value is this machine's loopback.
type Host struct {
	Binary   string   // in place of the fleet's
	Enter    []string // a command that runs its arguments there
	Flags    []string // for serve
	Policies []string // besides the fleet's, each as a line of YAML
	Dial     func(ctx context.Context, network, addr string) (net.Conn, error)
}

// Daemon is one process of "ringfence serve", and a Member.
type Daemon struct {
	Gossip, LogPath string

	http, admin string
	client      *http.Client
	process     *os.Process
	exited      chan struct{}
	exit        error
}

var serving = regexp.MustCompile(`msg=serving gossip=(\S+) .*\bhttp=(\S+) .*\badmin=(\S+)\n`)

// Start returns once the daemon serves.
func (f *Fleet) Start(ctx context.Context, on Host, join []*Daemon) (*Daemon, error) {
	const free = "=127.0.0.1:0"
	config, err := f.configFor(on)
	if err != nil {
		return nil, err
	}
	args := slices.Concat(on.Enter,
		[]string{cmp.Or(on.Binary, f.binary), "serve", "--config", config, "--bind" + free, "--http" + free, "--admin" + free, "--grpc=off"}, on.Flags)
	for _, other := range join {
		args = append(args, "--join", other.Gossip)
	}
	d := &Daemon{
		client: &http.Client{Timeout: poll.Patience, Transport: &http.Transport{DialContext: on.Dial, MaxIdleConnsPerHost: 256, IdleConnTimeout: SpareFor}},
		exited: make(chan struct{}),
	}
	if err := d.run(f.dir, args, "RINGFENCE_SECRETS="+f.secret, "GORACE=halt_on_error=1 atexit_sleep_ms=0"); err != nil {
		return nil, err
	}
	f.mu.Lock()
	f.started = append(f.started, d)
	f.mu.Unlock()
	err = poll.Wait(ctx, "a daemon serves", func() error {
		if m := serving.FindStringSubmatch(d.Log()); m != nil {
			d.Gossip, d.http, d.admin = m[1], m[2], m[3]
		} else if d.running() {
			return errors.New("it has not said so")
		}
		return nil
	})
	if err == nil && !d.running() {
		err = fmt.Errorf("a daemon exited at its start:\n%s", d.Log())
	}
	return d, err
}

func (f *Fleet) configFor(on Host) (path string, err error) {
	if len(on.Policies) == 0 {
		return f.config, nil
	}
	shared, err := os.ReadFile(f.config)
	if err != nil {
		return "", err
	}
	const heading = "policies:\n"
	text := strings.Replace(string(shared), heading, heading+"  "+strings.Join(on.Policies, "\n  ")+"\n", 1)
	path = filepath.Join(f.dir, rand.Text()+".yaml")
	return path, os.WriteFile(path, []byte(text), 0o600)
}

// Started lists every daemon, those that have exited too.
func (f *Fleet) Started() []*Daemon {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.started)
}

// Close kills what still runs. It reports the daemons that failed by themselves.
func (f *Fleet) Close() error {
	var failures []error
	for _, d := range f.Started() {
		d.Kill()
		// A status of -1 is a signal's doing.
		if exit, ok := errors.AsType[*exec.ExitError](d.exit); ok && exit.ExitCode() > 0 {
			failures = append(failures, fmt.Errorf("%s: %w", d.LogPath, exit))
		}
	}
	return errors.Join(failures...)
}

func (d *Daemon) run(dir string, args []string, env ...string) error {
	log, err := os.CreateTemp(dir, "daemon-*.log")
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = env, log, log, DieWithParent()
	if err := cmd.Start(); err != nil {
		return err
	}
	d.process, d.LogPath = cmd.Process, log.Name()
	go func() {
		d.exit = cmd.Wait()
		close(d.exited)
	}()
	return nil
}

func (d *Daemon) running() bool {
	select {
	case <-d.exited:
		return false
	default:
		return true
	}
}

// Log is what the daemon has written so far.
func (d *Daemon) Log() string {
	text, err := os.ReadFile(d.LogPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Terminate sends SIGTERM, and waits for a clean exit.
func (d *Daemon) Terminate(ctx context.Context) error {
	if err := d.process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	err := poll.Wait(ctx, "a daemon exits", func() error {
		if d.running() {
			return errors.New("it still runs")
		}
		return nil
	})
	if err != nil {
		d.Kill()
	}
	d.CloseIdleConnections()
	return cmp.Or(err, d.exit)
}

// Kill sends SIGKILL, and waits for the exit. It is safe to repeat.
func (d *Daemon) Kill() {
	_ = d.process.Kill() // it fails only if the process has gone
	<-d.exited
	d.CloseIdleConnections()
}

// Pause sends SIGSTOP, and waits until every thread has stopped.
func (d *Daemon) Pause() error {
	if err := d.process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	_, err := syscall.Wait4(d.process.Pid, nil, syscall.WUNTRACED, nil)
	return err
}

// Resume sends SIGCONT.
func (d *Daemon) Resume() error { return d.process.Signal(syscall.SIGCONT) }
