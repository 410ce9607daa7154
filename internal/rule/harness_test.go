package rule

import (
	"cmp"
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

func TestMain(m *testing.M) {
	// The random tests are quick, unless -rapid.checks asks for more.
	if err := flag.Set("rapid.checks", "25"); err != nil {
		panic(err)
	}
	m.Run()
}

// failer is what *testing.T and *rapid.T share.
type failer interface {
	Helper()
	Fatalf(string, ...any)
}

const (
	ms      = time.Millisecond
	sec     = time.Second
	year    = 365 * day
	forever = spec.Forever
)

func mustPolicy(t failer, p spec.PolicySpec, limits ...string) *spec.Policy {
	t.Helper()
	p.Name = "test"
	for _, text := range limits {
		l, err := spec.Parse(text)
		if err != nil {
			t.Fatalf("%v", err)
		}
		p.Limits = append(p.Limits, l)
	}
	policy, err := spec.NewPolicy(p)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return policy
}

// key is a timeline: one State with its charges, and the policy, the writer and the time of the next call.
type key struct {
	t       failer
	policy  *spec.Policy
	state   state.State
	charges map[chargeName]*state.Charge
	now     state.Now
}

// chargeName is an id, or else an admission's writer and stamp.
type chargeName struct {
	id     state.ID
	writer uint64
	stamp  state.Stamp
}

func newKey(t failer, limits ...string) *key {
	t.Helper()
	monday := time.Date(2027, time.February, 1, 0, 0, 0, 0, time.UTC)
	return &key{
		t: t, policy: mustPolicy(t, spec.PolicySpec{}, limits...), charges: map[chargeName]*state.Charge{},
		now: state.Now{Wall: monday.UnixNano(), Writer: state.FirstWriter, Alone: true},
	}
}

// tier changes the limits, and keeps the rest.
func (k *key) tier(limits ...string) *key {
	k.policy = mustPolicy(k.t, spec.PolicySpec{Penalty: k.policy.Penalty, Durable: k.policy.Durable}, limits...)
	return k
}

func (k *key) with(change func(*spec.PolicySpec)) *key {
	p := k.policy.PolicySpec
	change(&p)
	k.policy = mustPolicy(k.t, p)
	return k
}

func (k *key) penalty(p spec.Penalty) *key { return k.with(func(s *spec.PolicySpec) { s.Penalty = p }) }
func (k *key) durable() *key               { return k.with(func(s *spec.PolicySpec) { s.Durable = true }) }

// writer puts the key on a member, or with 0 on a Local.
func (k *key) writer(n uint64) *key {
	k.now.Writer, k.now.Alone = state.FirstWriter+n, n == 0
	return k
}

func (k *key) after(d time.Duration) *key {
	k.now.Mono, k.now.Wall = k.now.Mono+d, k.now.Wall+int64(d)
	return k
}

func (k *key) at(t time.Duration) *key { return k.after(t - k.now.Mono) }

// fork is a copy that shares no memory.
func (k *key) fork() *key {
	f := k.blank()
	f.state.Clock, f.state.Counters = k.state.Clock, slices.Clone(k.state.Counters)
	for i := range f.state.Counters {
		c := &f.state.Counters[i]
		c.Cells, c.Slots = slices.Clone(c.Cells), state.Slots{}
		for _, slot := range k.state.Counters[i].Slots.All() {
			c.Slots.Put(slot)
		}
		for _, slot := range k.state.Counters[i].Slots.Lapsed() {
			c.Slots.PutLapsed(slot)
		}
	}
	if r := k.state.Registers; r != nil {
		f.state.Registers = new(*r)
		if f.state.Registers.Holds = slices.Clone(r.Holds); r.Backoff != nil {
			f.state.Registers.Backoff = new(*r.Backoff)
		}
		f.state.Registers.Override = nil
		f.state.Registers.MergeOverride(r.Override)
		if a := r.Account; a != nil {
			f.state.Registers.Account = &state.Account{Credits: slices.Clone(a.Credits), Archived: slices.Clone(a.Archived)}
			for i := range a.Bills {
				f.state.Account().PutBill(&a.Bills[i])
			}
		}
	}
	for name, ch := range k.charges {
		f.charges[name] = &state.Charge{}
		k.ok(f.charges[name].Read(ch.Append(nil)))
	}
	return f
}

func (k *key) blank() *key {
	return &key{t: k.t, policy: k.policy, now: k.now, charges: map[chargeName]*state.Charge{}}
}

// stranger is a writer that starts the key from nothing.
func (k *key) stranger(writer uint64) *key {
	f := k.blank().writer(writer)
	f.now.Stamp = 0
	return f
}

func (k *key) stamp() { k.now.Stamp = state.StampAfter(max(k.now.Stamp, k.state.Clock), k.now.Wall) }

// change stamps a change, and prunes after it, as a store does.
func (k *key) change(do func(*state.State, *spec.Policy, state.Now) error) error {
	k.stamp()
	err := do(&k.state, k.policy, k.now)
	k.state.Clock = max(k.state.Clock, k.now.Stamp)
	k.matters()
	return err
}

func (k *key) do(do func(*state.State, *spec.Policy, state.Now)) {
	k.ok(k.change(func(s *state.State, p *spec.Policy, now state.Now) error { do(s, p, now); return nil }))
}

func (k *key) matters() bool { return Prune(&k.state, k.now) }

func (k *key) ok(err error) {
	if err != nil {
		k.t.Helper()
		k.t.Fatalf("at %v: %v", k.now.Mono, err)
	}
}

func (k *key) try(ask Ask) (v Verdict, err error) {
	k.stamp()
	err = Decide(&k.state, k.policy, &ask, k.now, &v)
	k.state.Clock = k.now.Stamp
	Prune(&k.state, k.now.Before(v.Backdated))
	return v, err
}

func (k *key) decide(ask Ask) Verdict {
	v, err := k.try(ask)
	k.ok(err)
	return v
}

func (k *key) once(id byte, cost int64) (v Verdict, err error) {
	a := &v.Admission
	ch := k.chargeOf(&state.Admission{ID: state.ID{id}})
	err = k.change(func(s *state.State, p *spec.Policy, now state.Now) error {
		_, err := DecideOnce(s, p, ch, &Ask{Cost: cost}, 1, (uint64(now.Stamp)+now.Writer)<<8, now, &v)
		return err
	})
	if a.ID = (state.ID{id}); len(ch.Attempts) == 0 {
		delete(k.charges, chargeName{id: a.ID})
	}
	return v, err
}

func (k *key) passOnce(id byte, cost int64) state.Admission {
	k.t.Helper()
	v, err := k.once(id, cost)
	if err != nil || v.Reason != OK {
		k.t.Fatalf("%v at %v, id %d: %+v, %v", k.policy.Limits, k.now.Mono, id, v, err)
	}
	return v.Admission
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

func (k *key) pass(cost int64) state.Admission {
	k.t.Helper()
	return k.expect(cost, OK, 0).Admission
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
	if d == forever {
		return
	}
	early, due := k.fork().after(d-1).decide(Ask{Cost: cost}), k.fork().after(d).decide(Ask{Cost: cost})
	if early.Reason == OK || due.Reason != OK {
		k.t.Fatalf("%v at %v, cost %d, retry after %v: a nanosecond early %+v, when due %+v",
			k.policy.Limits, k.now.Mono, cost, d, early, due)
	}
}

func (k *key) chargeOf(a *state.Admission) *state.Charge {
	name := chargeName{id: a.ID}
	if a.ID == (state.ID{}) {
		name.writer, name.stamp = a.Writer, a.Stamp
	}
	if k.charges[name] == nil {
		k.charges[name] = &state.Charge{}
	}
	return k.charges[name]
}

func (k *key) settle(a state.Admission, cost int64) {
	k.ok(k.change(func(s *state.State, p *spec.Policy, now state.Now) error {
		return Settle(s, p, k.chargeOf(&a), &a, cost, now.Wall, now)
	}))
}

func (k *key) withdraw(a state.Admission) {
	k.do(func(s *state.State, p *spec.Policy, now state.Now) { Withdraw(s, p, k.chargeOf(&a), &a, false, now) })
}

func (k *key) release(a state.Admission) {
	k.do(func(s *state.State, p *spec.Policy, now state.Now) {
		if a.ID == (state.ID{}) {
			FreeSlots(s, p, &a.Receipt, now)
		} else {
			Release(s, p, k.chargeOf(&a), &a, now)
		}
	})
}

func (k *key) renew(a state.Admission) (renewed bool) {
	k.do(func(s *state.State, p *spec.Policy, now state.Now) {
		renewed = Renew(s, p, cmp.Or(k.charges[chargeName{id: a.ID}], &state.Charge{}), &a, now)
	})
	return renewed
}

func (k *key) backoff() {
	k.do(func(s *state.State, p *spec.Policy, now state.Now) { Backoff(s, p, now) })
}

// under applies an override, as a member does that makes a call.
func (k *key) under(o spec.Override) *key {
	k.policy = k.policy.Written().Under(o)
	return k
}

func (k *key) tryCharge(cost int64) error {
	return k.change(func(s *state.State, p *spec.Policy, now state.Now) error {
		return Charge(s, p, &state.Charge{}, cost, now)
	})
}

func (k *key) trySetUsed(l *spec.Limit, used int64) error {
	return k.change(func(s *state.State, p *spec.Policy, now state.Now) error {
		return SetUsed(s, p, l, used, now.Wall, now)
	})
}

func (k *key) tryGrant(l *spec.Limit, extra int64) error {
	return k.change(func(s *state.State, p *spec.Policy, now state.Now) error {
		return Grant(s, p, &state.Charge{}, l, extra, now)
	})
}

func (k *key) charge(cost int64)  { k.ok(k.tryCharge(cost)) }
func (k *key) setUsed(used int64) { k.ok(k.trySetUsed(&k.meter().Limit, used)) }
func (k *key) grant(extra int64)  { k.ok(k.tryGrant(&k.meter().Limit, extra)) }

func (k *key) byHand(do func(*state.State, *spec.Policy, int64, state.Now)) {
	k.do(func(s *state.State, p *spec.Policy, now state.Now) { do(s, p, now.Wall, now) })
}

func (k *key) reset()   { k.byHand(Reset) }
func (k *key) unlock()  { k.byHand(Unlock) }
func (k *key) unpause() { k.byHand(Unpause) }

func (k *key) lock(d time.Duration) {
	k.do(func(s *state.State, p *spec.Policy, now state.Now) { Lock(s, p, d, now.Wall, now) })
}

func (k *key) pause(d time.Duration) {
	k.do(func(s *state.State, _ *spec.Policy, now state.Now) { Pause(s, d, now.Wall, now) })
}

func (k *key) setLimits(d time.Duration, limits ...string) {
	own := mustPolicy(k.t, spec.PolicySpec{Durable: true}, limits...)
	k.do(func(s *state.State, p *spec.Policy, now state.Now) { SetLimits(s, p, own, d, now.Wall, now) })
}

func (k *key) clearLimits() {
	k.do(func(s *state.State, p *spec.Policy, now state.Now) { ClearLimits(s, p, now.Wall, now) })
}

// meter is the first of the limits in force.
func (k *key) meter() *spec.Meter { return LimitsOf(&k.state, k.policy, k.now).Charged[0] }
func (k *key) holds() Holds       { return HoldsOf(&k.state, k.policy, k.now) }

func (k *key) worth() Worth {
	k.matters()
	worth, _ := WorthOf(&k.state, k.now)
	return worth
}

func (k *key) usage() (u Usage) {
	Measure(&k.state, k.meter(), k.now, &u)
	return u
}

func (k *key) wantUsed(want int64) {
	k.t.Helper()
	if u := k.usage(); u.Used != want {
		k.t.Fatalf("%v at %v: %+v, want %d used, in %+v", k.policy.Limits, k.now.Mono, u, want, k.state)
	}
}

func (k *key) wantPrevious(want int64) {
	k.t.Helper()
	if u := k.usage(); u.Previous != want {
		k.t.Fatalf("%v at %v: %+v, want %d in the window before", k.policy.Limits, k.now.Mono, u, want)
	}
}

// stored is the key's state as it leaves a member.
func (k *key) stored() []byte {
	r, _, _ := state.Next(state.AppendKey(nil, "p", "k", &k.state, k.now.Mono))
	_, _, body, err := r.Key()
	k.ok(err)
	return body
}

// takeState merges in another's state, through its encoding. The two need share only the wall time.
func (k *key) takeState(from *key) *key {
	var theirs state.State
	k.ok(new(state.Decoder).Read(from.stored(), k.now.Mono-time.Duration(k.now.Wall-from.now.Wall), &theirs))
	k.matters()
	theirs.Account().Close(k.now.Wall)
	k.state.Merge(&theirs)
	k.matters()
	return k
}

// takeCharges merges in another's charges, and repairs none.
func (k *key) takeCharges(from *key) *key {
	for name, theirs := range from.fork().charges {
		if ours := k.charges[name]; ours != nil {
			ours.Merge(theirs)
		} else {
			k.charges[name] = theirs
		}
	}
	return k
}

// repair is what a primary does after a merge.
func (k *key) repair() *key {
	for _, ch := range k.charges {
		if NeedsRepair(ch) {
			k.do(func(s *state.State, _ *spec.Policy, now state.Now) { Repair(s, nil, ch, now) })
		}
	}
	return k
}

// merged leaves both sides as they were.
func merged(a, b *key) *key { return a.fork().takeState(b).takeCharges(b).repair() }

// meetings gives the outcomes of a live state and an older one meeting, in either order.
func meetings(live, old *key) []*key {
	return []*key{merged(live, old), merged(merged(live.blank(), old), live)}
}
