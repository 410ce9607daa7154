package store

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/testmode"
)

func durablePrimary(t testing.TB, limits ...string) *rig {
	r := newRig(t, Config{}).lead()
	r.policy = newPolicy(t, spec.PolicySpec{Durable: true}, limits...)
	return r
}

func TestAnOldUnlockSparesALockEarnedToday(t *testing.T) {
	old := newRig(t, Config{}).lead()
	old.policy = newPolicy(t, spec.PolicySpec{Penalty: spec.Penalty{Lock: time.Hour}}, "1/min")
	old.lock("k")
	old.do(Call{Op: OpUnlock, Key: "k"})
	old.pass(10 * day)
	live := old.beside(Config{}).lead()
	live.allow("k")
	live.allow("k")
	live.merge(old.snapshot())
	old.merge(live.snapshot())
	if a, b := live.status("k"), old.status("k"); a.LockedFor != time.Hour || b.LockedFor != time.Hour {
		t.Errorf("%+v and %+v", a, b)
	}
}

func TestAFallbacksUsageIsBilledInTheKeysOwnWindow(t *testing.T) {
	for _, own := range []string{"5000/month from 2026-01-15", "5000/month Asia/Tokyo from 2026-01-15"} {
		// The key's window may have turned by the time that the usage arrives.
		for _, outage := range []time.Duration{time.Minute, 20 * day} {
			primary := durablePrimary(t, "1000/month")
			primary.do(Call{Op: OpSetLimits, Key: "k", For: spec.Forever, More: &More{Limits: newPolicy(t, spec.PolicySpec{}, own)}})
			primary.do(allowN("k", 50))
			primary.pass(time.Hour)
			fallback := primary.beside(Config{})
			fallback.fallBack(allowN("k", 400))
			early := fallback.snapshot()
			fallback.fallBack(allowN("k", 500))
			primary.pass(outage)
			fallback.deliver(primary)
			primary.merge(early)
			primary.pass(20*day - outage)
			if u := primary.status("k").Usage; len(u) != 1 || u[0].Used != 0 || u[0].Previous != 950 {
				t.Errorf("%s, after %v: %+v", own, outage, u)
			}
		}
	}
}

func TestOneIDThroughTwoMembersWhileTheDiskIsFull(t *testing.T) {
	primary := durablePrimary(t, "1000/month")
	disk := primary.NewDisk(func() {})
	disk.SetFailure(ErrDisk)
	members := []*rig{primary, primary.beside(Config{}), primary.beside(Config{})}
	for _, m := range members[1:] {
		primary.pass(time.Second)
		primary.want(primary.try(primary.once("k", "id", 400)), ErrDisk)
		m.fallBack(m.once("k", "id", 400))
	}
	disk.SetFailure(nil)
	for _, m := range members[1:] {
		m.deliver(primary)
	}
	primary.do(primary.once("k", "id", 400))
	primary.wantUsed("k", 400)
}

func TestOneIDThroughTheFallbackAndThenThePrimary(t *testing.T) {
	for _, deliveredFirst := range []bool{false, true} {
		primary := durablePrimary(t, "1000/month")
		fallback := primary.beside(Config{})
		fallback.fallBack(fallback.once("k", "id", 400))
		if primary.pass(time.Second); deliveredFirst {
			fallback.deliver(primary)
		}
		primary.do(primary.once("k", "id", 400))
		fallback.deliver(primary)
		primary.wantUsed("k", 400)
	}
}

func TestARepeatKeepsTheSlotsThatTwoWritersGaveBack(t *testing.T) {
	primary := durablePrimary(t, "10 concurrent ttl 1h")
	primary.do(correct(OpRelease, "k", primary.do(primary.once("k", "id", 2)).Verdict.Admission, 0))
	late := primary.do(primary.once("k", "id", 2)).Verdict.Admission
	fallback := primary.beside(Config{})
	fallback.fallBack(correct(OpGiveBack, "k", late, 0))
	primary.pass(time.Second)
	primary.do(primary.once("k", "id", 2))
	primary.do(correct(OpGiveBack, "k", late, 0))
	fallback.deliver(primary)
	primary.wantUsed("k", 2)
}

func TestAnAttemptThatTookNothingIsGivenBackToo(t *testing.T) {
	r := durablePrimary(t, "1000/month", "10 concurrent ttl 1h")
	first := r.do(r.once("k", "id", 2)).Verdict.Admission
	r.do(correct(OpRelease, "k", first, 0))
	r.policy = newPolicy(t, spec.PolicySpec{Durable: true}, "1000/month")
	r.pass(time.Second)
	unanswered := r.aim(new(r.once("k", "id", 2)))
	unanswered.Result = r.do(*unanswered)
	if undo, ok := unanswered.GiveBack(); ok {
		r.do(undo)
	}
	r.do(correct(OpSettle, "k", first, 0))
	r.wantUsed("k", 0)
}

