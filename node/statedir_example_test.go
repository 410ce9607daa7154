package node_test

import (
	"context"
	"log"
	"os"
	"strings"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// These settings make a count that can be billed from.
func ExampleConfig_billing() {
	ctx := context.Background()
	n, err := node.Start(ctx, node.Config{
		Bind:       "0.0.0.0:7946",
		Join:       []string{"api-gossip.prod.svc:7946"},
		Secrets:    strings.Split(os.Getenv("RINGFENCE_SECRETS"), ","),
		StateDir:   "/var/lib/ringfence", // outlive a stop of every member
		Zone:       os.Getenv("ZONE"),    // back up in another zone
		MinMembers: 2,                    // of 3: stop the smaller side of a split
	})
	if err != nil {
		log.Fatal(err)
	}
	defer n.Close()

	billed, err := limiter.New(n, limiter.Policy{
		Name:     "billed",
		Limits:   []limiter.Limit{limiter.Calendar(1_000_000, limiter.Month, time.UTC)},
		Durable:  true, // answer only once the charge is safe
		Fallback: limiter.FallbackDeny,
	})
	if err == nil {
		_, err = billed.AllowN(ctx, "acme", 1500)
	}
	log.Println(err)
}
