package spec

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

func limitsOf(t *testing.T, texts string) (limits []Limit) {
	t.Helper()
	for text := range strings.SplitSeq(texts, ";") {
		limits = append(limits, meter(t, text).Limit)
	}
	return limits
}

func TestTheLongestCalendarLimitIsBilled(t *testing.T) {
	for texts, want := range map[string]string{
		"5/s; 9/1000d":                                "",
		"9/day UTC; 9/month overage 5; 9/1000d":       "9/month overage 5",
		"9/month; 9/6 weeks UTC":                      "9/6 weeks calendar",
		"9/month; 9/month Asia/Tokyo":                 "9/month",
		"9/month; 9/month from 2026-01-15 rollover 5": "9/month from 2026-01-15 rollover 5",
	} {
		plan, err := NewPlan(limitsOf(t, texts))
		if err != nil || (plan.Billed == nil) != (want == "") || want != "" && plan.Billed.String() != want {
			t.Errorf("%q bills %+v, %v, want %q", texts, plan, err, want)
		}
	}
}

func TestWhatCannotBeBilledIsRefused(t *testing.T) {
	fixed := Limit{Kind: Fixed, N: 1, Per: time.Second}
	withOverage := fixed
	withOverage.Overage = 1
	for _, c := range []struct {
		PolicySpec
		cause string
	}{
		{PolicySpec{Limits: limitsOf(t, "9/month overage 1")}, "need a durable policy"},
		{PolicySpec{Limits: limitsOf(t, "9/month rollover 1")}, "need a durable policy"},
		{PolicySpec{Limits: limitsOf(t, "9/month overage 1; 99/year"), Durable: true}, `that is "99/year"`},
		{PolicySpec{Limits: limitsOf(t, "9/month overage 1; 9/month Asia/Tokyo rollover 1"), Durable: true}, "belong on one limit"},
		{PolicySpec{Limits: []Limit{withOverage}, Durable: true}, "only a calendar limit"},
		{PolicySpec{Limits: []Limit{fixed.Spanning(2)}}, "only a calendar limit"},
		{PolicySpec{Limits: []Limit{meter(t, "9/month").Spanning(-1 << 40)}}, "from 1 to 121 months"},
		{PolicySpec{Limits: []Limit{meter(t, "9/s UTC").Spanning(1<<32 + 2)}}, "from 1 to 100000 seconds"},
		{PolicySpec{Limits: limitsOf(t, "9/month"), NotifyAt: []int{80}}, "NotifyAt: it needs a durable policy"},
		{PolicySpec{Limits: []Limit{fixed}, NotifyAt: []int{80}, Durable: true}, "needs a calendar limit"},
		{PolicySpec{Limits: limitsOf(t, "9/month"), NotifyAt: []int{0}, Durable: true}, "from 1 to 1000"},
		{PolicySpec{Limits: limitsOf(t, "9/month"), NotifyAt: []int{1, 2, 3, 4, 5, 6, 7, 8, 9}, Durable: true}, "limit of 8"},
	} {
		c.Name = "p"
		if _, err := NewPolicy(c.PolicySpec); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%+v: got %v, want an ErrInvalid with %q", c.PolicySpec, err, c.cause)
		}
	}
}

func TestNotifyAtIsSortedInACopy(t *testing.T) {
	written := []int{100, 80, 150, 80}
	p, err := NewPolicy(PolicySpec{Name: "p", Limits: limitsOf(t, "9/month"), NotifyAt: written, Durable: true})
	if err != nil || !slices.Equal(p.NotifyAt, []int{80, 100, 150}) || written[0] != 100 {
		t.Errorf("got %+v, %v from %v", p, err, written)
	}
}
