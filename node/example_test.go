package node_test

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

// Every replica of a service runs this.
func Example() {
	if err := serve(http.NotFoundHandler()); err != nil {
		log.Fatal(err)
	}
}

func serve(handler http.Handler) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()

	n, err := node.Start(ctx, node.Config{
		Bind:    "0.0.0.0:7946",
		Join:    []string{"api-gossip.prod.svc:7946"},
		Cluster: os.Getenv("RINGFENCE_CLUSTER"),
		Secrets: strings.Split(os.Getenv("RINGFENCE_SECRETS"), ","),
	})
	if err != nil {
		return err
	}
	defer n.Close() // hands its counters off, then leaves

	api, err := limiter.New(n, limiter.Policy{
		Name:    "api",
		Limits:  []limiter.Limit{limiter.FixedWindow(100, time.Minute)},
		Penalty: limiter.Penalty{Lock: 10 * time.Second},
	})
	if err != nil {
		return err
	}
	limit := httplimit.Middleware(httplimit.Config{Checks: httplimit.ByHeader(api, "X-Api-Key")})

	server, failed := &http.Server{Addr: ":8080", Handler: limit(handler)}, make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done(): // on SIGTERM, open requests finish, and then Close runs
		drain, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		return server.Shutdown(drain)
	}
}
