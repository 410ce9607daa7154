package record_test

import (
	"errors"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
)

const sampleKey = "key \xff\x00"

// sample is a locked key with two slots, written with them inside or apart.
func sample(t testing.TB, flags record.Flags) (*rule.Policy, []byte) {
	p, err := rule.NewPolicy(rule.Terms{Name: "api", Limits: []rule.Limit{
		{Kind: rule.Fixed, N: 10, Per: time.Minute}, {Kind: rule.Concurrent, N: 5, Per: 30 * time.Second},
	}})
	var state rule.State
	now := rule.Now{Mono: time.Hour}
	for slot := range uint64(2) {
		err = errors.Join(err, state.Decide(p, rule.Ask{Cost: 2, Slot: slot + 1}, now, new(rule.Verdict)))
	}
	if err != nil {
		t.Fatal(err)
	}
	state.Lock(p, time.Hour, now)
	records := record.AppendKey(nil, p.Name, sampleKey, &state, flags, now)
	for slot := range state.Slots(now) {
		records = record.AppendSlot(records, p.Name, sampleKey, &state, slot, now)
	}
	return p, records
}

func TestAKeyIsReadOnAnotherClockAsItWasWritten(t *testing.T) {
	for _, flags := range []record.Flags{0, record.WithSlots} {
		p, records := sample(t, flags)
		now, keys := rule.Now{Mono: 10 * time.Second}, 0
		err := record.States(record.All(records), new(rule.Decoder), -time.Hour, func(r *record.Record, state *rule.State) {
			keys++
			window, slots := state.Usage(p.Meters[0], now), state.Usage(p.Meters[1], now)
			if policy, key := r.Names(); policy != p.Name || key != sampleKey || r.Flags != flags|record.Protected || r.Expires(-time.Hour) != time.Hour {
				t.Errorf("%q %q, flags %b, until %v", policy, key, r.Flags, r.Expires(-time.Hour))
			}
			if window.Used != 4 || window.ResetAfter != 50*time.Second || slots.Used != 4 || state.LockedFor(now) != time.Hour-10*time.Second {
				t.Errorf("flags %b: %+v, %+v, locked for %v", flags, window, slots, state.LockedFor(now))
			}
		})
		if err != nil || keys != 1 {
			t.Errorf("%d keys: %v", keys, err)
		}
	}
}

func TestARecordThatIsCutIsDamaged(t *testing.T) {
	_, records := sample(t, record.WithSlots)
	var first record.Record
	if _, err := first.Next(records); err != nil {
		t.Fatal(err)
	}
	for n := 1; n < len(first.Raw); n++ {
		if err := record.Check(records[:n]); !errors.Is(err, record.ErrDamaged) {
			t.Errorf("its first %d bytes: %v", n, err)
		}
	}
}

// FuzzRecords keeps records as a backup does, makes live keys of them, and passes those on.
func FuzzRecords(f *testing.F) {
	p, apart := sample(f, 0)
	_, inside := sample(f, record.WithSlots)
	f.Add(apart, int64(0))
	f.Add(inside, int64(-time.Hour))
	f.Fuzz(func(t *testing.T, records []byte, shift int64) {
		var table record.Table
		now := rule.Now{Mono: time.Hour, Wall: 1e18}
		for r := range record.All(records) {
			table.Put(r, time.Duration(shift))
		}
		table.Expire(now.Mono)
		_ = record.States(table.All, new(rule.Decoder), 0, func(r *record.Record, state *rule.State) {
			_ = state.Decide(p, rule.Ask{Cost: 1, Slot: 9}, now, new(rule.Verdict))
			policy, key := r.Names()
			again := record.AppendKey(nil, policy, key, state, record.WithSlots, now)
			if err := errors.Join(record.Check(again), record.States(record.All(again), new(rule.Decoder), 0, func(*record.Record, *rule.State) {})); err != nil {
				t.Errorf("a key that was read cannot be passed on: %v", err)
			}
		})
	})
}
