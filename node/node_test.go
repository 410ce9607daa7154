package node_test

import (
	"testing"

	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/test/conformance"
)

func TestThreeNodesBehaveAsOneBackend(t *testing.T) {
	testmode.Long(t)
	nodes := cluster(t, 3, node.Config{Secrets: []string{"a secret that is long enough"}})
	conformance.Run(t, func(*testing.T) []limiter.Backend { return []limiter.Backend{nodes[0], nodes[1], nodes[2]} })
}
