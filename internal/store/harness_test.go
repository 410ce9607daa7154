package store

import (
	"cmp"
	"flag"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

func TestMain(m *testing.M) {
	// The random tests are quick, unless -rapid.checks asks for more.
	if err := flag.Set("rapid.checks", "40"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

const day = 24 * time.Hour

func newPolicy(t testing.TB, p spec.PolicySpec, limits ...string) *spec.Policy {
	t.Helper()
	p.Name = cmp.Or(p.Name, "test")
	for _, text := range limits {
		l, err := spec.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		p.Limits = append(p.Limits, l)
	}
	policy, err := spec.NewPolicy(p)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

// rig is a store whose clock the test moves, and the policy of its next call.
type rig struct {
	*Store
	t      testing.TB
	policy *spec.Policy
	now    *state.Now
	seeds  *atomic.Uint64
}

func newRig(t testing.TB, cfg Config, limits ...string) *rig {
	t.Helper()
	start := state.Now{Wall: time.Date(2027, time.February, 1, 0, 0, 0, 0, time.UTC).UnixNano()}
	r := &rig{t: t, policy: newPolicy(t, spec.PolicySpec{}, limits...), now: &start, seeds: new(atomic.Uint64)}
	return r.beside(cfg)
}

// beside is another store with the same clock and policy.
func (r *rig) beside(cfg Config) *rig {
	other := *r
	cfg.Clock, cfg.Rand = func() state.Now { return *other.now }, other.random
	other.Store = New(cfg)
	return &other
}

// random gives the same numbers in every run.
func (r *rig) random() uint64 { return mix(r.seeds.Add(1), 0) }

func (r *rig) pass(d time.Duration) { r.now.Mono, r.now.Wall = r.now.Mono+d, r.now.Wall+int64(d) }

// aim addresses a call to its Key, under the rig's policy, and gives it an id if a limiter would.
func (r *rig) aim(c *Call) *Call {
	if c.Policy = r.policy; !c.Op.OnPartition() {
		c.Address(r.policy, c.Key)
	}
	if c.Op.Corrects() || c.Op.ByHand() {
		c.Identify(r.random())
		c.More.Issued = cmp.Or(c.More.Issued, r.now.Wall)
	}
	return c
}

// run does not wait for the change to be safe.
func (r *rig) run(c Call) (Result, error) {
	if r.aim(&c); c.Op == OpWait {
		err := r.Do(r.t.Context(), &c)
		return c.Result, err
	}
	_, err := r.Try(&c, *r.now)
	return c.Result, err
}

func (r *rig) do(c Call) Result {
	result, err := r.run(c)
	if err != nil {
		r.t.Helper()
		r.t.Fatalf("operation %d on %q: %v", c.Op, c.Key, err)
	}
	return result
}

func (r *rig) fallBack(c Call) rule.Verdict {
	r.t.Helper()
	if _, err := r.FallBack(r.aim(&c), false); err != nil || !c.Degraded {
		r.t.Fatalf("operation %d on %q, as a fallback: %+v, %v", c.Op, c.Key, c.Result, err)
	}
	return c.Verdict
}

func allowN(key string, cost int64) Call {
	return Call{Op: OpAllow, Key: key, Ask: rule.Ask{Cost: cost}}
}

func correct(op Op, key string, a state.Admission, cost int64) Call {
	return Call{Op: op, Key: key, More: &More{Admission: a, Amount: cost}}
}

func (r *rig) once(key, id string, cost int64) Call {
	c := allowN(key, cost)
	c.More = &More{ID: r.aim(&c).NewID(id)}
	return c
}

func (r *rig) allow(key string) rule.Verdict { return r.do(allowN(key, 1)).Verdict }
func (r *rig) lock(key string)               { r.do(Call{Op: OpLock, Key: key, For: spec.Forever}) }
func (r *rig) status(key string) *Status     { return r.do(Call{Op: OpStatus, Key: key}).Detail.Status }
func (r *rig) used(key string) int64         { return r.status(key).Usage[0].Used }

func (r *rig) wantUsed(key string, want int64) {
	r.t.Helper()
	if got := r.status(key).Usage[0]; got.Used != want {
		r.t.Fatalf("%s has %+v, want %d used", key, got, want)
	}
}

func numbered(prefix string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = prefix + strconv.Itoa(i)
	}
	return keys
}

// The key "k" of the policy "test" is in somePartition.
var somePartition = partition.Of(partition.Hash(partition.HashName("test"), "k"))

// neighbours are n keys of partition p.
func (r *rig) neighbours(p, n int) (keys []string) {
	for i := 0; len(keys) < n; i++ {
		if key := strconv.Itoa(i); partition.Of(partition.Hash(r.policy.NameHash, key)) == p {
			keys = append(keys, key)
		}
	}
	return keys
}

// lead takes somePartition over.
func (r *rig) lead() *rig {
	r.TakeOver(somePartition, r.Standing(somePartition).Version, FromCopy)
	return r
}

// snapshot is some records of somePartition, and the instant that theirs count from.
type snapshot struct {
	records []byte
	at      time.Duration
}

func (r *rig) snapshot() snapshot {
	sh, pt := r.Store.lock(somePartition)
	defer sh.mu.Unlock()
	return snapshot{sh.appendChanges(nil, pt, toBackup, true, r.now.Mono), r.now.Mono}
}

func (r *rig) merge(s snapshot) {
	r.do(Call{Op: OpMerge, Partition: somePartition, For: r.now.Mono - s.at, More: &More{Records: s.records}})
}

// deliver empties the outbox into a primary.
func (r *rig) deliver(to *rig) {
	for _, p := range r.Owed() {
		if d, cut, ok := r.CutOwed(p, r.now.Mono); ok {
			to.do(Call{Op: OpMerge, Partition: p, More: &More{Records: d.Records}})
			r.Outbox().Confirm(cut)
		}
	}
}

// checkBooks compares the counts and indexes with the entries themselves.
func (r *rig) checkBooks() {
	r.t.Helper()
	type books struct{ keys, inGroups, inShapes, inShards, rare, ledIDs, idBytes, blocks int }
	var found books
	counted := books{keys: int(r.keys.Load()), ledIDs: int(r.ledIDs.Load()), idBytes: int(r.idBytes.Load()), blocks: int(r.blocks.Load())}
	r.eachPart(func(sh *shard, pt *part) {
		for i := range pt.entries {
			e := &pt.entries[i]
			if id := r.identify(sh.groupOf(e).nameHash, pt.key(e)); pt.find(id.Secret) != e || id.Partition() != pt.number {
				r.t.Errorf("the entry of %q cannot be found", pt.key(e))
			}
			if found.keys++; sh.all[e.shape].limit == nil {
				found.rare++
			}
		}
		if found.idBytes, found.blocks = found.idBytes+pt.ids.bytes, found.blocks+len(pt.settled.blocks); pt.leads {
			found.ledIDs += pt.ids.count
		}
	})
	found.inGroups, found.inShapes, found.inShards = found.keys, found.keys, found.keys
	for i := range r.shards {
		sh := &r.shards[i]
		counted.inShards, counted.rare = counted.inShards+sh.size, counted.rare+len(sh.rare)-len(sh.freeRare)
		for _, g := range sh.groups {
			counted.inGroups += g.keys
		}
		for _, sp := range sh.all {
			counted.inShapes += sp.keys
		}
	}
	if found != counted {
		r.t.Fatalf("found %+v, counted %+v", found, counted)
	}
}
