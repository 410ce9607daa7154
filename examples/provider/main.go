// Provider shares one account at a rate-limited API among three replicas and two tenants.
//
//	go run ./examples/provider
//
// It brings its own provider, on loopback, and ends after ten seconds. One tenant asks for far more
// than there is, and the other hardly waits. Then the provider has a bad day, and every replica slows down.
//
// client.go is the part to copy: one policy for requests, tokens and a cap, with settling.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"sync"
	"time"
)

func main() {
	if err := run(context.Background(), os.Stdout, time.Second); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, interval time.Duration) (err error) {
	p := newProvider()
	server := httptest.NewServer(p)
	defer server.Close()

	var calls tally
	var replicas []*replica
	defer func() { err = errors.Join(err, stopAll(replicas), calls.take().err) }()
	for range 3 {
		r, err := startReplica(ctx, server.URL, replicas, calls.add)
		if err != nil {
			return err
		}
		replicas = append(replicas, r)
	}

	fmt.Fprintf(out, "Three replicas share %d requests and %d tokens a minute, and %d calls at once.\n\n", requestsPerMinute, tokensPerMinute, callsAtOnce)
	const columns = "%6v %12v %10v %11v %10v %5v %14v\n"
	fmt.Fprintf(out, columns, "time", "batch calls", "each took", "chat calls", "each took", "429s", "rate in force")
	before := p.read()
	calls.take()
	for i := range time.Duration(10) {
		if i == 3 {
			fmt.Fprintln(out, "The provider now serves only half of that.")
			p.setCapacity(0.5)
		}
		time.Sleep(interval)
		status, err := replicas[0].limits.Status(ctx, account)
		t, now := calls.take(), p.read()
		if err := errors.Join(err, t.err); err != nil {
			return err
		}
		batch, chat := t.tenants["batch"], t.tenants["chat"]
		fmt.Fprintf(out, columns, (i+1)*interval, batch.calls, batch.mean(), chat.calls, chat.mean(), now.refused-before.refused, fmt.Sprintf("%.0f%%", 100*status.Rate))
		before = now
	}
	return nil
}

// tally adds up calls as they end.
type tally struct {
	mu   sync.Mutex
	sums sums
}

type sums struct {
	tenants map[string]tenantSums
	tokens  int64
	err     error // the latest
}

type tenantSums struct {
	calls int
	took  time.Duration
}

func (s tenantSums) mean() time.Duration {
	return (s.took / time.Duration(max(s.calls, 1))).Round(time.Millisecond)
}

func (t *tally) add(c call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sums.tenants == nil {
		t.sums.tenants = map[string]tenantSums{}
	}
	was := t.sums.tenants[c.tenant]
	t.sums.tenants[c.tenant] = tenantSums{was.calls + 1, was.took + c.took}
	t.sums.tokens += c.tokens
	if c.err != nil {
		t.sums.err = c.err
	}
}

// take gives the sums since the last take.
func (t *tally) take() (s sums) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s, t.sums = t.sums, sums{}
	return s
}
