package node_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func ExampleEvent() {
	ctx := context.Background()
	n, err := node.Start(ctx, node.Config{
		OnEvent: func(e node.Event) { fmt.Println(e.Kind, e.Policy, e.Key, "by", e.Caller) },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer n.Close()
	api, _ := limiter.New(n, limiter.Policy{Name: "api"})

	_ = api.Unlock(node.WithCaller(ctx, "support"), "acme")
	// Output: unlock api acme by support
}
