// Package testmode keeps the tests that take long out of a plain go test.
package testmode

import (
	"os"
	"testing"
)

// IsLong reports whether RINGFENCE_TEST_LONG is 1, as it is in CI.
func IsLong() bool { return os.Getenv("RINGFENCE_TEST_LONG") == "1" }

// Long skips a test unless the long ones were asked for.
func Long(tb testing.TB) {
	tb.Helper()
	if !IsLong() {
		tb.Skip("it takes long: set RINGFENCE_TEST_LONG=1 to run it")
	}
}
