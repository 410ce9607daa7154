package rule

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/testmode"
)

// february is how long the first month of a timeline lasts.
const february = 28 * day

func customer(t failer, limits ...string) *key {
	t.Helper()
	return newKey(t, "1/month").durable().tier(limits...).writer(1)
}

func (k *key) addCredit(id string, amount, expires int64) error {
	return k.change(func(s *state.State, p *spec.Policy, now state.Now) error {
		_, err := AddCredit(s, p, id, amount, expires, now)
		return err
	})
}

func (k *key) buy(id string, amount int64) *key {
	k.ok(k.addCredit(id, amount, math.MaxInt64))
	return k
}

func (k *key) voidCredit(id string) {
	k.ok(k.change(func(s *state.State, _ *spec.Policy, now state.Now) error {
		_, err := VoidCredit(s, id, now)
		return err
	}))
}

func (k *key) statement() Statement { return StatementOf(&k.state, k.now) }

// fallback is a member that decides with no copy of the key.
func (k *key) fallback(cost int64) *key {
	f := k.stranger(9)
	f.now.Fallback = true
	f.decide(Ask{Cost: cost, Force: true})
	return f
}

// wantBooks takes each period as included+credit+overage, the open one last, and then what is spent of each credit.
func (k *key) wantBooks(want string) {
	k.t.Helper()
	st := k.statement()
	if st.Current != nil {
		st.Periods = append(st.Periods, *st.Current)
	}
	var got []string
	for _, p := range st.Periods {
		got = append(got, fmt.Sprintf("%d+%d+%d", p.Included, p.FromCredit, p.Overage))
	}
	for _, c := range st.Credits {
		got = append(got, fmt.Sprintf("%s:%d/%d", c.ID, c.Spent, c.Amount))
		if c.Ended != 0 {
			got = append(got, "ended")
		}
	}
	if strings.Join(got, " ") != want {
		k.t.Fatalf("at %v the books are %q, want %q, in %+v", k.now.Mono, got, want, k.state.Account())
	}
}

func TestOneRequestSpansQuotaCreditsAndOverage(t *testing.T) {
	k := customer(t, "100/month overage 50").buy("old", 10).buy("new", 10)
	k.ok(k.addCredit("brief", 10, k.now.Wall+int64(day)))
	k.deny(181, TooCostly, forever)
	a := k.pass(140)
	k.wantBooks("100+30+10 brief:10/10 ended new:10/10 ended old:10/10 ended")
	k.settle(a, 115)
	k.wantBooks("100+15+0 old:5/10 new:0/10 brief:10/10 ended")
	k.settle(a, 99)
	k.wantBooks("99+0+0 brief:0/10 old:0/10 new:0/10")
}

func TestALaterCreditLeavesOverageOnTheBill(t *testing.T) {
	k := customer(t, "100/month overage 50")
	k.pass(130)
	k.settle(k.buy("pack", 500).pass(100), 60)
	k.grant(5)
	k.wantBooks("100+60+30 pack:60/500")
}

func TestAGreaterQuotaPaysOffDebtButNotOverage(t *testing.T) {
	for limit, want := range map[string]string{"100/month overage 50": "110+0+40", "100/month": "150+0+0"} {
		k := customer(t, limit)
		k.charge(140)
		k.tier("1000/month").pass(10)
		k.wantBooks(want)
	}
}

func TestASplitThatOverspendsACreditBillsTheExcess(t *testing.T) {
	for _, turn := range []time.Duration{0, february} {
		a := customer(t, "0/month").buy("pack", 100)
		b := a.fork().writer(2)
		a.pass(70)
		b.after(turn).pass(60)
		for _, k := range meetings(b, a.after(turn)) {
			k.wantBooks(map[bool]string{true: "0+100+30", false: "0+70+0 0+30+30"}[turn == 0] + " pack:100/100 ended")
		}
	}
}

