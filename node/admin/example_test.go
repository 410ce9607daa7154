package admin_test

import (
	"context"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/admin"
)

func ExampleHandler() {
	n, err := node.Start(context.Background(), node.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer n.Close()
	api, err := limiter.New(n, limiter.Policy{Name: "api", Limits: []limiter.Limit{limiter.FixedWindow(100, time.Minute)}})
	if err != nil {
		log.Print(err)
		return
	}

	mux := http.NewServeMux()
	mux.Handle("/ringfence/", admin.Handler(admin.Config{
		Node:     n,
		Limiters: []*limiter.Limiter{api},
		Token:    os.Getenv("RINGFENCE_ADMIN_TOKEN"),
	}))
	// Output:
}
