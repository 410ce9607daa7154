package wire

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

func parse(t testing.TB, texts ...string) (limits []spec.Limit) {
	t.Helper()
	for _, text := range texts {
		l, err := spec.Parse(text)
		ok(t, err)
		limits = append(limits, l)
	}
	return limits
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v,\nwant %+v", got, want)
	}
}

func refused(t *testing.T, err, root error, cause string) {
	t.Helper()
	if err == nil || root != nil && !errors.Is(err, root) || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want an error with %q", err, cause)
	}
}

func newPolicy(t testing.TB, p spec.PolicySpec) *Policy {
	policy, err := spec.NewPolicy(p)
	ok(t, err)
	return NewPolicy(policy)
}

// sampleKey is not UTF-8.
const sampleKey = "k\xff"

func sampleRecords(keys ...string) (records []byte) {
	for _, key := range keys {
		records = state.AppendKey(records, "api", key, &state.State{Clock: 16, Registers: &state.Registers{Reset: state.Register{Stamp: 16, Keep: time.Hour}}}, 0)
	}
	return records
}

// exchange is a call, with its answer in it.
type exchange struct {
	policy *Policy
	store.Call
}

// sampleExchanges has one of each operation, in their order, and between them every field that travels.
func sampleExchanges(t testing.TB) (all []exchange) {
	plain := newPolicy(t, spec.PolicySpec{Name: "plain", Limits: parse(t, "10/h"), Lease: true, DryRun: true})
	full := newPolicy(t, spec.PolicySpec{
		Name: "api", Limits: parse(t, "9/month Europe/Paris from 2026-01-31", "9/s burst 20"), Weights: map[string]int{"paid": 3},
		Penalty: spec.Penalty{Lock: 1, Grace: 2, Factor: 1.5, Max: 4, Forgive: 5}, MaxWaiting: 6, Fallback: spec.FallbackDeny, Durable: true,
	})
	plan, err := spec.NewPlan(full.Limits[:1])
	ok(t, err)
	own := &store.OwnLimits{Limits: parse(t, "5/s sliding", "5/s paced", "5 concurrent ttl 1m"), For: time.Hour}
	usage := rule.Usage{Used: 1, Remaining: 2, Window: 3, ResetAfter: 4, Granted: 5}
	status := store.Status{Usage: []rule.Usage{usage, {}, {Previous: 6, Displaced: true}}, Own: own, LockedFor: 7, PausedFor: 8, LockedByHand: true, Offences: 9, Waiting: 10, Rate: 1}
	admission := state.Admission{Receipt: state.Receipt{Writer: 5, Number: 2, Stamp: 32, Wall: 30, Cost: 4}, ID: state.ID{1}, Attempt: 300}
	selling := newPolicy(t, spec.PolicySpec{Name: "sold", Limits: parse(t, "9/3 months overage 5 rollover 7"), Durable: true, NotifyAt: []int{80, 100}})
	for op := store.OpAllow; op.Known(); op++ {
		e := exchange{full, store.Call{Op: op, Key: sampleKey, More: &store.More{Dating: store.IfLatest}}}
		switch {
		case op == store.OpAllow:
			e.policy, e.More, e.Repeated, e.Degraded, e.Ask = plain, nil, true, true, rule.Ask{Cost: 1, Name: 2, Lease: 3, NoOffence: true}
			e.Verdict = rule.Verdict{Changed: true, Usage: usage, Admission: admission, Leased: 3, LeasedFor: 4}
		case op == store.OpWait:
			e.Class, e.For, e.Refusal, e.Detail = "paid", time.Second, store.TooLate, &store.Detail{Own: own}
			e.Verdict = rule.Verdict{Reason: rule.Limited, Own: true, Meter: 2, RetryAfter: 5, RepeatsFor: 6}
		case op == store.OpStatus:
			e.Detail = &store.Detail{Status: &status}
		case op == store.OpPeriods:
			period := rule.Period{Limit: selling.Limits[0], Start: 1, End: 2, Included: 3, FromCredit: 4, Overage: 5}
			statement := rule.Statement{Credits: []rule.Credit{{ID: "pay", Amount: 9, Spent: 8, Expires: 7, Ended: 6, Voided: true}}, Periods: []rule.Period{period}, Current: &period}
			e.More.Until, e.Detail = 1, &store.Detail{Keys: []store.Listed{{Key: "x", Status: store.Status{Statement: statement}}}}
		case op.OnOverride():
			e.Key, e.For, e.Detail = spec.OverrideKey, time.Hour, &store.Detail{Records: sampleRecords(spec.OverrideKey)}
			e.More = &store.More{ID: state.ID{4}, Override: spec.Override{Mode: spec.DryRun, Scale: 0.5}, Dating: store.IfLatest}
		case op == store.OpBackoff:
			e.More, e.Verdict.Changed = nil, true
			e.policy = NewPolicy(newPolicy(t, spec.PolicySpec{Name: "upstream", Limits: parse(t, "9/s", "9/s per call")}).Under(spec.Override{Mode: spec.Off, Scale: 2}))
		case op.OnCredit():
			e.policy, e.More = selling, &store.More{ID: state.ID{3}, Credit: "pay", Amount: 9, Until: 10, Dating: store.IfLatest}
		case op.Corrects():
			e.More = &store.More{Admission: admission, Amount: 7, Issued: 8, AllTries: true, Dating: store.IfLatest}
		case op.ByHand():
			e.More, e.For, e.Verdict.Changed = &store.More{ID: state.ID{2, byte(op)}, Brief: true, Own: true, Limits: plan, Amount: 9, Issued: 8, Dating: store.AsIssued}, time.Hour, true
		case op == store.OpDump:
			e.More.After, e.Detail = "api", &store.Detail{Records: sampleRecords("x", "y"), Truncated: true}
		case op == store.OpMerge:
			e.More.Records, e.More.Whole = sampleRecords(sampleKey), true
		default:
			e.More.Limits = plan
			e.Detail = &store.Detail{Keys: []store.Listed{{Key: "x", Rank: 3, Status: status}, {Key: "y", Status: status}}, Truncated: true}
		}
		if e.Address(e.policy.Policy, e.Key); op.OnPartition() {
			e.Hash = 0
		}
		all = append(all, e)
	}
	return all
}