func TestBothSidesOfASplitHearOfAPayment(t *testing.T) {
	a := customer(t, "10/month")
	b := a.stranger(2)
	a.buy("pack", 100).passOnce(1, 30)
	b.after(sec).buy("pack", 100).passOnce(1, 30)
	b.voidCredit("refunded")
	a.after(sec).buy("refunded", 7)
	for _, k := range meetings(a, b) {
		k.wantBooks("10+20+0 pack:20/100 refunded:0/7 ended")
	}
	b.buy("refunded", 7).wantBooks("10+20+0 pack:20/100 refunded:0/7 ended")
}

func TestACreditThatWasVoidedInAdvancePaysForNothing(t *testing.T) {
	k := customer(t, "0/month overage unlimited")
	earlier := k.stranger(2)
	earlier.pass(5)
	k.after(sec).voidCredit("refunded")
	k.after(sec).buy("refunded", 7)
	for _, met := range meetings(k, earlier.at(k.now.Mono)) {
		met.wantBooks("0+0+5 refunded:0/7 ended")
	}
}

func TestABillThatAMergeChangedOverrulesItsOldCopy(t *testing.T) {
	k := customer(t, "0/month overage unlimited").buy("pack", 10)
	k.pass(4)
	old := k.fork()
	k.state.Merge(&k.fallback(3).state)
	Rebill(&k.state, k.now)
	if now, was := k.state.Account().Bills[0], old.state.Account().Bills[0]; now.Version <= was.Version {
		t.Errorf("%+v does not overrule %+v", now, was)
	}
	k.wantBooks("0+7+0 pack:7/10")
}

func TestAFallbackThatLacksTheKeyRewritesNoBill(t *testing.T) {
	for _, policy := range []string{"0/month overage unlimited", "5/month overage unlimited rollover 9"} {
		k := customer(t, policy)
		k.setLimits(forever, "100/month overage unlimited")
		idle, plain := k.fork().buy("pack", 20), k.fork()
		plain.after(sec).pass(10)
		k.buy("voided", 50).after(sec).pass(110)
		k.voidCredit("voided")
		k.buy("pack", 20)
		f := k.after(sec).fallback(130)
		for want, from := range map[string]*key{
			"100+30+110 pack:20/20 ended voided:10/50 ended": k, "100+20+10 pack:20/20 ended": idle, "100+0+40": plain,
		} {
			for _, met := range meetings(from.at(k.now.Mono), f) {
				met.wantBooks(want)
				met.clearLimits()
				met.after(february).wantBooks(want)
			}
		}
	}
}

func TestAPeriodKeepsItsLimitWhenAnotherTierIsMergedIn(t *testing.T) {
	paid := customer(t, "1000/month")
	paid.pass(900)
	free := paid.stranger(2).tier("10/month").after(february)
	free.pass(10)
	for _, k := range meetings(free, paid.after(february)) {
		if k.wantBooks("900+0+0 10+0+0"); k.statement().Periods[0].Limit.N != 1000 {
			t.Errorf("%+v", k.statement())
		}
	}
}

func TestUsageIsOnOneBillThroughPlansOfOtherLengths(t *testing.T) {
	k := customer(t, "50/day calendar", "100/month").buy("pack", 30)
	k.pass(40)
	k.setLimits(forever, "60/day calendar")
	k.pass(25)
	k.after(day).setLimits(forever)
	k.pass(500) // with no limits, nothing is drawn from credit
	k.after(february).wantBooks("20+5+0 540+0+0 pack:5/30")
}

func TestWhatACreditHasSpentOutlivesItsPeriods(t *testing.T) {
	k := customer(t, "0/month").buy("pack", 100)
	k.pass(30)
	old := k.fork()
	k.after(year).pass(5)
	for _, met := range meetings(k, old.after(year)) {
		met.wantBooks("0+5+0 pack:35/100")
	}
	k.pass(65)
	if k.after(creditRemembered-sec).buy("pack", 100).wantBooks("0+70+0 pack:100/100 ended"); k.worth() != Promised {
		t.Errorf("it may be evicted: %+v", k.state)
	}
	lagging := k.fork()
	k.after(2 * sec).matters()
	k.wantBooks("0+70+0")
	// A copy whose clock is behind still has the credit, and must not find it unspent.
	lagging.takeState(k).wantBooks("0+70+0 pack:100/100 ended")
	k.buy("pack", 9).wantBooks("0+70+0 pack:0/9")
	if k.voidCredit("pack"); k.after(year).matters() {
		t.Errorf("%+v is kept", k.state.Account())
	}
}

