//go:build unix

// Package proxy_test runs the daemon behind real proxies, and under Prometheus's tools.
package proxy_test

import (
	"testing"

	"github.com/ringfence/ringfence/test/internal/rig"
)

const root = "../../.."

func TestMain(m *testing.M) { rig.Main(m) }
