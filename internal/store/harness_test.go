package store

import (
	"strconv"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ringfence/ringfence/internal/rule"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newPolicy(t *testing.T, terms rule.Terms, limits ...string) *rule.Policy {
	t.Helper()
	if terms.Name == "" {
		terms.Name = "test"
	}
	for _, text := range limits {
		l, err := rule.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		terms.Limits = append(terms.Limits, l)
	}
	p, err := rule.NewPolicy(terms)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// rig is a store whose clock the test moves, and the policy of its next call.
type rig struct {
	*Store
	t      *testing.T
	policy *rule.Policy
	now    rule.Now
}

func newRig(t *testing.T, cfg Config, limits ...string) *rig {
	t.Helper()
	r := &rig{t: t, policy: newPolicy(t, rule.Terms{}, limits...)}
	r.now.Wall = time.Date(2027, time.February, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	cfg.Clock = func() rule.Now { return r.now }
	r.Store = New(cfg)
	return r
}

func (r *rig) pass(d time.Duration) {
	r.now = rule.Now{Mono: r.now.Mono + d, Wall: r.now.Wall + int64(d)}
}

func (r *rig) do(c Call) Result {
	if err := r.Do(r.t.Context(), r.aim(&c)); err != nil {
		r.t.Helper()
		r.t.Fatalf("%+v: %v", c, err)
	}
	return c.Result
}

// aim addresses a call to its Key, under the rig's policy.
func (r *rig) aim(c *Call) *Call {
	if c.Policy = r.policy; !c.Op.Lists() {
		c.Address(r.policy, c.Key)
	}
	return c
}

func (r *rig) allow(key string) rule.Verdict {
	return r.do(Call{Op: OpAllow, Key: key, Ask: rule.Ask{Cost: 1}}).Verdict
}

func (r *rig) lock(key string)           { r.do(Call{Op: OpLock, Key: key, For: rule.Forever}) }
func (r *rig) status(key string) *Status { return r.do(Call{Op: OpStatus, Key: key}).Detail.Status }
func (r *rig) used(key string) int64     { return r.status(key).Usage[0].Used }

func numbered(prefix string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = prefix + strconv.Itoa(i)
	}
	return keys
}

// neighbours are n keys of partition p.
func (r *rig) neighbours(p, n int) (keys []string) {
	for i := 0; len(keys) < n; i++ {
		if c := r.aim(&Call{Key: strconv.Itoa(i)}); c.Partition == p {
			keys = append(keys, c.Key)
		}
	}
	return keys
}

// checkBooks compares the counts and indexes with the entries themselves.
func (r *rig) checkBooks() {
	r.t.Helper()
	type books struct{ live, protected, evictable, frozen, memoBytes int }
	var found books
	for p := range r.tables {
		for e := range r.tables[p].all() {
			if found.live++; e.rank == protected {
				found.protected++
			} else if r.shards[p%len(r.shards)].groups.byPolicy[e.policy()].order.Contains(e) {
				found.evictable++
			}
			if r.tables[p].find(r.idOf(e).Secret) != e {
				r.t.Fatalf("an entry of partition %d cannot be found", p)
			}
		}
		if p < len(r.shares) {
			found.frozen += r.shares[p].frozen.Keys()
		}
		if r.memos[p] != nil {
			found.memoBytes += r.memos[p].Size()
		}
	}
	counted := books{int(r.live.Load()), int(r.protected.Load()), 0, int(r.frozen.Load()), int(r.memoBytes.Load())}
	for i := range r.shards {
		counted.evictable += int(r.shards[i].evictable.Load())
	}
	if found != counted || found.live != found.protected+found.evictable || found.live+found.frozen > r.cfg.MaxKeys {
		r.t.Fatalf("found %+v, counted %+v, MaxKeys %d", found, counted, r.cfg.MaxKeys)
	}
}
