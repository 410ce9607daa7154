//go:build unix

package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
)

var seedFlag = flag.Uint64("seed", 0, "the seed of the customers' prompts")

// A market is customers who shop until it closes.
type market struct {
	*cluster
	seed      uint64
	customers []*customer
	open      context.Context
	close     func()
	shoppers  sync.WaitGroup
}

func openMarket(c *cluster) *market {
	m := &market{cluster: c, seed: cmp.Or(*seedFlag, rand.Uint64())}
	c.t.Logf("-seed %d", m.seed)
	open, end := context.WithCancel(context.Background())
	m.open, m.close = open, func() { end(); m.shoppers.Wait() }
	return m
}

// How a customer shops.
const (
	inParallel = iota // three requests at once, and one pack that outlasts the test
	noPacks           // the same, with none
	oneByOne          // so that it knows which requests came before each of its packs and refunds
)

// enrol signs up a customer whose month turns after about d, and sets them shopping. With short, it turns that often.
func (m *market) enrol(plan string, way int, d, short time.Duration) *customer {
	u := &customer{name: fmt.Sprint(plan, "-", len(m.customers)), plan: plans[plan], turn: time.Now().Add(d).UTC().Truncate(time.Second), short: short}
	since := u.turn
	if short == 0 {
		since = since.AddDate(-4, 0, 0) // every date, February 29 too, came four years before
	}
	m.operate("/customers/"+u.name, fmt.Sprintf("plan=%s&since=%s&seconds=%d", plan, since.Format(time.RFC3339), short/time.Second), http.StatusOK)
	m.customers = append(m.customers, u)
	for shopper := range 3 {
		dice := rand.New(rand.NewPCG(m.seed, uint64(len(m.customers)<<8+shopper)))
		if way == inParallel && shopper == 0 {
			u.pay(m.cluster, payment{id: "large", tokens: 1e9}, dice)
		}
		if way != oneByOne || shopper == 0 {
			m.shoppers.Go(func() { u.shop(m.open, m.cluster, shopper, way == oneByOne, dice) })
		}
	}
	return u
}

// awaitPurchase waits until u is served a request that it sent after a time.
func (m *market) awaitPurchase(u *customer, after time.Time) {
	m.t.Helper()
	poll.Until(m.t, u.name+" is served", func() bool {
		return m.t.Failed() || u.has(func(p purchase) bool { return p.sent.After(after) })
	})
}

func (m *market) count(of func(*customer) int) (sum int) {
	for _, u := range m.customers {
		u.mu.Lock()
		sum += of(u)
		u.mu.Unlock()
	}
	return sum
}

func TestInvoicesAndBalancesEqualTheClientsTally(t *testing.T) {
	testmode.Long(t)
	const soon, short, distant = 2 * time.Second, 6 * time.Second, 24 * time.Hour
	newDirectory := func() string { return "-state-dir=" + t.TempDir() }
	c := startCluster(t, 1, newDirectory())
	c.grow(newDirectory())
	c.grow(newDirectory())
	c.settle()
	m := openMarket(c)
	defer m.close()

	// These months are seconds long, and one or another turns every second. The rest are the calendar's.
	for i, way := range []int{oneByOne, inParallel, oneByOne, noPacks, oneByOne, oneByOne} {
		m.enrol("metered", way, time.Duration(i+1)*time.Second, short)
	}
	last := m.enrol(saver, oneByOne, short, short)
	m.enrol("free", oneByOne, distant, 0)

	// Somebody's month turns about the time of each stall, of each replacement, of the crash, and of the stop of all.
	for _, old := range m.members() {
		m.enrol("metered", inParallel, soon/2, 0)
		m.stall(old)
		m.enrol("metered", oneByOne, soon, 0)
		m.grow(newDirectory())
		m.retire(old)
		m.settle()
	}
	cuts := func(u *customer) int { return u.cut }
	for before := m.count(cuts); m.count(cuts) == before && !t.Failed(); { // until a crash has cut an answer short
		u, victim := m.enrol("metered", noPacks, soon, 0), m.any()
		m.awaitPurchase(u, u.turn.Add(-time.Second/2))
		m.crash(victim)
		m.awaitPurchase(u, time.Now())
		m.grow(victim.flags...)
		m.settle()
	}
	u, all := m.enrol("metered", oneByOne, soon, 0), m.members()
	m.awaitPurchase(u, u.turn.Add(-time.Second/2))
	m.crashAll()
	for _, gone := range all {
		m.grow(gone.flags...)
	}
	m.settle()

	// A request that is admitted in one month and settled in the next belongs to the first.
	for straddled := false; !straddled && !t.Failed(); {
		u := m.enrol("metered", inParallel, soon, 0)
		m.awaitPurchase(u, u.turn.Add(time.Second/2))
		straddled = u.has(func(p purchase) bool { return p.admitted.Before(u.turn) && p.finished.After(u.turn) })
	}
	m.awaitPurchase(last, last.end(1))
	m.close()

	var sum invoice
	for _, through := range m.members() {
		sum = m.audit(through)
	}
	refusals := m.count(func(u *customer) int { return u.refused })
	if sum.Included == 0 || sum.Prepaid == 0 || sum.Overage == 0 {
		t.Errorf("the invoices lack a sort of usage: %+v", sum)
	}
	t.Logf("%d customers were served %d requests and refused %d; %d were sent twice, and %d answers were cut short",
		len(m.customers), m.count(func(u *customer) int { return len(u.bought) }), refusals,
		m.count(func(u *customer) int { return u.twice }), m.count(cuts))
	t.Logf("%d payments and refunds; invoiced %d included, %d prepaid and %d overage",
		m.count(func(u *customer) int { return len(u.payments) }), sum.Included, sum.Prepaid, sum.Overage)
}

