package rule

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"
	"unsafe"
)

// stored is a key as a disk has it.
type stored struct {
	body  []byte
	slots map[uint64][]byte
	at    Now
}

func (k *key) store() stored {
	s := stored{body: k.state.Append(nil, k.now), slots: map[uint64][]byte{}, at: k.now}
	for slot := range k.state.Slots(k.now) {
		if s.slots[slot] != nil {
			k.t.Fatalf("slot %d is listed twice", slot)
		}
		s.slots[slot] = k.state.AppendSlot(nil, slot, k.now)
	}
	return s
}

// load reads a stored key on k's clock, which need share only the wall time with the writer's.
func (k *key) load(from stored) *State {
	k.t.Helper()
	s, written := &State{}, k.now.Mono-time.Duration(k.now.Wall-from.at.Wall)
	err := new(Decoder).Read(from.body, written, s)
	for slot, body := range from.slots {
		err = errors.Join(err, s.ReadSlot(slot, body, written))
	}
	if err != nil {
		k.t.Fatalf("%v", err)
	}
	return s
}

func busyKey(t failer) *key {
	k := newKey(t, "9/h", "9/day calendar Europe/Paris", "9/month from 2026-01-31", "9/h sliding", "9/h burst 9", "1000000/1500ms paced",
		"9 concurrent ttl 1h", "9 concurrent ttl 20min").penalty(Penalty{Lock: time.Minute})
	for range 9 {
		k.after(4*time.Minute + 1).pass(1)
	}
	k.decide(Ask{Cost: 1})
	return k
}

// checkAging carries the sample keys to another clock, which reads them after some time away.
func checkAging(t *testing.T, carry func(from, to *key) State) {
	for _, away := range []time.Duration{0, sec, 30 * time.Minute, 2 * time.Hour, 30 * time.Hour, 4 * day, 30 * year} {
		for _, k := range sampleKeys(t) {
			before, lasts := k.fork(), k.state.Lasts(k.now)
			other := k.after(away).fork()
			other.now.Mono = 5
			other.state = carry(before, other)
			for _, m := range k.state.Meters(k.policy, k.now) {
				if got, want := other.state.Usage(m, other.now), k.state.Usage(m, k.now); got != want {
					t.Errorf("%v after %v: %+v, want %+v", m.Limit, away, got, want)
				}
			}
			if got, want := other.store(), k.store(); !bytes.Equal(got.body, want.body) || len(got.slots) != len(want.slots) {
				t.Errorf("after %v it is stored as %v, want %v", away, got, want)
			}
			if got := other.state.Matters(other.now); got != (away < lasts) {
				t.Errorf("after %v of %v, Matters is %v", away, lasts, got)
			}
		}
	}
}

func TestAStoredStateAgesAsALiveOne(t *testing.T) {
	checkAging(t, func(from, to *key) State { return *to.load(from.store()) })
}

func TestALedgerOfOneTermIsSmall(t *testing.T) {
	k := newKey(t, "1000000/month").durable().inTerm(NewTerm(time.Now().UnixNano(), 1))
	k.pass(1000)
	var v Verdict
	allocs := testing.AllocsPerRun(1000, func() { _ = k.state.Decide(k.policy, Ask{Cost: 9}, k.after(time.Minute).now, &v) })
	if size := len(k.store().body); size > 64 || allocs != 0 {
		t.Errorf("it takes %d bytes stored, and a charge allocates %v times", size, allocs)
	}
}

func TestAPlainKeyIsSmall(t *testing.T) {
	k := newKey(t, "100000000000/h")
	k.pass(1)
	buf := k.after(time.Minute).state.Append(nil, k.now)
	if size := unsafe.Sizeof(k.state); len(buf) > 25 || size > 56 {
		t.Errorf("it takes %d bytes stored and %d live", len(buf), size)
	}
	var d Decoder
	allocs := testing.AllocsPerRun(10, func() {
		if err := d.Read(k.state.Append(buf[:0], k.now), k.now.Mono, &k.state); err != nil {
			t.Fatal(err)
		}
	})
	if allocs != 0 {
		t.Errorf("writing and reading it allocates %v times", allocs)
	}
}

