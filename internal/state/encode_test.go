package state

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

const sampleWall = 1_801_440_000_000_000_000 // 2027-02-01

func limit(t testing.TB, text string) *spec.Limit {
	t.Helper()
	l, err := spec.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return &l
}

// sampleState has every field that is encoded. Its instants count from at.
func sampleState(t testing.TB, at time.Duration) *State {
	plan := func(text string) *spec.Policy {
		p, err := spec.NewPlan([]spec.Limit{*limit(t, text)})
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	const w = sampleWall
	s := &State{Clock: w + 1600, Counters: []Counter{
		{Limit: limit(t, "9/month Europe/Paris from 2026-01-31"), Set: Register{w + 16, at + time.Hour}, Cells: []Cell{
			{Window: w + 32, Writer: 5, Seq: w + 320, Units: 70, At: w + 1e15, Keep: 1e15, Erased: Version{w + 32, 3}},
			{Window: w + 32, Writer: 1 << 63, Seq: w + 480, Units: -20, At: w + 1e15},
		}},
		{Limit: limit(t, "9/h"), Grants: true, Cells: []Cell{{Window: w + 48, Writer: 5, Seq: w + 48, Units: 4, At: at - time.Minute}}},
		{Limit: limit(t, "9/1500us burst 20"), Cells: []Cell{{Window: w + 64, Writer: 5, Seq: w + 80, Units: 2, Part: 99, At: at - 7, Keep: 11, Span: -3}}},
		{Limit: limit(t, "9 concurrent ttl 1m"), Cells: []Cell{{Window: w + 96, Writer: 5, Seq: w + 112, At: at - 5}}},
	}}
	s.Counters[3].Slots.Put(Slot{w + 96, 5, 77, 2, at - 9})
	s.Counters[3].Slots.Put(Slot{w + 128, 6, 0, 0, at - 5})
	s.Registers = &Registers{
		Reset: Register{w, at + 1}, Unlocked: Register{w + 1, at + 2}, Unpaused: Register{w + 2, at + 3},
		Plan:  Plan{Register{w + 640, at + 4}, plan("5/s sliding"), math.MaxInt64},
		Timed: Plan{Register{w + 656, at + 5}, plan("5/s paced"), w + 1e12},
		Holds: []Hold{{Ban, w + 800, spec.Forever, spec.Forever, 0}, {Penalty, w + 816, at - 6, at + 7, 3}, {Trial, w + 832, at, at, 1}, {Pause, w + 848, at + 8, at + 8, 0}},
	}
	return s
}

func sampleAdmission() Admission {
	a := Admission{Receipt{5, 130, sampleWall + 32, sampleWall + 30, 400, time.Second, true, true, false, Windows{}}, ID{1, 15: 2}, sampleWall, 1 << 40, 2}
	a.Windows.Set(0, sampleWall)
	a.Windows.Set(4, sampleWall+36)
	return a
}

func sampleCharge() *Charge {
	return &Charge{
		Opened: sampleWall, Estimate: 400,
		Attempts: []Attempt{{ID: 3, Began: sampleWall, Withdrawn: true}, {ID: 1 << 40, Round: 2, Began: sampleWall, Settled: sampleWall + 64, Cost: 90, Released: true}},
		Parts:    []Part{{sampleAdmission().Receipt, 2, []Adjustment{{5, 2, -310, 0}, {6, 1, 7, 0}}}},
	}
}

func keyBody(s *State, at time.Duration) []byte { return s.append(nil, at) }

// Disks and tickets hold these bytes, so they never change.
const (
	goldenKey = `
		018c030361706905616c69636540062eb422000019015d1602090680fabc88ee010c4575726f70652f5061726973029080b8a1ab848080198080c58b
		c6d1010206c018801405000000000000008c0181b5f8b60d81897aa080b8a1ab848080190600c018c01100000000000000802781b5f8b60d011b0401
		09a138010100a018a018050000000000000008ffdfba84bf03011c070409c08db7011400010b8018e0170500000000000000040d631605013e030609
		79000100c017a0170500000000000000000902c01705000000000000004d000000000000000211801706000000000000000000000000000000000902
		508080b8a1ab84808019028180b8a1ab84808019048280b8a1ab84808019068085b8a1ab8480801908ffffffffffffffff7f0501030305039085b8a1
		ab848080190a80a0ccc6b8a1808019050103050503031f01a086b8a1ab8480801900feffffffffffffffff01feffffffffffffffff01030d02b086b8
		a1ab84808019030b0e030d03c086b8a1ab84808019010000030d04d086b8a1ab84808019001010`
	goldenCharge = `
		0273090000000000000000000000000000003c00002eb422000019a00602020300058080808080200280015a012f050000000000000082013c04a006
		8094ebdc0340c080f0c2d688808032c080f0c2d688808032c080f0c2d688808032070202050000000000000002eb040600000000000000010e`
	goldenSettled   = `031a05000000000000000204000000000000808080b8a1ab84808019`
	goldenAdmission = `
		2f05000000000000008201bc80f0c2d68880803204a0068094ebdc0340c080f0c2d688808032c080f0c2d688808032c080f0c2d68880803207000000
		0000010000023c01000000000000000000000000000002`
)

func golden(t *testing.T, text string, written []byte) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil || !bytes.Equal(b, written) {
		t.Fatalf("it is now written as %x", written)
	}
	return b
}

