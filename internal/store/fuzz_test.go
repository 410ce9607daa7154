package store

import (
	"bytes"
	"encoding/binary"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// FuzzMerge has a primary take in a key, a charge and any other records, and then make every call. Nothing
// may panic or hang, no figure may be negative, and a backup must be able to read what comes of it.
func FuzzMerge(f *testing.F) {
	policies := []*spec.Policy{
		newPolicy(f, spec.PolicySpec{Durable: true, Penalty: spec.Penalty{Lock: time.Second, Factor: 2}},
			"90/month", "90/h", "90/h sliding", "90/h burst 90", "90 concurrent ttl 1h"),
		newPolicy(f, spec.PolicySpec{}, "90/h"),
		newPolicy(f, spec.PolicySpec{}, "90/s paced"),
		newPolicy(f, spec.PolicySpec{Durable: true, NotifyAt: []int{50}}, "4/month overage 5 rollover 6"),
		newPolicy(f, spec.PolicySpec{}, "90/h per call", "90/min calendar", "90 concurrent ttl 1h per call").Under(spec.Override{Scale: 0.5}),
	}
	own := newPolicy(f, spec.PolicySpec{}, "90/month from 2026-01-15")
	for _, p := range policies {
		r := newRig(f, Config{MaxKeys: 10}).lead()
		r.policy = p
		a := r.do(r.once("k", "id", 5)).Verdict.Admission
		for op := OpSettle; op.Known(); op++ {
			if op.OnPartition() {
				continue
			}
			_, _ = r.run(Call{Op: op, Key: "k", For: day, More: &More{Admission: a, Amount: 7, Limits: p, Credit: "pay", Until: math.MaxInt64}})
			first, rest, _ := state.Next(r.snapshot().records)
			_, _, key, _ := first.Key()
			charge, _ := r.parts[somePartition].ids.get(r.seed, a.ID)
			f.Add(key, slices.Clone(charge), a.Append(nil), rest[:0], uint32(op))
			r.lead().allow("k")
		}
		f.Add([]byte{}, []byte{}, []byte{}, r.snapshot().records, uint32(0))
	}
	f.Fuzz(func(t *testing.T, key, charge, admission, records []byte, seconds uint32) {
		r := newRig(t, Config{MaxKeys: 10}).lead()
		r.policy = policies[0]
		key = append([]byte("\x04test\x01k"), key...)
		key = append(binary.AppendUvarint([]byte{byte(state.KeyRecord)}, uint64(len(key))), key...)
		r.do(r.once("k", "id", 5))
		r.merge(snapshot{records: append(state.AppendCharge(key, r.once("k", "id", 5).More.ID, IDLife, charge), records...)})
		r.pass(time.Duration(seconds/4) * time.Second)
		var a state.Admission
		if a.Read(admission) != nil {
			a = state.Admission{}
		}
		for _, r.policy = range policies {
			_, _ = r.run(r.once("k", "id", 5))
			for op := OpAllow; op.Known(); op++ {
				more := &More{Admission: a, Amount: 3, Limits: r.policy, Credit: "again"}
				if op == OpAddCredit {
					more.Until = math.MaxInt64
				}
				if op == OpSetLimits {
					more.Limits = own
				}
				if op == OpWait || op == OpMerge || op == OpReset && r.policy != policies[2] {
					continue
				}
				result, err := r.run(Call{Op: op, Key: "k", Partition: somePartition, Ask: rule.Ask{Cost: 1, Lease: 1}, For: time.Second, More: more})
				if v := result.Verdict; err == nil && min(int64(v.RetryAfter), int64(v.RepeatsFor), v.Leased) < 0 {
					t.Fatalf("operation %d: %+v", op, v)
				}
				for _, u := range r.status("k").Usage {
					if min(u.Used, u.Remaining, u.Granted, u.Previous, int64(u.ResetAfter), int64(u.Window)) < 0 {
						t.Fatalf("after operation %d: %+v", op, u)
					}
				}
			}
			backup := r.beside(Config{MaxKeys: 10}).lead()
			if backup.merge(r.snapshot()); backup.damage.Load() != nil {
				t.Fatal(*backup.damage.Load())
			}
		}
		r.checkBooks()
	})
}

func TestABadRecordLosesNoOther(t *testing.T) {
	from := newRig(t, Config{}, "5/h").lead()
	from.allow("k")
	var log bytes.Buffer
	to := from.beside(Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}).lead()
	const unknown = 99
	bad := []byte{byte(state.KeyRecord), 1, 0, byte(state.ChargeRecord), 1, 0, byte(state.SettledRecord), 1, 0, unknown, 1, 0}
	to.merge(snapshot{records: append(bad, from.snapshot().records...)})
	to.wantUsed("k", 1)
	if to.Sweep(); !strings.Contains(log.String(), "could not be read") {
		t.Errorf("the log has %q", &log)
	}
}
