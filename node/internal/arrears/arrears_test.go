package arrears_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/arrears"
)

func TestWhatTwoBooksOweForOneKeyAddsUpOnce(t *testing.T) {
	policy, err := rule.NewPolicy(rule.Terms{Name: "p", Durable: true, Limits: []rule.Limit{{Kind: rule.Calendar, N: 100, Unit: rule.Year}}})
	if err != nil {
		t.Fatal(err)
	}
	newStore := func(mono time.Duration) *store.Store {
		return store.New(store.Config{HoldAll: true, Clock: func() rule.Now { return rule.Now{Mono: mono, Wall: 1e18} }})
	}
	call := func(op store.Op, cost int64) *store.Call {
		c := &store.Call{Op: op, Ask: rule.Ask{Cost: cost}}
		c.Address(policy, "key")
		return c
	}
	random := rand.New(rand.NewPCG(1, 1))
	ours, theirs := arrears.New(newStore(time.Second), random.Uint64), arrears.New(newStore(time.Hour), random.Uint64)
	charge := func(b *arrears.Book, cost int64) {
		if _, err := b.Try(call(store.OpAllow, cost), nil); err != nil {
			t.Fatal(err)
		}
	}
	status := call(store.OpStatus, 0)
	p := status.Partition

	charge(ours, 1)
	charge(theirs, 10)
	displaced, _ := theirs.Bundles(p)
	ours.Add(p, &displaced[0])
	ours.Add(p, &displaced[0])
	charge(ours, 2)

	holder := newStore(time.Minute)
	owed, delivered := ours.Bundles(p)
	for _, c := range []*store.Call{{Op: store.OpMerge, Policy: policy, Partition: p, More: &store.More{Bundle: &owed[0]}}, status} {
		if err := holder.Do(t.Context(), c); err != nil {
			t.Fatal(err)
		}
	}
	if used := status.Detail.Status.Usage[0].Used; used != 13 {
		t.Errorf("the holder has %d used, want 13", used)
	}
	if delivered(); len(ours.Owed()) > 0 {
		t.Errorf("%v are still owed", ours.Owed())
	}
}