// audit holds a member's figures to each customer's own, and gives the sum of the invoices.
func (m *market) audit(through *member) (sum invoice) {
	for left := slices.Clone(m.customers); len(left) > 0; {
		began := time.Now()
		invoices, balances := m.invoices(through), m.balances(through)
		ended := time.Now()
		// A customer whose month turned meanwhile waits for the next reading.
		steady := slices.DeleteFunc(slices.Clone(left), func(u *customer) bool { return u.month(began) != u.month(ended) })
		left = slices.DeleteFunc(left, func(u *customer) bool { return slices.Contains(steady, u) })
		for _, u := range steady {
			got, stands := invoices[u.name], balances[u.name]
			want := u.tally(got, u.month(began))
			if !slices.Equal(got, want.invoices) || stands.ThisMonth != want.thisMonth || stands.Prepaid != want.prepaid {
				m.t.Errorf("%s has\n%+v, %+v\nand counted\n%+v", u.name, got, stands, want)
			}
			u.checkWarnings(m.cluster, want)
			for _, i := range got {
				sum.Included, sum.Prepaid, sum.Overage = sum.Included+i.Included, sum.Prepaid+i.Prepaid, sum.Overage+i.Overage
			}
		}
	}
	return sum
}

func TestOneMember(t *testing.T) {
	kept := "-state-dir=" + t.TempDir()
	c := startCluster(t, 1, kept)
	only := c.members()[0]
	ask := func(r request, want int) int64 {
		t.Helper()
		a := c.send(r)
		if a.status != want {
			t.Fatalf("%.20s with the id %.20q: got %d, want %d", r.customer, r.id, a.status, want)
		}
		return a.tokens
	}
	expectUsed := func(want int64) {
		t.Helper()
		if got := c.balances(only)["ada"].ThisMonth; got != want {
			t.Errorf("ada has used %d, want %d", got, want)
		}
	}
	words := func(n int) string { return strings.Repeat("a ", n) }

	used := ask(request{"ada", "1", "What is a ring fence?"}, http.StatusOK)
	ask(request{"ada", "1", "What is a ring fence?"}, http.StatusOK)
	expectUsed(used)
	used += ask(request{"ada", "1", "A new prompt under an old id"}, http.StatusOK)
	used += ask(request{"ada", "", "No id"}, http.StatusOK) + ask(request{"ada", "", "No id"}, http.StatusOK)
	expectUsed(used)

	ask(request{"ada", "2", words(1000)}, http.StatusPaymentRequired)
	c.operate("/customers/ada/packs", "payment=p1&tokens=500", http.StatusOK)
	used += ask(request{"ada", "2", words(1000)}, http.StatusOK)
	c.operate("/customers/ada", "plan=pro&since=2026-01-31T00:00:00Z", http.StatusOK)
	expectUsed(used)

	c.operate("/customers/bob", "plan=free&since=2026-01-31T00:00:00Z", http.StatusOK)
	c.operate("/customers/bob/packs", "payment=p2&tokens=50000", http.StatusOK)
	ask(request{"bob", "1", words(30_000)}, http.StatusTooManyRequests)
	ask(request{"bob", "1", words(40_000)}, http.StatusBadRequest)
	ask(request{"bob", words(1000), "A long id"}, http.StatusBadRequest)
	ask(request{"", "1", "No key"}, http.StatusBadRequest)
	ask(request{"stranger", "1", "Hello"}, http.StatusUnauthorized)
	c.operate("/customers/stranger/packs", "payment=p1&tokens=500", http.StatusNotFound)
	c.operate("/customers/ada/packs", "payment=p1&tokens=-1", http.StatusBadRequest)
	c.operate("/customers/ada/packs", "payment=p1&tokens=501", http.StatusBadRequest)
	c.operate("/customers/ada/packs", "tokens=500", http.StatusBadRequest)
	c.operate("/customers/cy", "plan=pro&since=2026-01-31T00:00:00Z&seconds=-1", http.StatusBadRequest)
	c.operate("/customers/cy", "plan=gold&since=2026-01-31T00:00:00Z", http.StatusBadRequest)
	c.operate("/customers/cy", "plan=pro&since=yesterday", http.StatusBadRequest)
	if report := c.balances(only); len(report) != 2 || report["bob"].ThisMonth != 0 {
		t.Errorf("the balances are %+v, want ada, and bob with nothing used", report)
	}
	if page := c.read(only, "/"); !strings.Contains(page, "Ringfence") {
		t.Errorf("the status page is %.200q", page)
	}

	before := c.balances(only)
	c.crash(only)
	c.grow(kept)
	ask(request{"ada", "1", "What is a ring fence?"}, http.StatusOK)
	if after := c.balances(c.any()); !maps.Equal(after, before) {
		t.Errorf("after a crash and a repeated request the balances are %+v, and were %+v", after, before)
	}
}

func TestTheBooksWaitForEveryDirectory(t *testing.T) {
	first, second := "-state-dir="+t.TempDir(), "-state-dir="+t.TempDir()
	c := startCluster(t, 1, first)
	c.grow(second)
	c.settle()
	if a := c.send(request{"ada", "1", "What is a ring fence?"}); a.tokens == 0 {
		t.Fatalf("got %+v", a)
	}
	before := c.balances(c.any())
	c.crashAll()

	c.grow(first)
	if a := c.send(request{"ada", "2", "Anyone there?"}); a.status != http.StatusServiceUnavailable {
		t.Errorf("with a directory away, a request got %d", a.status)
	}
	c.grow(second)
	c.settle()
	if after := c.balances(c.any()); !maps.Equal(after, before) {
		t.Errorf("the balances are %+v, and were %+v", after, before)
	}
}
