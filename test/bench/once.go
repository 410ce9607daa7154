package main

import (
	"context"
	"crypto/rand"
	"sync/atomic"

	"github.com/ringfence/ringfence/limiter"
)

const (
	idPlaces   = 1 << 24
	shortestID = 32
	idLengths  = 16
)

// An idSource gives a new id for each call without allocating, as a request brings its own.
// Each is another stretch of one random text.
type idSource struct {
	text  string
	given atomic.Int64
}

func newIDSource() *idSource {
	text := make([]byte, idPlaces+shortestID+idLengths)
	_, _ = rand.Read(text) // it cannot fail
	return &idSource{text: string(text)}
}

func (s *idSource) next() string {
	n := s.given.Add(1)
	return s.text[n%idPlaces:][:shortestID+n/idPlaces%idLengths]
}

func (r ringfence) allowOnce(ctx context.Context, key string) (bool, error) {
	d, err := limiter.AllowAll(ctx, r.limiter.Check(key, 1).Once(r.ids.next()))
	if d.Degraded {
		err = errDegraded
	}
	return d.Allowed, err
}

func onceRow() row {
	r := row{
		name: "once", title: "A new id for each call, 100,000 keys: Local with 1 caller, 3 members with 256",
		measure: measureSpeed, columns: []figure{cost, allocations},
	}
	local := setup{Contender: ringfenceLocal, Members: 1, Quota: ampleQuota, Keys: manyKeys, Callers: 1}
	for _, plain := range []entry{{"Local", local}, {"3 members", busyCluster()}} {
		once := entry{plain.label + ", Once", plain.setup}
		once.Once = true
		r.entries = append(r.entries, plain, once)
		r.targets = append(r.targets, target{cost, once.label, plain.label, atMost, 1.5})
	}
	return r
}
