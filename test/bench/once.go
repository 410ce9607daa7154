package main

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"

	"github.com/ringfence/ringfence/internal/poll"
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
	for i, once := range withIDs() {
		plain := once
		plain.Once, once.label = false, once.label+", Once"
		r.entries = append(r.entries, plain, once)
		r.targets = append(r.targets, target{cost, once.label, plain.label, atMost, []float64{2, 1.3}[i]})
	}
	return r
}

func withIDs() []entry {
	local, cluster := setup{Contender: ringfenceLocal, Members: 1, Quota: ampleQuota, Keys: manyKeys, Callers: 1}, busyCluster()
	local.Once, cluster.Once = true, true
	return []entry{{"Local", local}, {"3 members", cluster}}
}

func idsRow() row {
	r := row{
		name: "ids", title: "Memory for 500,000 ids, on 100,000 keys", entries: withIDs(),
		measure: measureIDs, freshRounds: 1, columns: []figure{bytesPerIDCopy, bytesPerID},
	}
	for _, e := range r.entries {
		r.targets = append(r.targets, target{bytesPerIDCopy, e.label, "", atMost, 48})
	}
	return r
}

// measureIDs gives what further calls add to keys that are there already.
func measureIDs(ctx context.Context, _ *runner, d *deployment) (figures, error) {
	const passes = 5
	if err := d.fill(ctx); err != nil {
		return nil, err
	}
	for range passes {
		if _, err := ask[none](ctx, d.hosts[0], "Fill", none{}); err != nil {
			return nil, err
		}
	}
	for i := range d.admitted {
		d.admitted[i] += passes
	}
	if err := d.checkUsage(ctx); err != nil {
		return nil, err
	}
	if _, err := ask[none](ctx, d.hosts[0], "AwaitBackups", none{}); err != nil {
		return nil, err
	}
	after, err := d.memory(ctx)
	added := float64(after-d.occupied) / passes
	return figures{bytesPerID: added / float64(d.Keys), bytesPerIDCopy: added / float64(d.copies())}, err
}

// AwaitBackups returns once no member here has a change that its backup lacks.
func (h *host) AwaitBackups(none, *none) error {
	return poll.Wait(h.ctx, "the backups have every change", func() error {
		for _, m := range h.members {
			if r, ok := m.(*ringfenceMember); ok && r.node.Stats().BackupLag > 0 {
				return errors.New("one lags")
			}
		}
		return nil
	})
}
