package limiter_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/test/conformance"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestLocal(t *testing.T) {
	conformance.Run(t, func(*testing.T) []limiter.Backend {
		local := limiter.NewLocal(limiter.LocalConfig{})
		return []limiter.Backend{local, local, local}
	})
}
