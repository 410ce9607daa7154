package node_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// sold has windows of ten years, so that none ends during a test.
func sold() limiter.Policy {
	limit := limiter.Calendar(100, limiter.Year, time.UTC).Every(10).Overage(50).Rollover(20)
	return limiter.Policy{Name: "sold", Limits: []limiter.Limit{limit}, Durable: true, NotifyAt: []int{80}}
}

// buyAndUse leaves a key with usage from every source, and a credit that is live, one spent and one voided.
func buyAndUse(t *testing.T, n *node.Node) limiter.Status {
	l, ctx := newLimiter(t, n, sold()), t.Context()
	must(t, l.AddCredit(ctx, "acme", limiter.Credit{ID: "spent", Amount: 10}))
	must(t, l.Charge(ctx, "acme", 115))
	must(t, l.AddCredit(ctx, "acme", limiter.Credit{ID: "live", Amount: 30, Expires: time.Now().Add(time.Hour)}))
	must(t, l.VoidCredit(ctx, "acme", "refunded"))
	must(t, l.Charge(ctx, "acme", 7))
	st := status(t, n, sold(), "acme")
	if p := st.Current; p.Included != 100 || p.FromCredit != 17 || p.Overage != 5 || st.Credits[0].Left != 23 || len(st.EndedCredits) != 2 {
		t.Fatalf("%+v, %+v", st, p)
	}
	return st
}

func wantBooks(t *testing.T, n *node.Node, want limiter.Status) {
	t.Helper()
	got := status(t, n, sold(), "acme")
	if got.Usage[0].ResetAfter = want.Usage[0].ResetAfter; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v,\nwant %+v", got, want)
	}
}

func TestCreditsAndBillsAreExportedAndStored(t *testing.T) {
	from, to := cluster(t, 2, node.Config{}), newSite(t, 1)
	want, n := buyAndUse(t, from[0]), to.start(0)
	wantBooks(t, from[1], want)
	for range 2 {
		must(t, n.Import(t.Context(), strings.NewReader(exported(t, from[1]))))
		wantBooks(t, n, want)
	}
	to.crash()
	wantBooks(t, to.start(0), want)
}

func TestAThresholdAndACreditHaveTheSameIDsOnEveryMember(t *testing.T) {
	var all [2][]node.Event
	for i := range all {
		heard := make(chan node.Event, 100)
		nodes := cluster(t, 2, node.Config{OnEvent: func(e node.Event) { heard <- e }})
		l, ctx := newLimiter(t, nodes[i], sold()), t.Context()
		for range 2 {
			must(t, l.AddCredit(ctx, "acme", limiter.Credit{ID: "pay", Amount: 10}))
			d, err := l.AllowN(ctx, "acme", 1)
			must(t, err)
			must(t, d.Settle(ctx, 85))
			must(t, d.Settle(ctx, 0))
			must(t, l.VoidCredit(ctx, "acme", "pay"))
		}
		poll.Until(t, "OnEvent is called", func() bool { return len(heard) >= 3 })
		for _, n := range nodes {
			crash(n) // delivers what is queued
		}
		all[i] = make([]node.Event, len(heard))
		for range len(heard) {
			e := <-heard
			e.At = time.Time{}
			all[i][map[node.EventKind]int{node.EventAddCredit: 0, node.EventThreshold: 1, node.EventVoidCredit: 2}[e.Kind]] = e
		}
	}
	got := all[0]
	if th := got[1].Threshold; len(got) != 3 || th.Percent != 80 || th.Used != 85 || th.Quota != 100 || th.End.Year()%10 != 0 || got[0].ID == got[2].ID {
		t.Errorf("heard of %+v", got)
	}
	if !reflect.DeepEqual(all[0], all[1]) {
		t.Errorf("one cluster told of %+v,\nand another of %+v", all[0], all[1])
	}
}
