package wire_test

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

func hourlyPolicy(t *testing.T) *rule.Policy {
	return newPolicy(t, rule.Terms{Name: "api", Limits: []rule.Limit{{Kind: rule.Fixed, N: 10, Per: time.Hour}}})
}

func sampleOwnLimits() *store.OwnLimits {
	month := rule.Limit{Kind: rule.Calendar, N: 20, Unit: rule.Month}
	anchor := time.Date(2026, time.January, 31, 0, 0, 0, 0, time.UTC)
	return &store.OwnLimits{Limits: []rule.Limit{{Kind: rule.Sliding, N: 5, Per: time.Hour}, month.Anchored(anchor)}, For: time.Hour}
}

func TestTheFirstReleaseIsToldOnlyOfItsOwnPolicysLimits(t *testing.T) {
	usage := []rule.Usage{{Used: 1}, {Used: 2, Granted: 3, Previous: 4}}
	verdict := rule.Verdict{Own: true, Meter: 1, Usage: rule.Usage{Used: 2, Granted: 3}, Receipt: rule.Receipt{Cost: 1, Wall: 7}}
	answers := map[store.Op]store.Result{
		store.OpAllow:  {Verdict: verdict, Detail: &store.Detail{Own: sampleOwnLimits()}},
		store.OpStatus: {Detail: &store.Detail{Status: &store.Status{Own: sampleOwnLimits(), Usage: usage, Replaced: []rule.Usage{{Used: 9}}}}},
	}
	for op, answer := range answers {
		var m pb.Reply
		wire.WriteReply(&m, 1, &answer)
		if op == store.OpStatus {
			answer.Detail.Status.Replaced = nil
		}
		c := store.Call{Op: op, Policy: hourlyPolicy(t)}
		if err := wire.ReadReply(&m, &c); err != nil || !reflect.DeepEqual(c.Result, answer) {
			t.Errorf("op %d: read %+v, %v", op, c.Result, err)
		}
		m.More = nil // which the first release skips
		if err := wire.ReadReply(&m, &c); err != nil {
			t.Fatal(err)
		}
		if op == store.OpAllow && c.Verdict.Meter != rule.NoMeter || op == store.OpStatus && c.Detail.Status.Usage[0].Used != 9 {
			t.Errorf("op %d: the first release reads %+v", op, c.Result)
		}
	}
}

func TestAVerdictOfALimitThatTheKeyLacksIsMalformed(t *testing.T) {
	var m pb.Reply
	wire.WriteReply(&m, 1, &store.Result{Verdict: rule.Verdict{Own: true, Meter: 2}, Detail: &store.Detail{Own: sampleOwnLimits()}})
	if err := wire.ReadReply(&m, &store.Call{Op: store.OpAllow, Policy: samplePolicy(t)}); !errors.Is(err, wire.ErrMalformed) {
		t.Errorf("got %v", err)
	}
}

func TestChangesWithBadArguments(t *testing.T) {
	p := hourlyPolicy(t)
	for _, test := range []struct {
		op    store.Op
		more  *store.More
		cause string
	}{
		{store.OpGrant, nil, "one limit"},
		{store.OpSetUsed, &store.More{Limits: samplePolicy(t)}, "one limit"},
		{store.OpSetUsed, &store.More{Limits: p, Amount: -1}, "negative"},
		{store.OpGrant, &store.More{Limits: p, Amount: -1}, "negative"},
		{store.OpCharge, &store.More{Admission: 1}, "do not suit"},
	} {
		var m pb.Call
		wire.WriteCall(&m, 1, &store.Call{Op: test.op, Key: "k", More: test.more})
		refused(t, wire.ReadCall(&m, p, &store.Call{}), test.cause)
	}
}

func TestWhatTheFirstReleaseWouldWeakenNeedsAnUpgrade(t *testing.T) {
	p := hourlyPolicy(t)
	for op := store.OpAllow; op.Known(); op++ {
		if c := (store.Call{Op: op, Policy: p}); c.NeedsUpgrade() != (op > store.OpLocks) {
			t.Errorf("op %d: NeedsUpgrade is %v", op, c.NeedsUpgrade())
		}
	}
	for name, c := range map[string]store.Call{
		"Once":     {Op: store.OpAllow, Policy: p, More: &store.More{Once: store.MemoID{1}}},
		"a ticket": {Op: store.OpSettle, Policy: p, More: &store.More{Resumed: true}},
		"Durable":  {Op: store.OpAllow, Policy: newPolicy(t, rule.Terms{Name: "api", Durable: true})},
		"From":     {Op: store.OpAllow, Policy: newPolicy(t, rule.Terms{Name: "api", Limits: sampleOwnLimits().Limits})},
	} {
		if !c.NeedsUpgrade() {
			t.Errorf("%s needs no upgrade", name)
		}
	}
}
