package node_test

import (
	"context"
	"fmt"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// A count made through one node is still there when that node has gone.
func ExampleNode_Close() {
	ctx := context.Background()
	policy := limiter.Policy{Name: "api", Limits: []limiter.Limit{limiter.FixedWindow(10, time.Hour)}}

	old, _ := node.Start(ctx, node.Config{})
	before, _ := limiter.New(old, policy)
	d, _ := before.AllowN(ctx, "alice", 4)
	fmt.Println(d.Remaining, "remain")

	heir, _ := node.Start(ctx, node.Config{Join: []string{old.Addr()}})
	defer heir.Close()
	old.Close()

	after, _ := limiter.New(heir, policy)
	d, _ = after.Allow(ctx, "alice")
	fmt.Println(d.Remaining, "remain")
	// Output:
	// 6 remain
	// 5 remain
}