func sampleFrame(t testing.TB) *pb.Frame {
	frame := &pb.Frame{Hello: sender().Hello("b")}
	var w CallWriter
	for i, e := range sampleExchanges(t) {
		frame.Calls = w.Append(frame.Calls, uint64(i), e.policy, &e.Call)
		frame.Replies = AppendReply(frame.Replies, uint64(i), &e.Result)
	}
	return frame
}

// itemsOf gives the items up to the first that is cut short.
func itemsOf(items []byte) (all []*Item) {
	for {
		var m Item
		var err error
		if items, err = m.Next(items); err != nil {
			return all
		}
		all = append(all, &m)
	}
}

func TestAnItemThatIsCutShortIsRefused(t *testing.T) {
	whole := AppendFailure(nil, 1, NotHere{Try: "b"})
	for n := range whole {
		_, err := new(Item).Next(whole[:n])
		refused(t, err, ErrMalformed, "cut short")
	}
}

func checkFrame(t *testing.T, encoded []byte) {
	var frame pb.Frame
	var r CallReader
	ok(t, frame.UnmarshalVT(encoded))
	from, err := receiver().Accept(frame.Hello)
	ok(t, err)
	same(t, from, sender().Self)
	calls, replies := itemsOf(frame.Calls), itemsOf(frame.Replies)
	for i, m := range calls {
		var c store.Call
		ok(t, r.Read(m, &c, new(store.More)))
		ok(t, ReadReply(replies[i], &c))
		// A policy remembers the last one that was derived from it, by its address.
		want := sampleExchanges(t)[i].Call
		if want.Policy.Written() != want.Policy {
			same(t, []any{c.Policy.PolicySpec, c.Policy.Meters, c.Policy.Override}, []any{want.Policy.PolicySpec, want.Policy.Meters, want.Policy.Override})
			want.Policy = c.Policy
		}
		same(t, c, want)
	}
	if len(calls) < int(store.OpMerge) {
		t.Errorf("%d calls", len(calls))
	}
}

