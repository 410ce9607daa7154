package main

import (
	"context"
	"math/rand/v2"
	"strconv"
)

func tenantNames(n int) (names []string) {
	for i := range n {
		names = append(names, "tenant-"+strconv.Itoa(i))
	}
	return names
}

func (r ringfence) allowFor(ctx context.Context, key string) (bool, error) {
	d, err := r.limiter.Check(key, 1).For(r.tenants[rand.IntN(len(r.tenants))], 1).Allow(ctx)
	if d.Degraded {
		err = errDegraded
	}
	return d.Allowed, err
}

func tenantsRow() row {
	r := row{
		name: "tenants", title: "Tenants on one key: Local with 1 caller, 3 members with 256",
		measure: measureSpeed, columns: []figure{cost, allocations},
	}
	for _, few := range withIDs() {
		few.Once, few.Keys, few.Tenants = false, 1, 10
		many := few
		many.Tenants, many.label, few.label = 100_000, few.label+", 100,000 tenants", few.label+", 10 tenants"
		r.entries = append(r.entries, few, many)
		r.targets = append(r.targets, target{cost, many.label, few.label, atMost, 2})
	}
	return r
}