func TestADegradedTicketThatIsSettledTwice(t *testing.T) {
	for _, cost := range []int64{0, 100, 900} {
		for order := range 27 {
			primary := durablePrimary(t, "1000/month")
			members := []*rig{primary.beside(Config{}), primary.beside(Config{})}
			primary.do(allowN("k", 7))
			a := members[0].fallBack(allowN("k", 400)).Admission
			// Each Settle is at the fallback, at another or at the primary. A delivery may come before either.
			for i, at := range []int{order % 3, order / 3 % 3} {
				if primary.pass(time.Second); i == order/9 {
					members[0].deliver(primary)
				}
				if c := correct(OpSettle, "k", a, cost); at < 2 {
					members[at].fallBack(c)
				} else {
					primary.do(c)
				}
			}
			members[1].deliver(primary)
			if members[0].deliver(primary); primary.used("k") != 7+cost {
				t.Errorf("order %d, settled to %d: %d used", order, cost, primary.used("k"))
			}
		}
	}
}

func TestDeliveredUsageTakesNoRoom(t *testing.T) {
	fallback := newRig(t, Config{MaxKeys: 100})
	fallback.policy = newPolicy(t, spec.PolicySpec{Durable: true}, "1000/month")
	primary := fallback.beside(Config{})
	for p := range partition.Count {
		primary.TakeOver(p, 0, FromCopy)
	}
	for outage := range 3 {
		fallback.policy = newPolicy(t, spec.PolicySpec{Name: strconv.Itoa(outage), Durable: true}, "1000/month")
		for _, key := range numbered("customer", 100) {
			fallback.fallBack(fallback.once(key, "id", 1))
		}
		if fallback.deliver(primary); fallback.Stats() != (Stats{}) || fallback.idBytes.Load() != 0 || primary.Stats().Keys != 100*(outage+1) {
			t.Fatalf("the fallback has %+v, and the primary %+v", fallback.Stats(), primary.Stats())
		}
		fallback.checkBooks()
	}
}

// askIDs makes n ids for one key at a rate, and gives how many were admitted before the first refusal.
func (r *rig) askIDs(n, perSecond int, settle bool) int {
	for i := range n {
		result, err := r.run(r.once("k", strconv.Itoa(i), 2))
		if errors.Is(err, ErrFull) {
			return i
		}
		if r.want(&err, nil); settle {
			r.do(correct(OpSettle, "k", result.Verdict.Admission, 1))
		}
		r.pass(time.Second / time.Duration(perSecond))
	}
	return n
}

func TestIDsLastTheirWholeLifeOrAreRefused(t *testing.T) {
	t.Parallel()
	p := newPair(t, Config{MaxKeys: 1000}, "1000000000/day")
	if n := p.askIDs(2*minIDs, 20_000, false); n != minIDs || p.Stats().Refusals != 1 {
		t.Fatalf("%d ids were taken, and %d refused", n, p.Stats().Refusals)
	}
	p.send()
	p.pass(IDLife - 1 - p.now.Mono)
	for _, r := range []*rig{p.rig, p.backup.lead()} {
		for i := 0; i < minIDs; i += 101 {
			r.do(r.once("k", strconv.Itoa(i), 2))
		}
		r.want(r.try(r.once("k", "one more", 2)), ErrFull)
		r.wantUsed("k", 2*minIDs)
	}
	for range 2*generationSpan/SweepInterval + 2*tidyRounds {
		p.pass(SweepInterval)
		p.Sweep()
	}
	if size := p.idBytes.Load(); size != 0 {
		t.Errorf("%d bytes outlive them", size)
	}
	p.do(p.once("k", "0", 5))
	p.wantUsed("k", 2*minIDs+5)
	p.checkBooks()
}

func TestIDsThatAreSettledLastTheirWholeLife(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	const ids = 250*int(IDLife/time.Second) - 1
	r := newRig(t, Config{Alone: true}, "1000000000/day")
	if n := r.askIDs(ids, 250, true); n != ids {
		t.Fatalf("%d ids were taken", n)
	}
	for i := 0; i < ids; i += 101 {
		r.do(correct(OpSettle, "k", r.do(r.once("k", strconv.Itoa(i), 2)).Verdict.Admission, 1))
	}
	r.wantUsed("k", int64(ids))
}