func TestCallsAndRepliesAreReadAsWritten(t *testing.T) { checkFrame(t, marshal(sampleFrame(t))) }

// recorded is what a member of version 2 sent. It is never recorded again.
func recorded(t *testing.T, name string) []byte {
	b, err := os.ReadFile("testdata/v2/" + name)
	ok(t, err)
	return b
}

func TestRecordedCallsAndRepliesAreRead(t *testing.T) { checkFrame(t, recorded(t, "calls")) }

func TestWhatIsAddedToAQuotaOrWithheldTravels(t *testing.T) {
	for _, op := range []store.Op{store.OpAllow, store.OpStatus} {
		want := sampleExchanges(t)[op-1].Call
		if op == store.OpAllow {
			want.Verdict = rule.Verdict{Usage: rule.Usage{RolledOver: 7, Withheld: 8}}
		} else {
			st := want.Detail.Status
			st.Usage[0].RolledOver, st.Usage[0].Withheld, st.Rate = 7, 8, 0.7
		}
		got := want
		ok(t, ReadReply(itemsOf(AppendReply(nil, 1, &want.Result))[0], &got))
		same(t, got, want)
	}
}

func TestEachPolicyIsSentOnceWhileItHasANumber(t *testing.T) {
	var policies []*Policy
	for i := range maxPolicies + 10 {
		policies = append(policies, newPolicy(t, spec.PolicySpec{Name: strconv.Itoa(i)}))
	}
	var w CallWriter
	var r CallReader
	send := func(policies []*Policy) (sent int) {
		for _, p := range policies {
			var c store.Call
			m := itemsOf(w.Append(nil, 1, p, &store.Call{Op: store.OpAllow, Key: "k"}))[0]
			ok(t, r.Read(m, &c, nil))
			same(t, c.Policy.Name, p.Name)
			sent += min(len(m.message), 1)
		}
		return sent
	}
	if first, again := send(policies[:maxPolicies]), send(policies[:maxPolicies]); first != maxPolicies || again != 0 {
		t.Errorf("%d policies were sent, and then %d", first, again)
	}
	if send(slices.Concat(policies, policies)); max(len(w.numbers), len(r.policies)) > maxPolicies {
		t.Errorf("%d and %d are kept", len(w.numbers), len(r.policies))
	}
}

func TestFailuresAreReadAsWritten(t *testing.T) {
	errs := []error{NotHere{Try: "b"}, spec.Invalid("key", "it is empty")}
	for _, f := range failures {
		errs = append(errs, f.err)
	}
	for _, want := range errs {
		if got := ReadReply(itemsOf(AppendFailure(nil, 1, want))[0], &store.Call{}); got.Error() != want.Error() || errors.Is(got, spec.ErrInvalid) != errors.Is(want, spec.ErrInvalid) {
			t.Errorf("read %v, want %v", got, want)
		}
	}
	same(t, ReadReply(itemsOf(AppendFailure(nil, 1, store.Overtaken{By: 16}))[0], &store.Call{}), error(store.Overtaken{By: 16}))
	same(t, ReadReply(&Item{message: marshal(&pb.Detail{Failure: 99})}, &store.Call{}), store.ErrInDoubt)
}

// sentCall and sentReply are items with their messages read, to be spoilt.
type sentCall struct {
	*Item
	*pb.Arguments
}

type sentReply struct {
	*Item
	*pb.Detail
}