func TestRolloverGoesByThePlanOnceLimitsForATimeHaveEnded(t *testing.T) {
	for _, c := range []struct {
		boost        string
		lasts, later time.Duration
		want         int64
	}{
		{"1000/month", time.Hour, 35 * day, 19},
		{"1000/month", time.Hour, 100 * day, 39},
		{"1000/month", time.Hour, 2 * year, 239},
		{"100/month rollover 1000", time.Hour, 100 * day, 39},
		{"100/month rollover 1000", 70 * day, 100 * day, 219},
	} {
		k := customer(t, "0/month")
		k.setLimits(forever, "10/month rollover 1000")
		k.after(february).setLimits(c.lasts, c.boost)
		k.pass(1)
		k.after(c.later).matters()
		if got := merged(k.stranger(2), k).usage().RolledOver; got != c.want {
			t.Errorf("%+v: %d has rolled over", c, got)
		}
	}
}

func TestRolloverOutlastsAnyIdleTime(t *testing.T) {
	for limit, windows := range map[string]int64{"10/month": 48, "10/3 months": 16, "10/year": 4, "10/day Europe/Paris": 4*365 + 1} {
		k := customer(t, limit+" rollover 1000000")
		k.pass(3)
		if k.after(4*year + day); k.worth() != Used || k.usage().RolledOver != 10*windows-3 {
			t.Errorf("%s: %+v", limit, k.usage())
		}
	}
}

func TestCreditsAreBounded(t *testing.T) {
	testmode.Long(t)
	k := customer(t, "0/month")
	for i := range state.MaxCredits / 2 {
		if k.buy(strconv.Itoa(i), 1); i == MaxLiveCredits-1 {
			if err := k.addCredit("one more", 1, math.MaxInt64); !errors.Is(err, spec.ErrInvalid) {
				t.Fatalf("past the live credits: %v", err)
			}
			k.pass(MaxLiveCredits)
		} else if i >= MaxLiveCredits {
			k.pass(1)
		}
	}
	if err := k.addCredit("one more", 1, math.MaxInt64); !errors.Is(err, errTooManyCredits) || len(k.statement().Credits) != maxEndedShown {
		t.Errorf("past the remembered credits: %v", err)
	}
	k.after(creditRemembered+sec).buy("one more", 1)
}

func TestABillIsBoundedWhileTiersAlternate(t *testing.T) {
	k := customer(t, "1000000/month overage 1")
	tiers := []*spec.Policy{k.policy, customer(t, "0/month overage unlimited").policy}
	alternate := func(times int) {
		for i := range times {
			k.policy = tiers[i%2]
			k.charge(1)
		}
	}
	alternate(2)
	b := &k.state.Account().Bills[0]
	b.Draws, k.state.Counters[0].Cells[0].Units = slices.Repeat(b.Draws, state.MaxDraws/2), state.MaxDraws
	alternate(2)
	merged(k.blank(), k).wantBooks(fmt.Sprintf("%d+0+%[1]d", state.MaxDraws/2+1))
}

func TestHowManyPeriodsAreKept(t *testing.T) {
	for limit, want := range map[string]int{"9/min calendar": 64, "9/h calendar": 35 * 24, "9/day calendar": 35, "9/week calendar": 5} {
		k := customer(t, limit)
		for range want + 9 {
			k.charge(10)
			k.after(k.meter().Nominal())
		}
		for _, kept := range []*key{k, merged(k.blank(), k)} {
			periods := kept.statement().Periods
			if p := periods[0]; len(periods) != want || p.Included != 9 || p.Overage != 1 || p.End-p.Start != int64(k.meter().Nominal()) {
				t.Errorf("%s keeps %d periods from %+v, want %d", limit, len(periods), p, want)
			}
		}
		if k.after(36 * day).matters() {
			t.Errorf("%s is kept for ever: %+v", limit, k.state)
		}
	}
}

