//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/ring"
)

const asGateway = "RINGFENCE_TEST_AS_GATEWAY"

// saver is a plan that is small enough for a test to spend its rollover.
const saver = "saver"

// TestMain lets the test binary be the gateway, so that members are processes that can be
// killed, and have the race detector if the tests do.
func TestMain(m *testing.M) {
	plans[saver] = plan{monthly: 900, rollover: 300, overage: limiter.Unlimited, perMinute: 200_000}
	if os.Getenv(asGateway) == "" {
		os.Exit(m.Run())
	}
	go func() { // the input ends when the test's process does
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	main()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type member struct {
	public, operator, gossip string
	flags                    []string
	process                  *exec.Cmd
	logged                   func() string
}

// A cluster lists the members that take requests, as a load balancer would.
type cluster struct {
	t       *testing.T
	web     *http.Client
	crashes []time.Time

	mu     sync.Mutex
	listed []*member
	ever   []*member
}

func startCluster(t *testing.T, size int, flags ...string) *cluster {
	c := &cluster{t: t, web: &http.Client{Timeout: poll.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: 5 * time.Second}}}
	for range size {
		c.grow(flags...)
	}
	c.settle()
	return c
}

func (c *cluster) members() []*member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.listed)
}

// any gives a member that has gone if there is no other.
func (c *cluster) any() *member {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.listed) == 0 {
		return c.ever[len(c.ever)-1]
	}
	return c.listed[rand.N(len(c.listed))]
}

var welcomed = regexp.MustCompile(`(?s)ask at (\S+)\. .* http://(\S+)\n.* -join (\S+)\n`)

func (c *cluster) grow(flags ...string) {
	t := c.t
	args := append([]string{"-http=127.0.0.1:0", "-operator=127.0.0.1:0"}, flags...)
	for _, other := range c.members() {
		args = append(args, "-join", other.gossip)
	}
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	defer log.Close()
	logged := func() string {
		text, _ := os.ReadFile(log.Name())
		return string(text)
	}
	m := &member{flags: flags, logged: logged, process: exec.Command(os.Args[0], args...)}
	m.process.Env = []string{asGateway + "=1", "GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	m.process.Stdout, m.process.Stderr = log, log
	_, err = m.process.StdinPipe()
	check(t, err)
	check(t, m.process.Start())
	t.Cleanup(func() {
		if m.kill(); m.process.ProcessState.ExitCode() > 0 || t.Failed() {
			t.Errorf("%s ended with %v, and logged:\n%s", m.gossip, m.process.ProcessState, logged())
		}
	})

	poll.Until(t, "a member serves", func() bool { return welcomed.MatchString(logged()) })
	addrs := welcomed.FindStringSubmatch(logged())
	m.public, m.operator, m.gossip = "http://"+addrs[1], "http://"+addrs[2], addrs[3]
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listed, c.ever = append(c.listed, m), append(c.ever, m)
}

// kill is safe to repeat.
func (m *member) kill() {
	_ = m.process.Process.Kill()
	_ = m.process.Wait()
}

// retire and crash leave the member listed until it has gone, so that requests meet its end.
func (c *cluster) retire(m *member) {
	check(c.t, m.process.Process.Signal(syscall.SIGTERM))
	defer time.AfterFunc(poll.Patience, func() { _ = m.process.Process.Kill() }).Stop()
	check(c.t, m.process.Wait())
	c.unlist(m)
}

func (c *cluster) crash(m *member) {
	m.kill()
	c.crashes = append(c.crashes, time.Now())
	c.unlist(m)
}

func (c *cluster) crashAll() {
	for _, m := range c.members() {
		_ = m.process.Process.Kill()
	}
	for _, m := range c.members() {
		c.crash(m)
	}
}

// stall freezes a member for long enough that the others decide in its place.
func (c *cluster) stall(m *member) {
	check(c.t, m.process.Process.Signal(syscall.SIGSTOP))
	<-time.After(time.Second)
	check(c.t, m.process.Process.Signal(syscall.SIGCONT))
}

func (c *cluster) unlist(m *member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listed = slices.DeleteFunc(c.listed, func(other *member) bool { return other == m })
}

func (c *cluster) stats(m *member) (s node.Stats) {
	check(c.t, json.Unmarshal([]byte(c.read(m, "/stats")), &s))
	return s
}

// settle waits until every partition has a primary and, if it can, a backup.
func (c *cluster) settle() {
	c.t.Helper()
	check(c.t, poll.Wait(c.t.Context(), "the cluster settles", func() error {
		all, held := c.members(), 0
		for _, m := range all {
			s := c.stats(m)
			if held += s.Held; s.Members != len(all) || s.Held == 0 || s.Unsettled > 0 || s.Away > 0 {
				return fmt.Errorf("%s has %+v", m.gossip, s)
			}
		}
		if held != ring.Partitions {
			return fmt.Errorf("%d partitions are held", held)
		}
		return nil
	}))
}

func (c *cluster) text(resp *http.Response, err error) (status int, body string) {
	c.t.Helper()
	check(c.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	check(c.t, err)
	return resp.StatusCode, string(text)
}

func (c *cluster) read(m *member, path string) string {
	c.t.Helper()
	status, body := c.text(c.web.Get(m.operator + path))
	if status != http.StatusOK {
		c.t.Fatalf("%s: %d %s", path, status, body)
	}
	return body
}

// operate posts a form to an operator's route, and expects a status.
func (c *cluster) operate(path, form string, want int) {
	c.t.Helper()
	values, err := url.ParseQuery(form)
	check(c.t, err)
	if status, body := c.text(c.web.PostForm(c.any().operator+path, values)); status != want {
		c.t.Fatalf("%s with %s: got %d %s, want %d", path, form, status, body, want)
	}
}

func list[T any](c *cluster, m *member, path string) (lines []T) {
	c.t.Helper()
	for text := range strings.Lines(c.read(m, path)) {
		var line T
		check(c.t, json.Unmarshal([]byte(text), &line))
		lines = append(lines, line)
	}
	return lines
}

func (c *cluster) balances(m *member) map[string]balance {
	c.t.Helper()
	all := map[string]balance{}
	for _, b := range list[balance](c, m, "/balances") {
		all[b.Customer] = b
	}
	return all
}

func (c *cluster) invoices(m *member) map[string][]invoice {
	c.t.Helper()
	all := map[string][]invoice{}
	for _, i := range list[invoice](c, m, "/invoices") {
		all[i.Customer] = append(all[i.Customer], i)
	}
	return all
}

var warning = regexp.MustCompile(`warning (\w+): "(.*)" has used 80% of the month that ends at (\S+)\n`)

// warnings gives the distinct ids that any member has logged for a customer, by the end of their month.
func (c *cluster) warnings(customer string) map[time.Time][]string {
	ids := map[time.Time][]string{}
	for _, m := range c.ever {
		for _, w := range warning.FindAllStringSubmatch(m.logged(), -1) {
			if end, _ := time.Parse(time.RFC3339, w[3]); w[2] == customer && !slices.Contains(ids[end], w[1]) {
				ids[end] = append(ids[end], w[1])
			}
		}
	}
	return ids
}