func TestBadCalls(t *testing.T) {
	for _, c := range []struct {
		cause string
		op    store.Op
		spoil func(sentCall)
	}{
		{"older release", store.OpAllow, func(m sentCall) { m.code = 255 }},
		{"negative", store.OpAllow, func(m sentCall) { m.fields[7] = 0xff }},
		{"negative", store.OpGrant, func(m sentCall) { m.Amount = -1 }},
		{"negative", store.OpLock, func(m sentCall) { m.Duration = -1 }},
		{"limit of 1024", store.OpAllow, func(m sentCall) { m.fields = slices.Concat(m.fields, make([]byte, 1025-len(sampleKey))) }},
		{"limit of 8192", store.OpAllow, func(m sentCall) { m.Policy = make([]byte, 8193) }},
		{"invalid policy: ", store.OpAllow, func(m sentCall) { m.Policy = m.Policy[:3] }},
		{"Policy.Name", store.OpAllow, func(m sentCall) { m.Policy = marshal(&pb.Policy{Lease: true}) }},
		{"not been sent", store.OpAllow, func(m sentCall) { m.Policy = nil }},
		{"not been sent", store.OpAllow, func(m sentCall) { m.fields[17] = 0xff }},
		{"its arguments", store.OpSettle, func(m sentCall) { m.flags &^= hasMore }},
		{"its arguments", store.OpReset, func(m sentCall) { m.flags &^= hasID }},
		{"Credit.ID", store.OpAddCredit, func(m sentCall) { m.Credit = nil }},
		{"cut short", store.OpReset, func(m sentCall) { m.fields = m.fields[:callFieldBytes+3] }},
		{"its limits", store.OpGrant, func(m sentCall) { m.Limits.Limits = nil }},
		{"its limits", store.OpSetLimits, func(m sentCall) { m.Limits = nil }},
		{"no algorithm", store.OpSetLimits, func(m sentCall) { m.Limits.Limits[0].Kind += 256 }},
		{"damaged", store.OpSettle, func(m sentCall) { m.Admission = nil }},
		{"damaged", store.OpMerge, func(m sentCall) { m.Records = []byte("no record") }},
	} {
		e := sampleExchanges(t)[c.op-1]
		m := sentCall{itemsOf(new(CallWriter).Append(nil, 1, e.policy, &e.Call))[0], new(pb.Arguments)}
		ok(t, m.UnmarshalVT(m.message))
		c.spoil(m)
		m.message = marshal(m.Arguments)
		refused(t, new(CallReader).Read(m.Item, &store.Call{}, new(store.More)), spec.ErrInvalid, c.cause)
	}
}

func TestBadReplies(t *testing.T) {
	for _, c := range []struct {
		cause string
		op    store.Op
		spoil func(sentReply)
	}{
		{"unknown reason", store.OpAllow, func(m sentReply) { m.code = 4 }},
		{"or limit", store.OpAllow, func(m sentReply) { m.fields[replyFieldBytes-1] = 1 }},
		{"or limit", store.OpWait, func(m sentReply) { m.fields[replyFieldBytes-1] = 3 }},
		{"negative", store.OpAllow, func(m sentReply) { m.fields[4*8+7] = 0xff }},
		{"lease", store.OpAllow, func(m sentReply) { m.Leased++ }},
		{"admission", store.OpAllow, func(m sentReply) { m.fields = m.fields[:replyFieldBytes+3] }},
		{"cut short", store.OpAllow, func(m sentReply) { m.fields = m.fields[:3] }},
		{"of its own", store.OpWait, func(m sentReply) { m.Own.Lasts = 0 }},
		{"does not match", store.OpStatus, func(m sentReply) { m.Status.Usage = nil }},
		{"does not match", store.OpStatus, func(m sentReply) { m.Reset() }},
		{"negative", store.OpStatus, func(m sentReply) { m.Status.Usage[0].Used = -1 }},
		{"out of order", store.OpKeys, func(m sentReply) { m.Keys[0].Key, m.Truncated = []byte("a"), false }},
		{"out of order", store.OpDump, func(m sentReply) { m.Records = sampleRecords("y", "x") }},
		{"a credit cannot be", store.OpPeriods, func(m sentReply) { m.Keys[0].Credits[0].Spent = 10 }},
		{"a period has", store.OpPeriods, func(m sentReply) { m.Keys[0].Periods[0].Limit = nil }},
		{"is empty", store.OpLocks, func(m sentReply) { m.Keys = nil }},
	} {
		m := sentReply{itemsOf(sampleFrame(t).Replies)[c.op-1], new(pb.Detail)}
		ok(t, m.UnmarshalVT(m.message))
		c.spoil(m)
		m.message = marshal(m.Detail)
		refused(t, ReadReply(m.Item, &sampleExchanges(t)[c.op-1].Call), ErrMalformed, c.cause)
	}
}
