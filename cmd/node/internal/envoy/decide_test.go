package envoy

import (
	"fmt"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestReportsAfterTheResponse(t *testing.T) {
	c := withPolicy(t, "limits: [1000/h], penalty: {lock: 1h}", "descriptor: [key], charge: always")
	c.want(ok, 1000, 0, costing(0, false))
	c.want(ok, 400, 0, costing(600, false))
	c.want(ok, 400, 0, costing(0, false))
	c.want(over, 0, 0, costing(600, false))
	c.want(over, 0, 0, costing(0, false))
	c.wantUsed("k", 1200)
	if s := must(c.limiter().Status(t.Context(), "k")); s.LockedFor > 0 {
		t.Errorf("a report earned a lock of %v", s.LockedFor)
	}
}

func TestSpentHitsAreAlwaysRecorded(t *testing.T) {
	for name, test := range map[string]func(client){
		"when they just fit":      func(c client) { c.want(ok, 0, 0, costing(10, false)); c.wantUsed("k", 10) },
		"when they can never fit": func(c client) { c.want(over, 0, 0, costing(25, false)); c.wantUsed("k", 25) },
		"under a lock": func(c client) {
			must(0, c.limiter().Lock(c.Context(), "k", time.Hour))
			c.want(over, 0, 0, costing(3, false))
			c.wantUsed("k", 3)
		},
		"when another descriptor denies": func(c client) {
			c.want(over, 10, 11, describe("other=o"), costing(3, false))
			c.wantUsed("k", 3)
			c.wantUsed("o", 0)
		},
		"and their denial spares the others": func(c client) {
			c.want(over, 10, 1, describe("other=o"), costing(11, false))
			c.wantUsed("o", 0)
		},
		"without overflow": func(c client) {
			c.want(over, 0, 0, costing(math.MaxUint64, false))
			c.want(over, 0, 0, costing(math.MaxUint64, false))
			c.want(over, 0, 0, costing(0, false))
		},
	} {
		t.Run(name, func(t *testing.T) {
			test(withPolicy(t, "limits: [10/h]", "descriptor: [key], charge: always", "descriptor: [other]"))
		})
	}
}

func TestNegativeHitsRefund(t *testing.T) {
	c := withPolicy(t, "limits: [10/h]", "descriptor: [key]")
	c.want(ok, 0, 10, describe("key=k"))
	c.want(ok, 3, 0, costing(3, true))
	for left := range uint32(3) {
		c.want(ok, 2-left, 0, describe("key=k"))
	}
	c.want(over, 0, 0, describe("key=k"))
	c.want(ok, 0, 0, costing(0, true))
	c.want(ok, 10, 0, costing(math.MaxUint64, true))
	c.want(over, 10, 11, describe("key=k"))

	c.want(ok, 5, 5, describe("key=k"))
	must(0, c.limiter().Lock(t.Context(), "k", time.Hour))
	c.want(ok, 0, 0, costing(1, true))
	c.wantUsed("k", 4)
}

func TestAnExhaustedKeyTakesNothingFromItsSibling(t *testing.T) {
	c := withPolicy(t, "limits: [100/h], penalty: {lock: 1h}", "descriptor: [tenant]", "descriptor: [key]")
	c.want(ok, 0, 100, describe("key=spent"))
	var retries sync.WaitGroup
	for range 8 {
		retries.Go(func() {
			for range 50 {
				if c.ask(1, describe("tenant=t"), describe("key=spent")).OverallCode != over {
					t.Error("an exhausted key passed")
				}
			}
		})
	}
	for left := range uint32(100) {
		c.want(ok, 99-left, 1, describe("key=sibling"), describe("tenant=t"))
	}
	retries.Wait()
	c.wantUsed("t", 100)
}

func TestManyDescriptorsAreChargedAllOrNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := withPolicy(t, "limits: [2/h, 2 concurrent ttl 1h]", "descriptor: [key]")
		var all []*sent
		for i := range maxDescriptors {
			all = append(all, describe(fmt.Sprint("key=", i)))
		}
		c.want(ok, 1, 1, all...)
		c.want(ok, 0, 1, all[40])
		for i, st := range c.want(over, 1, 1, all...).Statuses {
			if denies := i == 40; (st.Code == over) != denies || (st.LimitRemaining == 0) != denies {
				t.Errorf("descriptor %d has %v", i, st)
			}
		}
	})
}
