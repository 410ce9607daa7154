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
	ranks, total := make([][rankCount]int, len(r.shards)), 0
	for p := range r.parts {
		for e := range r.parts[p].all() {
			ranks[p%len(r.shards)][e.rank]++
			total++
			if r.parts[p].find(r.idOf(e).Secret) != e {
				r.t.Fatalf("an entry of partition %d cannot be found", p)
			}
		}
		for i, e := range r.parts[p].changed {
			if int(e.changedAt) != i+1 || r.parts[p].find(r.idOf(e).Secret) != e {
				r.t.Fatalf("change %d of partition %d is misplaced, or of an entry that is gone", i, p)
			}
		}
	}
	indexed := 0
	for i := range r.shards {
		sh := &r.shards[i]
		indexed += sh.lru.Len()
		if sh.ranks != ranks[i] || int(sh.size.Load()) != sh.lru.Len() {
			r.t.Fatalf("shard %d counts %v and %d, but has %v", i, sh.ranks, sh.size.Load(), ranks[i])
		}
	}
	if total != indexed || total != int(r.keys.Load()) || total > r.cfg.MaxKeys {
		r.t.Fatalf("%d entries, %d indexed, %d counted, MaxKeys %d", total, indexed, r.keys.Load(), r.cfg.MaxKeys)
	}
}