// A disk has a key's versions in any order, and may be read when their cells are no longer kept.
func TestTheLastVersionOfAClosedBillStands(t *testing.T) {
	for _, cost := range []int64{0, 30, 90} {
		k := customer(t, "10/h calendar").buy("pack", 100)
		k.pass(11)
		a := k.pass(50)
		estimated := k.fork()
		k.settle(a, cost)
		for _, order := range [][]*key{{estimated, k}, {k, estimated}} {
			merged(merged(k.blank().after(10*day), order[0]), order[1]).wantBooks(fmt.Sprintf("10+%d+0 pack:%[1]d/100", cost+1))
		}
	}
}

func TestEachThresholdIsReachedOnceInAWindow(t *testing.T) {
	k := customer(t, "100/month overage unlimited").with(func(p *spec.PolicySpec) { p.NotifyAt = []int{50, 80, 100, 150} })
	want := func(percents ...int) {
		t.Helper()
		var got []int
		for _, reached := range NewThresholds(&k.state, k.now) {
			got = append(got, reached.Percent)
		}
		if !slices.Equal(got, percents) {
			t.Errorf("at %+v: %v, want %v", k.usage(), got, percents)
		}
	}
	a := k.pass(49)
	want()
	k.settle(a, 80)
	want(50, 80)
	k.settle(a, 0)
	k = merged(k.stranger(2), k)
	k.charge(90)
	want()
	k = merged(k, k.fallback(10))
	want(100)
	k.after(february).pass(50)
	want(50)
}

func TestARefundLeavesWhatAFallbackSpentOfACreditThatHasExpired(t *testing.T) {
	k := customer(t, "0/month")
	k.ok(k.addCredit("brief", 100, k.now.Wall+int64(time.Hour)))
	k = merged(k, k.after(sec).fallback(30))
	k.after(day).charge(-5)
	k.wantBooks("0+25+0 brief:25/100 ended")
}

func TestSetUsedDrawsAndReturnsTheDifference(t *testing.T) {
	k := customer(t, "100/month").buy("pack", 50)
	k.setUsed(160)
	k.wantBooks("100+50+10 pack:50/50 ended")
	k.setUsed(120)
	k.wantBooks("100+20+0 pack:20/50")
}

// wantLimit checks the limit of the oldest period.
func (k *key) wantLimit(want string) {
	k.t.Helper()
	if got := k.statement().Periods[0].Limit.String(); got != want {
		k.t.Fatalf("the period has the limit %q, want %q", got, want)
	}
}

func TestUsageUnderATrialIsBilledByItAfterItIsForgotten(t *testing.T) {
	k := customer(t, "0/month")
	k.setLimits(forever, "100/month overage unlimited")
	k.setLimits(14*day, "1000/month")
	k.pass(500)
	k.after(2 * february).matters()
	k.wantBooks("500+0+0")
	k.wantLimit("1000/month")
}

func TestAPeriodKeepsItsPlanWhenThePolicysLimitOnlyCounts(t *testing.T) {
	for next, want := range map[string]string{"1000/year": "100+0+10 5+0+0", "1000/h": "105+0+10"} {
		k := customer(t, "0/month")
		k.setLimits(forever, "100/month overage 50")
		k.pass(110)
		k.setLimits(forever, next)
		k.pass(5)
		k.after(february).wantBooks(want)
		k.wantLimit("100/month overage 50")
	}
}

