package client

import (
	"crypto/sha256"
	"encoding/hex"
	"math"
	"net/url"
	"strconv"
	"strings"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/limiter"
)

const digestPrefix = "sha256:"

// ByValue checks the key that the values of one header name. It returns nil if all
// of them are blank.
func ByValue(l *limiter.Limiter, values []string) []limiter.Check {
	value, conflict := "", false
	for _, v := range values {
		switch v = strings.TrimSpace(v); {
		case value == "":
			value = v
		case v != "" && v != value:
			conflict = true
		}
	}
	if value == "" {
		return nil
	}
	cost := int64(1)
	if conflict {
		// Servers differ on which value they read, so charging one would leave the other free.
		cost = impossibleCost(l)
	}
	return []limiter.Check{l.Check(valueKey(value), cost)}
}

// Host is the name in a Host header, without the letter case, the port and the final dot,
// which a client can vary and still reach the same site.
func Host(header string) string {
	name := (&url.URL{Host: header}).Hostname()
	return strings.ToLower(strings.TrimSuffix(name, "."))
}

// impossibleCost is a cost that l denies as TooCostly. An unlimited tier has none, and
// gets 1: the largest cost would pass there, and use up the quota.
func impossibleCost(l *limiter.Limiter) int64 {
	for _, limit := range l.Policy().Limits {
		if !strings.Contains(limit.String(), strconv.FormatInt(math.MaxInt64, 10)) {
			return math.MaxInt64
		}
	}
	return 1
}

// valueKey is the value itself, unless that is too long or could pass for another's key.
func valueKey(value string) string {
	if len(value) <= spec.MaxKeyBytes && !strings.HasPrefix(value, digestPrefix) && !isAddressKey(value) {
		return value
	}
	sum := sha256.Sum256([]byte(value))
	return digestPrefix + hex.EncodeToString(sum[:])
}
