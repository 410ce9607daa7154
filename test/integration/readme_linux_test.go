package integration_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/test/internal/harness"
)

// readmeProgram goes around the README's example. A request for /slow is held until the
// file that RELEASE names is there.
const readmeProgram = `package main

import (
	"context"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
	"github.com/ringfence/ringfence/node"
)

func main() {
	http.HandleFunc("/", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/slow", func(http.ResponseWriter, *http.Request) {
		log.Print("holding a request")
		for _, err := os.Stat(os.Getenv("RELEASE")); err != nil; _, err = os.Stat(os.Getenv("RELEASE")) {
			time.Sleep(10 * time.Millisecond)
		}
	})
	if err := serve(http.DefaultServeMux); err != nil {
		log.Fatal(err)
	}
}
`

// readmeBinary is the README's first example, word for word.
var readmeBinary = sync.OnceValues(func() (string, error) {
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		return "", err
	}
	example := regexp.MustCompile("(?s)```go(.*?)```").FindSubmatch(readme)[1]
	source, binary := filepath.Join(scratch, "readme.go"), filepath.Join(scratch, "readme")
	if err := os.WriteFile(source, append([]byte(readmeProgram), example...), 0o600); err != nil {
		return "", err
	}
	if out, err := exec.Command("go", "build", "-o", binary, source).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the README's example: %w\n%s", err, out)
	}
	return binary, nil
})

// spendOnReadme makes a request, and gives how much of its quota of 100 the key has used.
func (ns namespace) spendOnReadme(t *testing.T, key string) int {
	t.Helper()
	a := ns.fetch(webRequest{url: "http://127.0.0.1:8080/", header: http.Header{"X-Api-Key": {key}}})
	remaining, err := strconv.Atoi(a.header.Get("X-RateLimit-Remaining"))
	if err != nil {
		t.Fatalf("a request of %s got %+v", key, a)
	}
	return 100 - remaining
}

func (ns namespace) listens(port int) bool {
	conn, err := ns.dial(context.Background(), "tcp", fmt.Sprint("127.0.0.1:", port))
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func TestReadmeExampleKeepsItsCountsThroughSIGTERM(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	a, b := wiredPair(t)
	binary, err := readmeBinary()
	check(t, err)
	dir := t.TempDir()
	env := []string{"RINGFENCE_SECRETS=" + rand.Text(), "RELEASE=" + filepath.Join(dir, "release")}
	start := func(ns namespace) *program {
		p := ns.launch(t, a.ip+" api-gossip.prod.svc\n", env, binary)
		p.await(t, "the example serves", func() bool { return ns.listens(8080) })
		return p
	}
	old, keys := start(a), harness.Keys("customer", 30)
	spendOnEach := func(ns namespace, want int) {
		for _, key := range keys {
			expect(t, "the count of "+key, ns.spendOnReadme(t, key), want)
		}
	}
	spendOnEach(a, 1)
	slow := make(chan webAnswer, 1)
	go func() {
		slow <- a.fetch(webRequest{url: "http://127.0.0.1:8080/slow", header: http.Header{"X-Api-Key": {"slow"}}})
	}()
	old.await(t, "a request is open", func() bool { return strings.Contains(old.log(), "holding a request") })

	start(b)
	spendOnEach(a, 2)
	old.terminate(t)
	old.await(t, "the old replica drains", func() bool { return !a.listens(8080) })
	writeFile(t, dir, "release", "")
	expect(t, "the status of the open request", (<-slow).status, http.StatusOK)
	old.awaitCleanExit(t)

	spendOnEach(b, 3)
	expect(t, "the count of the open request's key", b.spendOnReadme(t, "slow"), 2)
}
