package rule

import (
	"slices"
	"time"
)

// failer is what *testing.T and *rapid.T share.
type failer interface {
	Helper()
	Fatalf(string, ...any)
}

const (
	ms   = time.Millisecond
	sec  = time.Second
	year = 365 * day
)

func mustPolicy(t failer, terms Terms, limits ...string) *Policy {
	t.Helper()
	terms.Name = "test"
	for _, text := range limits {
		l, err := Parse(text)
		if err != nil {
			t.Fatalf("%v", err)
		}
		terms.Limits = append(terms.Limits, l)
	}
	p, err := NewPolicy(terms)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return p
}

// key is a timeline: one State, and the policy and time of the next call.
type key struct {
	t      failer
	policy *Policy
	state  State
	now    Now
	slots  uint64
}

func newKey(t failer, limits ...string) *key {
	t.Helper()
	monday := time.Date(2027, time.February, 1, 0, 0, 0, 0, time.UTC)
	return &key{t: t, policy: mustPolicy(t, Terms{}, limits...), now: Now{Wall: monday.UnixNano()}}
}

// tier changes the limits, and keeps the rest.
func (k *key) tier(limits ...string) *key {
	k.policy = mustPolicy(k.t, Terms{Penalty: k.policy.Penalty, Durable: k.policy.Durable}, limits...)
	return k
}

func (k *key) penalty(p Penalty) *key {
	k.policy = mustPolicy(k.t, Terms{Limits: k.policy.Limits, Penalty: p, Durable: k.policy.Durable})
	return k
}

func (k *key) after(d time.Duration) *key {
	k.now.Mono, k.now.Wall = k.now.Mono+d, k.now.Wall+int64(d)
	return k
}

func (k *key) at(t time.Duration) *key { return k.after(t - k.now.Mono) }

// fork is a copy that shares no memory.
func (k *key) fork() *key {
	f := *k
	f.state = State{Origin: k.state.Origin}
	for i := range k.state.Len() {
		c := *k.state.At(i)
		if c.detail != nil {
			batches := slices.Clone(c.Batches(k.now))
			c.detail = nil
			c.SetBatches(batches)
		}
		f.state.Add(c)
	}
	if r, ok := k.state.Record(k.now); ok {
		f.state.SetRecord(r)
	}
	for _, l := range k.state.ledgers() {
		l.entries = slices.Clone(l.entries)
		f.state.addLedger(l)
	}
	if m := k.state.managed(); m != nil {
		*f.state.makeManaged() = managed{m.own, slices.Clone(m.grants), slices.Clone(m.tombstones), m.pause, m.lockStamp}
	}
	return &f
}

func (k *key) decide(ask Ask) (v Verdict) {
	k.t.Helper()
	if ask.Slot == 0 {
		k.slots++
		ask.Slot = k.slots
	}
	if err := k.state.Decide(k.policy, ask, k.now, &v); err != nil {
		k.t.Fatalf("at %v, %+v: %v", k.now.Mono, ask, err)
	}
	return v
}

func (k *key) expect(cost int64, want Reason, retryAfter time.Duration) Verdict {
	k.t.Helper()
	v := k.decide(Ask{Cost: cost})
	if v.Reason != want || v.RetryAfter != retryAfter {
		k.t.Fatalf("%v at %v, cost %d: got %+v, want reason %d and retry after %v",
			k.policy.Limits, k.now.Mono, cost, v, want, retryAfter)
	}
	return v
}

func (k *key) pass(cost int64) Receipt {
	k.t.Helper()
	return k.expect(cost, OK, 0).Receipt
}

// deny also checks that retryAfter is the truth.
func (k *key) deny(cost int64, want Reason, retryAfter time.Duration) Verdict {
	k.t.Helper()
	v := k.expect(cost, want, retryAfter)
	k.checkRetryAfter(cost, retryAfter)
	return v
}

func (k *key) checkRetryAfter(cost int64, d time.Duration) {
	k.t.Helper()
	if d == Forever {
		return
	}
	early, due := k.fork().after(d-1).decide(Ask{Cost: cost}), k.fork().after(d).decide(Ask{Cost: cost})
	if early.Reason == OK || due.Reason != OK {
		k.t.Fatalf("%v at %v, cost %d, retry after %v: a nanosecond early %+v, when due %+v",
			k.policy.Limits, k.now.Mono, cost, d, early, due)
	}
}

func (k *key) settle(r Receipt, cost int64) {
	k.t.Helper()
	if err := k.state.Settle(k.policy, r, cost, k.now); err != nil {
		k.t.Fatalf("%v", err)
	}
}

func (k *key) usage() Usage { return k.state.Usage(k.state.Meters(k.policy, k.now)[0], k.now) }

func (k *key) wantUsed(want int64) {
	k.t.Helper()
	if u := k.usage(); u.Used != want {
		k.t.Fatalf("%v at %v: %+v, want %d used", k.policy.Limits, k.now.Mono, u, want)
	}
}

func (k *key) durable() *key {
	k.policy = mustPolicy(k.t, Terms{Limits: k.policy.Limits, Penalty: k.policy.Penalty, Durable: true})
	return k
}

// inTerm puts the key on a member, or with 0 on a Local.
func (k *key) inTerm(term uint64) *key {
	k.now.Term = term
	return k
}

// stranger is a holder that starts the key from nothing.
func (k *key) stranger(term uint64) *key {
	f := k.fork().inTerm(term)
	f.state = State{Origin: time.Duration(term) * 7 * year}
	return f
}

func (k *key) ok(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatalf("%v", err)
	}
}

// limit is the first of the limits in force.
func (k *key) limit() *Limit { return &k.state.Meters(k.policy, k.now)[0].Limit }

func (k *key) charge(cost int64)  { k.ok(k.state.Charge(k.policy, cost, k.now)) }
func (k *key) setUsed(used int64) { k.ok(k.state.SetUsed(k.policy, k.limit(), used, k.now)) }
func (k *key) grant(extra int64)  { k.ok(k.state.Grant(k.policy, k.limit(), extra, k.now)) }
func (k *key) reset()             { k.state.Reset(k.policy, k.state.Origin+101*year, k.now) }

func (k *key) setLimits(d time.Duration, limits ...string) {
	k.state.SetLimits(mustPolicy(k.t, Terms{}, limits...), d, k.now)
}

func (k *key) wantPrevious(want int64) {
	k.t.Helper()
	if u := k.usage(); u.Previous != want {
		k.t.Fatalf("%v at %v: %+v, want %d in the window before", k.policy.Limits, k.now.Mono, u, want)
	}
}