func goldenRecord(t *testing.T, kind Kind, text string, written []byte) Record {
	t.Helper()
	r, rest, err := Next(golden(t, text, written))
	if err != nil || r.Kind != kind || len(rest) > 0 {
		t.Fatalf("%+v, %v", r, err)
	}
	return r
}

func TestAKeyIsReadOnAnotherClockAsItWasWritten(t *testing.T) {
	policy, key, body, err := goldenRecord(t, KeyRecord, goldenKey, AppendKey(nil, "api", "alice", sampleState(t, time.Hour), time.Hour)).Key()
	if err != nil || policy != "api" || key != "alice" {
		t.Fatalf("%q, %q, %v", policy, key, err)
	}
	var d Decoder
	for _, at := range []time.Duration{time.Hour, 0, -1000 * time.Hour} {
		var got State
		if err := d.Read(body, at, &got); err != nil || !reflect.DeepEqual(&got, sampleState(t, at)) {
			t.Errorf("at %v: %+v, %+v, %v", at, got, got.Registers, err)
		}
	}
}

// upstreamState has the fields that sampleState lacks.
func upstreamState(t testing.TB, at time.Duration) *State {
	s := &State{Clock: sampleWall + 1600, Registers: &Registers{
		Backoff:  &Backoff{Register{sampleWall + 16, at + time.Minute}, 0.35, 0.5, at + time.Second, 20 * time.Second, true},
		Override: &Override{Register{sampleWall + 32, at + time.Hour}, spec.Override{Mode: spec.Off, Scale: 1.5}, math.MaxInt64},
	}}
	s.Open(limit(t, "9 concurrent ttl 1m per call"), false).Slots.PutLapsed(Slot{sampleWall + 96, 5, 77, 1, at - time.Hour})
	s.Open(limit(t, "9/month"), false).Put(Cell{Window: sampleWall + 64, Writer: 5, Seq: sampleWall + 80, Units: 2, At: sampleWall + 1e15, Plan: sampleWall + 48})
	return s
}

func chargePerCall() *Charge {
	c := sampleCharge()
	c.Parts[0].Call, c.Parts[0].Adjustments[1].Calls = true, -1
	c.Parts[0].AddBacklog(4, time.Millisecond)
	return c
}

func TestWhatSharesAnUpstreamIsReadAsItWasWritten(t *testing.T) {
	var s State
	var c Charge
	err := errors.Join(new(Decoder).Read(keyBody(upstreamState(t, time.Hour), time.Hour), 0, &s), c.Read(chargePerCall().Append(nil)))
	if err != nil || !reflect.DeepEqual(&s, upstreamState(t, 0)) || !reflect.DeepEqual(&c, chargePerCall()) {
		t.Errorf("%+v, %+v, %+v, %v", s, s.Registers, c, err)
	}
}

func TestAChargeIsReadAsItWasWritten(t *testing.T) {
	id, lasts, body, err := goldenRecord(t, ChargeRecord, goldenCharge, AppendCharge(nil, ID{9}, time.Minute-1, sampleCharge().Append(nil))).Charge()
	var got Charge
	if err := errors.Join(err, got.Read(body)); err != nil || id != (ID{9}) || lasts != time.Minute || !reflect.DeepEqual(&got, sampleCharge()) {
		t.Errorf("%v for %v: %+v, %v", id, lasts, got, err)
	}
}

