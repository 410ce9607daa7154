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

// enrol signs up a customer whose month turns after about d, and sets them shopping.
func (m *market) enrol(plan string, d time.Duration) *customer {
	u := &customer{name: fmt.Sprint(plan, "-", len(m.customers)), turn: time.Now().Add(d).UTC().Truncate(time.Second)}
	since := u.turn.AddDate(-4, 0, 0) // every date, February 29 too, came four years before
	m.operate("/customers/"+u.name, "plan="+plan+"&since="+since.Format(time.RFC3339), http.StatusOK)
	m.customers = append(m.customers, u)
	for shopper := range 3 {
		dice := rand.New(rand.NewPCG(m.seed, uint64(len(m.customers)<<8+shopper)))
		m.shoppers.Go(func() { u.shop(m.open, m.cluster, shopper, dice) })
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

func TestReportEqualsTheClientsTally(t *testing.T) {
	const soon, distant = 2 * time.Second, 24 * time.Hour
	m := openMarket(startCluster(t, 3))
	defer m.close()
	for range 6 {
		m.enrol("business", distant)
	}

	// One customer runs out, and tops up. The top-up must outlive all that follows.
	const topUp = 800
	small := m.enrol("free", distant)
	poll.Until(t, "the free plan runs out", func() bool { return small.refusals() > 0 })
	m.operate("/customers/"+small.name+"/top-up", fmt.Sprint("tokens=", topUp), http.StatusOK)
	poll.Until(t, "the top-up is being spent", func() bool { return small.total() > plans["free"].monthly+topUp/2 })

	// Somebody's month turns about the time of each stall, of each replacement, and of the crash.
	for _, old := range m.members() {
		m.enrol("business", soon/2)
		m.stall(old)
		m.enrol("business", soon)
		m.grow()
		m.retire(old)
		m.settle()
	}
	cuts := func(u *customer) int { return u.cut }
	for before := m.count(cuts); m.count(cuts) == before && !t.Failed(); { // until a crash has cut an answer short
		u := m.enrol("business", soon)
		m.awaitPurchase(u, u.turn.Add(-time.Second/2))
		m.crash(m.any())
		m.awaitPurchase(u, time.Now())
		m.grow()
		m.settle()
	}

	// A request that is admitted in one month and settled in the next belongs to the first.
	for straddled := false; !straddled && !t.Failed(); {
		u := m.enrol("business", soon)
		m.awaitPurchase(u, u.turn.Add(time.Second/2))
		straddled = u.has(func(p purchase) bool { return p.admitted.Before(u.turn) && p.finished.After(u.turn) })
	}
	m.close()

	for _, through := range m.members() {
		report := m.report(through)
		for _, u := range m.customers {
			got, listed := report[u.name]
			total, lastMonth := u.total(), u.lastMonth()
			if !listed || got.LastMonth+got.ThisMonth != total || !slices.Contains(lastMonth, got.LastMonth) {
				t.Errorf("%s is reported as %+v, and counted %d tokens, of which last month had one of %v", u.name, got, total, lastMonth)
			}
		}
		if got := report[small.name].ToppedUp; got != topUp {
			t.Errorf("the top-up is %d, want %d", got, topUp)
		}
	}
	t.Logf("%d customers were served %d requests and refused %d; %d were sent twice, and %d answers were cut short",
		len(m.customers), m.count(func(u *customer) int { return len(u.bought) }), m.count(func(u *customer) int { return u.refused }),
		m.count(func(u *customer) int { return u.twice }), m.count(cuts))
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
		if got := c.report(only)["ada"].ThisMonth; got != want {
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
	c.operate("/customers/ada/top-up", "tokens=500", http.StatusOK)
	used += ask(request{"ada", "2", words(1000)}, http.StatusOK)
	c.operate("/customers/ada", "plan=pro&since=2026-01-31T00:00:00Z", http.StatusOK)
	expectUsed(used)

	ask(request{"bob", "1", words(30_000)}, http.StatusTooManyRequests)
	ask(request{"bob", "1", words(40_000)}, http.StatusBadRequest)
	ask(request{"bob", words(1000), "A long id"}, http.StatusBadRequest)
	ask(request{"", "1", "No key"}, http.StatusBadRequest)
	ask(request{"stranger", "1", "Hello"}, http.StatusUnauthorized)
	c.operate("/customers/stranger/top-up", "tokens=500", http.StatusNotFound)
	c.operate("/customers/ada/top-up", "tokens=-1", http.StatusBadRequest)
	c.operate("/customers/cy", "plan=gold&since=2026-01-31T00:00:00Z", http.StatusBadRequest)
	c.operate("/customers/cy", "plan=pro&since=yesterday", http.StatusBadRequest)
	if report := c.report(only); len(report) != 2 || report["bob"].ThisMonth != 0 {
		t.Errorf("the report is %+v, want ada, and bob with nothing used", report)
	}
	if page := c.read(only, "/"); !strings.Contains(page, "Ringfence") {
		t.Errorf("the status page is %.200q", page)
	}

	before := c.report(only)
	c.crash(only)
	c.grow(kept)
	ask(request{"ada", "1", "What is a ring fence?"}, http.StatusOK)
	if after := c.report(c.any()); !maps.Equal(after, before) {
		t.Errorf("after a crash and a repeated request the report is %+v, and was %+v", after, before)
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
	before := c.report(c.any())
	for _, m := range c.members() {
		c.crash(m)
	}

	c.grow(first)
	if a := c.send(request{"ada", "2", "Anyone there?"}); a.status != http.StatusServiceUnavailable {
		t.Errorf("with a directory away, a request got %d", a.status)
	}
	c.grow(second)
	c.settle()
	if after := c.report(c.any()); !maps.Equal(after, before) {
		t.Errorf("the report is %+v, and was %+v", after, before)
	}
}
