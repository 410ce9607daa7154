package disk

import (
	"context"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

var (
	plain  = policyOf(spec.PolicySpec{Name: "plain", Limits: []spec.Limit{{Kind: spec.Fixed, N: 1e9, Per: time.Hour}}})
	billed = policyOf(spec.PolicySpec{Name: "billed", Limits: []spec.Limit{{Kind: spec.Calendar, N: 1e9, Unit: spec.Month}}, Durable: true})
)

func policyOf(s spec.PolicySpec) *spec.Policy {
	p, err := spec.NewPolicy(s)
	if err != nil {
		panic(err)
	}
	return p
}

func newStore() *store.Store {
	return store.New(store.Config{MaxKeys: 2_000_000, CommitTimeout: time.Hour})
}

// lead makes m the primary of every partition, with no backup.
func (m *member) lead() *member {
	for p := range m.Partitions() {
		m.TakeOver(p, 0, store.FromCopy)
		m.Follow(p, nil)
	}
	return m
}

// dropAll hands every partition off, and forgets it.
func (m *member) dropAll() {
	target := m.NewBackup(func() {})
	for p := range m.Partitions() {
		version, _ := m.BeginHandOff(p, target)
		m.HandedOff(p, version)
		standing := m.Standing(p)
		m.Drop(p, standing.Version, standing.Writer)
	}
	if st := m.Stats(); st.Keys+st.Copies > 0 {
		m.t.Fatalf("the store still has %+v", st)
	}
}

func (m *member) charge(p *spec.Policy, key string, cost int64) error {
	c := store.Call{Op: store.OpAllow, Ask: rule.Ask{Cost: cost}}
	c.Address(p, key)
	return m.Do(context.Background(), &c)
}

func (m *member) used(p *spec.Policy, key string) int64 {
	c := store.Call{Op: store.OpStatus}
	c.Address(p, key)
	must(m.t, m.Do(context.Background(), &c))
	return c.Detail.Status.Usage[0].Used
}