func TestASettleChangesNoTerms(t *testing.T) {
	upgraded := customer(t, "100/month").buy("pack", 100)
	a := upgraded.pass(10)
	upgraded.tier("1000/month").pass(500)
	upgraded.tier("100/month").settle(a, 30)
	upgraded.after(february).wantBooks("530+0+0 pack:0/100")
	upgraded.wantLimit("1000/month")

	cancelled := customer(t, "0/month")
	cancelled.setLimits(forever, "1000/month")
	a = cancelled.pass(10)
	cancelled.clearLimits()
	cancelled.settle(a, 30)
	cancelled.after(february).wantBooks("30+0+0")
	cancelled.wantLimit("1000/month")
}

// A ticket has its policy's limits, but not its thresholds.
func TestASettleFromATicketReachesAThreshold(t *testing.T) {
	k := customer(t, "100/month").with(func(p *spec.PolicySpec) { p.NotifyAt = []int{80} })
	a := k.pass(10)
	k.tier("100/month").settle(a, 90)
	if reached := NewThresholds(&k.state, k.now); len(reached) != 1 {
		t.Errorf("reached %+v", reached)
	}
}

func TestANewPlanAppliesThoughNothingMoreIsUsed(t *testing.T) {
	for _, c := range []struct {
		before, after, books string
		rolledOver           int64
	}{
		{"100/month", "1000/month", "150+0+0", 0},
		{"200/month", "1000/month rollover 9000", "150+0+0", 1850},
		{"1000/month rollover 9000", "10/month rollover 9000", "150+0+0", 10},
	} {
		planned := customer(t, "0/month")
		planned.setLimits(forever, c.before)
		for _, k := range []*key{planned, customer(t, c.before)} {
			k.charge(150)
			k.setLimits(forever, c.after)
			k.after(february + 31*day).wantBooks(c.books)
			if k.wantLimit(c.after); k.usage().RolledOver != c.rolledOver {
				t.Errorf("%+v: %+v", c, k.usage())
			}
		}
	}
}

func TestADryRunGivesNoNotice(t *testing.T) {
	k := customer(t, "100/month rollover 1").with(func(p *spec.PolicySpec) { p.NotifyAt, p.DryRun = []int{80}, true })
	k.pass(90)
	if reached := NewThresholds(&k.state, k.now); len(reached) > 0 {
		t.Errorf("a dry run reached %+v", reached)
	}
	k.with(func(p *spec.PolicySpec) { p.DryRun = false }).pass(1)
	if reached := NewThresholds(&k.state, k.now); len(reached) != 1 {
		t.Errorf("once it is enforced it reached %+v", reached)
	}
}

func TestNoMemberRepeatsADenialThatAPaymentWouldEnd(t *testing.T) {
	for _, k := range []*key{customer(t, "0/month"), customer(t, "9/month overage 1"), customer(t, "9/month").buy("pack", 1)} {
		k.charge(10)
		if v := k.decide(Ask{Cost: 1}); v.Reason == OK || v.RepeatsFor != 0 {
			t.Errorf("%v: %+v", k.policy.Limits, v)
		}
	}
	for _, k := range []*key{customer(t, "9/month"), customer(t, "9/h", "0/month overage 99"), newKey(t, "0/month")} {
		k.charge(10)
		if v := k.decide(Ask{Cost: 1}); v.RepeatsFor == 0 {
			t.Errorf("%v: %+v", k.policy.Limits, v)
		}
	}
}

// A dump sends a key with all its bills in one frame.
func TestABillStaysSmallWhileQuotaAndCreditPayInTurn(t *testing.T) {
	id := strings.Repeat("x", spec.MaxNameBytes)
	k := customer(t, "9999/day calendar").buy(id, 9999)
	tiers := []*spec.Policy{k.policy, customer(t, "0/day calendar").policy}
	for i := range 1000 {
		k.policy = tiers[i%2]
		k.pass(1)
	}
	if k.wantBooks("500+500+0 " + id + ":500/9999"); len(k.stored()) > 5<<10 {
		t.Errorf("it takes %d bytes", len(k.stored()))
	}
}
