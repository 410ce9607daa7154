package envoy

import (
	"slices"
	"strings"
	"testing"
)

func TestNoSizeOfRequestTurnsTheLimiterOff(t *testing.T) {
	c := withPolicy(t, "limits: [9999/h], tiers: {blocked: {limits: [0/h]}}, keys: {203.0.113.5: blocked}", "descriptor: [remote_address]", "descriptor: [key]")
	for name, test := range map[string]struct {
		count, bytes int
		within       bool
	}{
		"three long values":    {3, 45_000, true},
		"64 whole headers":     {64, 60 << 10, true},
		"65 descriptors":       {64, 1, true},
		"most descriptors":     {maxDescriptors - 1, 1, true},
		"too many descriptors": {maxDescriptors, 1, false},
		"too many bytes":       {1, maxMessageBytes, false},
	} {
		others := slices.Repeat([]*sent{describe("key=" + strings.Repeat("x", test.bytes))}, test.count)
		if got := c.ask(1, append(others, describe("remote_address=203.0.113.5"))...).OverallCode; got != over {
			t.Errorf("with %s, a blocked address got %v", name, got)
		}
		if got := c.ask(1, append(others, describe("remote_address=203.0.113.6"))...).OverallCode; (got == ok) != test.within {
			t.Errorf("with %s, another address got %v", name, got)
		}
		if left := c.service.weight.Load(); left != 0 {
			t.Errorf("with %s, a weight of %d is left behind", name, left)
		}
	}
}

func TestLargeRequestsCrowdOutOnlyEachOther(t *testing.T) {
	c := newClient(t)
	c.service.weight.Store(sharedWeight)
	if got := c.ask(1, describe("key="+strings.Repeat("x", freeWeight))).OverallCode; got != over {
		t.Errorf("a large request got %v", got)
	}
	c.want(ok, 4, 1, describe("key=k"))
}
