// Gateway sells a language model's tokens by the month, in prepaid packs and as overage, with no database.
//
//	go run ./examples/gateway
//
// It prints what to try. Start more with -join, and they keep one set of books.
//
// Read ask.go for one request, and books.go for plans, packs, warnings and invoices.
// docs/selling-a-quota.md says why each step is there.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

const welcome = `Customers ask at %[1]s. The status page is at http://%[2]s

  curl %[1]s/ask -H 'X-Api-Key: ada' -H 'Idempotency-Key: 1' -d 'What is a ring fence?'
  curl %[2]s/balances   # ask again with the same Idempotency-Key, and this stays the same
  curl %[2]s/customers/ada/packs -d payment=p1 -d tokens=500   # it counts once, too
  curl %[2]s/customers/ada/refunds -d payment=p1

To see a warning here and then an invoice, give a customer months of 20 seconds:

  curl %[2]s/customers/cy -d plan=metered -d since=2026-01-31T00:00:00Z -d seconds=20
  curl %[1]s/ask -H 'X-Api-Key: cy' -d "$(seq 900)"
  sleep 20; curl %[2]s/invoices

For one more member, on free ports:

  go run ./examples/gateway -http 127.0.0.1:0 -operator 127.0.0.1:0 -join %[3]s
`

func main() {
	cluster := node.Config{OnEvent: warn}
	public := flag.String("http", "127.0.0.1:8000", "the `address` for customers")
	private := flag.String("operator", "127.0.0.1:9000", "the `address` for the operator; it has no password, so keep it on loopback")
	flag.Func("join", "the gossip `address` of another member; may be repeated", func(addr string) error {
		cluster.Join = append(cluster.Join, addr)
		return nil
	})
	flag.StringVar(&cluster.StateDir, "state-dir", "", "a `directory` of this member's own, to keep the books while every member is down")
	flag.Parse()
	cluster.MemoryOnly = cluster.StateDir == "" // fine for a trial, but real books need the directory
	if err := serve(cluster, *public, *private); err != nil {
		log.Fatal(err)
	}
}

func serve(cluster node.Config, public, private string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()

	n, err := node.Start(ctx, cluster)
	if err != nil {
		return err
	}
	defer n.Close() // hands the books off, once the servers below have drained

	b, err := openBooks(n)
	if err != nil {
		return err
	}
	if len(cluster.Join) == 0 {
		if err := addSamples(ctx, b); err != nil {
			return err
		}
	}

	failed := make(chan error, 2)
	customers, err := listen(public, customerRoutes(b), failed)
	if err != nil {
		return err
	}
	defer drain(customers)
	operator, err := listen(private, operatorRoutes(b, n), failed)
	if err != nil {
		return err
	}
	defer drain(operator)

	fmt.Printf(welcome, customers.Addr, operator.Addr, n.Addr())
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

// addSamples gives empty books two customers to play with.
func addSamples(ctx context.Context, b books) error {
	switch lines, err := b.balances(ctx); {
	case len(lines) > 0 || errors.Is(err, limiter.ErrIncomplete): // other members' directories have the rest
		return nil
	case err != nil:
		return err
	}
	since := time.Date(2026, time.January, 31, 0, 0, 0, 0, time.UTC)
	return errors.Join(b.signUp(ctx, "ada", "free", since, 0), b.signUp(ctx, "bob", "pro", since.AddDate(0, 0, 15), 0))
}

func listen(addr string, routes http.Handler, failed chan<- error) (*http.Server, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Addr: listener.Addr().String(), Handler: routes, ReadTimeout: time.Minute, WriteTimeout: time.Minute}
	go func() { failed <- server.Serve(listener) }()
	return server, nil
}

// drain lets the open requests finish, so that each is settled.
func drain(server *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		log.Print("draining: ", err)
	}
}