func TestTheStampsOfAnAttemptAreReadAsTheyWereWritten(t *testing.T) {
	want := sampleCharge()
	want.Attempts[0].Began, want.Attempts[1].SettleTaken, want.Attempts[1].ReleaseTaken = sampleWall-32, sampleWall+80, sampleWall+96
	var got Charge
	if err := got.Read(want.Append(nil)); err != nil || !reflect.DeepEqual(&got, want) {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestSettledAdmissionsAreReadAsTheyWereWritten(t *testing.T) {
	want := Settled{5, 2, 1<<63 | 4, sampleWall}
	if got, err := goldenRecord(t, SettledRecord, goldenSettled, AppendSettled(nil, want)).Settled(); err != nil || got != want {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestAnAdmissionIsReadAsItWasWritten(t *testing.T) {
	var got Admission
	want := sampleAdmission()
	if err := got.Read(golden(t, goldenAdmission, want.Append(nil))); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%+v, %v", got, err)
	}
	want = Admission{Receipt: want.Receipt}
	if err := got.Read(want.Append(nil)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("with no id: %+v, %v", got, err)
	}
}

func TestWhatALaterReleaseAddsIsPassedOver(t *testing.T) {
	var got State
	if err := new(Decoder).Read(append(keyBody(sampleState(t, 0), 0), 99, 2, 1, 1), 0, &got); err != nil || !reflect.DeepEqual(&got, sampleState(t, 0)) {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestWhatIsCutShortIsDamaged(t *testing.T) {
	record, charge := AppendKey(nil, "api", "alice", sampleState(t, 0), 0), sampleCharge().Append(nil)
	for n := 1; n < len(record); n++ {
		if err := CheckRecords(record[:n]); !errors.Is(err, ErrDamaged) {
			t.Errorf("%d bytes of a record: %v", n, err)
		}
	}
	for n := range charge {
		if err := new(Charge).Read(charge[:n]); !errors.Is(err, ErrDamaged) {
			t.Errorf("%d bytes of a charge: %v", n, err)
		}
	}
}

func TestAStateThatCannotBeIsDamaged(t *testing.T) {
	for cause, spoil := range map[string]func(*State){
		"a limit cannot be": func(s *State) { s.Counters[1].Limit.Per = 0 },
		"a bucket of 0":     func(s *State) { s.Counters[2].Limit.N = 0 },
		"one twice":         func(s *State) { s.Counters[1] = s.Counters[0] },
		"a stamp":           func(s *State) { s.Counters[1].Cells[0].Seq = s.Clock + 1 },
		"out of range":      func(s *State) { s.Counters[2].Cells[0].Part = 1e9 },
		"a lock or a pause": func(s *State) { s.Registers.Holds[0].Forgiven = 0 },
		"a backoff": func(s *State) {
			s.Registers.Backoff = &Backoff{Register: Register{Stamp: 1}, Rate: math.NaN(), Top: 1, Span: 1}
		},
		"an override": func(s *State) { s.Registers.Override = &Override{Register{Stamp: 1}, spec.Override{Mode: 9}, 0} },
		"time zone": func(s *State) {
			s.Registers.Plan.Limits.Limits[0] = spec.Limit{Kind: spec.Calendar, Unit: spec.Day, Zone: "No/Where"}
		},
	} {
		s := sampleState(t, 0)
		spoil(s)
		err := new(Decoder).Read(keyBody(s, 0), 0, s)
		if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), cause) || len(s.Counters) > 0 || s.Registers != nil {
			t.Errorf("got %v and %+v, want %q and nothing", err, s, cause)
		}
	}
}

func TestTheUsualKeyIsSmallAndAllocatesNothing(t *testing.T) {
	s := &State{Clock: sampleWall + 6e10, Counters: []Counter{
		{Limit: limit(t, "1000/h"), Cells: []Cell{{Window: sampleWall, Writer: 1 << 63, Seq: sampleWall + 6e10, Units: 500, At: -time.Minute}}},
	}}
	var d Decoder
	buf := keyBody(s, 0)
	allocs := testing.AllocsPerRun(10, func() {
		if err := d.Read(s.append(buf[:0], 0), 0, s); err != nil {
			t.Fatal(err)
		}
	})
	if len(buf) > 48 || allocs != 0 {
		t.Errorf("it takes %d bytes, and %v allocations to write and read", len(buf), allocs)
	}
}

// FuzzRead shows the same bytes to every decoder. What one accepts must merge, and be read again.
func FuzzRead(f *testing.F) {
	a := sampleAdmission()
	for _, b := range [][]byte{
		keyBody(sampleState(f, 0), 0), keyBody(upstreamState(f, 0), 0), sampleCharge().Append(nil), chargePerCall().Append(nil),
		a.Append(nil), AppendSettled(nil, Settled{1, 2, 3, 4}),
	} {
		f.Add(b, int64(0))
	}
	f.Fuzz(func(t *testing.T, b []byte, age int64) {
		for r := range Records(b) {
			_, _, _, _ = r.Key()
			_, _, _, _ = r.Charge()
			_, _ = r.Settled()
		}
		var d Decoder
		var s State
		if d.Read(b, -time.Duration(age&math.MaxInt64), &s) == nil {
			sum := sampleState(t, 0)
			if sum.Merge(&s); d.Read(keyBody(sum, 0), 0, &State{}) != nil {
				t.Fatalf("%+v cannot be read again", sum)
			}
		}
		var c Charge
		if c.Read(b) == nil {
			sum := sampleCharge()
			if sum.Merge(&c); c.Read(sum.Append(nil)) != nil {
				t.Fatalf("%+v cannot be read again", sum)
			}
		}
		var a, again Admission
		if a.Read(b) == nil && (again.Read(a.Append(nil)) != nil || again.Cost != a.Cost || again.ID != a.ID) {
			t.Fatalf("%+v is read again as %+v", a, again)
		}
	})
}