// BenchmarkIDMemory fills a default store with ids for one key.
func BenchmarkIDMemory(b *testing.B) {
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	for b.Loop() {
		before, r := heap(), newRig(b, Config{Alone: true}, "1000000000/day")
		n := r.askIDs(idsPerKey*DefaultMaxKeys+1, 20_000, false)
		b.ReportMetric((heap()-before)/float64(n), "B/id")
		b.ReportMetric(float64(n), "ids")
		r.wantUsed("k", 2*int64(n))
	}
}

// Members that lead at once, fall back, fail and come back with old disks end with what the callers stated.
func TestWhatWasStatedIsBilled(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		cfg := Config{MaxKeys: 1000}
		final := newRig(t, cfg).lead()
		final.policy = newPolicy(t, spec.PolicySpec{Durable: true}, "10000/month", "10000/100d")
		final.pass(28*day - 15*time.Second) // the month turns midway
		members := []*rig{final.beside(cfg).lead(), final.beside(cfg).lead(), final.beside(cfg)}
		var disks []snapshot
		var admitted []state.Admission
		said := map[int]int64{}
		for range rapid.IntRange(1, 30).Draw(rt, "calls") {
			final.pass(time.Second)
			i := rapid.IntRange(0, 2).Draw(rt, "member")
			m, call := members[i], members[i].fallBack
			if disks = append(disks, m.snapshot()); i < 2 {
				call = func(c Call) rule.Verdict { return m.do(c).Verdict }
			}
			switch disk := disks[len(disks)-1-rapid.IntRange(0, len(disks)-1).Draw(rt, "disk")]; rapid.IntRange(0, 5).Draw(rt, "move") {
			case 3:
				members[i%2].merge(disk)
			case 4:
				first, _, _ := state.Next(disk.records)
				members[i%2].merge(snapshot{first.Raw, disk.at})
			case 5:
				members[2].deliver(members[i%2])
			}
			switch n := rapid.IntRange(0, 3).Draw(rt, "call"); {
			case n == 0 || len(admitted) == 0:
				admitted = append(admitted, call(allowN("k", 50)).Admission)
			case n == 1:
				admitted = append(admitted, call(m.once("k", rapid.SampledFrom([]string{"a", "b"}).Draw(rt, "id"), 50)).Admission)
			default:
				j, cost := rapid.IntRange(0, len(admitted)-1).Draw(rt, "admission"), rapid.Int64Range(1, 100).Draw(rt, "true cost")
				call(correct(OpSettle, "k", admitted[j], cost))
				said[j] = cost
			}
		}
		want, ofID := int64(0), map[state.ID]int64{}
		for j, a := range admitted {
			if a.ID == (state.ID{}) {
				want += cmp.Or(said[j], 50)
			} else {
				ofID[a.ID] = max(ofID[a.ID], said[j])
			}
		}
		for _, cost := range ofID {
			want += cmp.Or(cost, 50)
		}
		members[2].deliver(final)
		disks = append(disks, members[0].snapshot(), members[1].snapshot())
		for _, i := range rand.New(rand.NewPCG(rapid.Uint64().Draw(rt, "order"), 0)).Perm(len(disks)) {
			final.merge(disks[i])
		}
		if u := final.status("k").Usage; u[0].Used+u[0].Previous != want || u[1].Used != want {
			rt.Fatalf("%+v, want %d", u, want)
		}
	})
}

func TestAThresholdIsToldWhenAFallbacksTicketIsSettledAtThePrimary(t *testing.T) {
	var told []int
	r := newRig(t, Config{OnThreshold: func(th Threshold) { told = append(told, th.Percent) }})
	r.policy = newPolicy(t, spec.PolicySpec{Durable: true, NotifyAt: []int{100}}, "10/month")
	ticket := r.fallBack(allowN("k", 1)).Admission
	r.lead().fallBack(correct(OpSettle, "k", ticket, 10))
	if r.wantUsed("k", 10); len(told) != 1 || told[0] != 100 {
		t.Errorf("the thresholds told are %v", told)
	}
}

func TestAResetErasesOnceThoughAnOlderCopyCameBack(t *testing.T) {
	p := newPair(t, Config{}, "100/h")
	p.do(allowN("k", 10))
	apart := p.beside(Config{}).lead()
	apart.merge(p.snapshot())
	p.pass(time.Second)
	p.do(allowN("k", 4))
	p.send()
	p.pass(time.Second)
	p.do(Call{Op: OpReset, Key: "k"})
	p.send()
	onDisk := p.backup.lead().snapshot()
	p.pass(time.Second)
	apart.do(allowN("k", 3))
	p.merge(apart.snapshot())
	p.do(allowN("k", 2))
	p.wantUsed("k", 5)
	p.merge(onDisk)
	p.wantUsed("k", 5)
}