func TestManySlotsAreTakenAndReleasedInPlace(t *testing.T) {
	k := newKey(t, "9001 concurrent ttl 1h")
	for range 9000 {
		k.after(ms).pass(1)
	}
	var v Verdict
	oldest := uint64(0)
	allocs := testing.AllocsPerRun(20000, func() {
		k.slots, oldest = k.slots+1, oldest+1
		_ = k.state.Decide(k.policy, Ask{Cost: 1, Slot: k.slots}, k.after(ms).now, &v)
		k.state.FreeSlots(oldest, k.now)
	})
	if nodes := len(k.state.first.holders().nodes); allocs != 0 || nodes > 9002 {
		t.Errorf("%v allocations a call, and %d nodes", allocs, nodes)
	}
	k.wantUsed(9000)
	k.deny(2, Limited, time.Hour-8999*ms)
	k.tier("2 concurrent ttl 1h").deny(1, Limited, time.Hour-ms)
	if held := slices.Collect(k.load(k.store()).Slots(k.now)); len(held) != 9000 || !slices.IsSorted(held) {
		t.Errorf("%d slots were read back, or not oldest first", len(held))
	}
}

func FuzzRead(f *testing.F) {
	for _, k := range sampleKeys(f) {
		f.Add(k.store().body, k.state.AppendSlot(nil, 9, k.now), int64(0))
	}
	f.Fuzz(func(t *testing.T, body, slot []byte, written int64) {
		k := busyKey(t)
		at := min(time.Duration(written), k.now.Mono+year)
		if err := errors.Join(new(Decoder).Read(body, at, &k.state), k.state.ReadSlot(9, slot, at)); err != nil {
			if !errors.Is(err, ErrInvalid) {
				t.Fatal(err)
			}
			return
		}
		k.exercise()
	})
}

// exercise shows that whatever was read can be used, and that what comes of it can be read again.
func (k *key) exercise() {
	k.load(k.store())
	for _, sample := range sampleKeys(k.t) {
		f := k.fork().inTerm(2)
		f.policy = sample.policy
		f.state.Merge(&sample.state, f.now)
		var v Verdict
		_ = f.state.Decide(f.policy, Ask{Cost: 1, Slot: 99, Lease: 1}, f.now, &v)
		_ = f.state.Settle(f.policy, v.Receipt, 3, f.now)
		_ = f.state.Charge(f.policy, -1, f.now)
		for _, m := range f.state.Meters(f.policy, f.now) {
			_ = f.state.Grant(f.policy, &m.Limit, 1, f.now)
			if u := f.state.Usage(m, f.now); min(u.Used, u.Remaining, u.Granted, u.Previous) < 0 {
				k.t.Fatalf("%v: %+v", m.Limit, u)
			}
		}
		f.load(f.store())
		f.reset()
		f.load(f.store())
	}
}

// managedKey has every section that is dated.
func managedKey(t failer) *key {
	k := newKey(t, "900/day calendar Europe/Paris", "900/40h").durable().inTerm(1)
	k.pass(7)
	k.after(day).reset()
	k.setLimits(3*day, "1000/day calendar Europe/Paris", "1000/40h", "9 concurrent ttl 1h")
	k.after(sec).setUsed(40)
	k.grant(100)
	k.ok(k.state.Grant(k.policy, &k.policy.Limits[1], 5, k.now))
	r := k.after(sec).pass(5)
	k.inTerm(2).after(sec).settle(r, 2)
	k.state.Unlock(k.now)
	k.state.Lock(k.policy, time.Hour, k.now)
	k.state.Pause(time.Minute, k.now)
	return k
}

func sampleKeys(t failer) []*key { return []*key{busyKey(t), managedKey(t)} }
