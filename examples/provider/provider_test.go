package main

import (
	"errors"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
)

func TestTheCommandRuns(t *testing.T) {
	testmode.Long(t)
	var out strings.Builder
	if err := run(t.Context(), &out, 100*time.Millisecond); err != nil || strings.Count(out.String(), "%\n") != 10 {
		t.Errorf("it printed\n%s\nand gave %v", &out, err)
	}
}

func TestReplicasShareTheProviderThroughARollingDeploy(t *testing.T) {
	testmode.Long(t)
	p := newProvider()
	server := httptest.NewServer(p)
	defer server.Close()

	var calls tally
	var replicas []*replica
	defer func() {
		if err := stopAll(replicas); err != nil {
			t.Error(err)
		}
	}()
	start := func() {
		r, err := startReplica(t.Context(), server.URL, replicas, calls.add)
		if err != nil {
			t.Fatal(err)
		}
		replicas = append(replicas, r)
	}
	serve := func(n int64) {
		goal := p.read().served + n
		poll.Until(t, "more calls are served", func() bool { return p.read().served >= goal })
	}
	for range 3 {
		start()
	}
	for range 3 {
		serve(100)
		start()
		if err := stopAll(replicas[:1]); err != nil {
			t.Error(err)
		}
		replicas = replicas[1:]
	}
	serve(100)
	if books := p.read(); books.refused > 0 {
		t.Errorf("the provider's limits were passed: %+v", books)
	}

	p.setCapacity(0.5)
	poll.Until(t, "every replica backs off", func() bool {
		status, err := replicas[0].limits.Status(t.Context(), account)
		return err == nil && status.Rate < 1
	})
	p.setCapacity(1)

	// One more is left with the books when the others have gone.
	start()
	last := replicas[3]
	last.stopping.Store(true)
	last.workers.Wait()
	err := stopAll(replicas[:3])
	replicas = replicas[3:]
	status, statusErr := last.limits.Status(t.Context(), account)
	sums, books := calls.take(), p.read()
	if err := errors.Join(err, statusErr, sums.err); err != nil {
		t.Fatal(err)
	}
	if slots, daily := status.Usage[2].Used, status.Usage[3].Used; slots != 0 || daily != books.tokens || sums.tokens != books.tokens {
		t.Errorf("%d slots are held, %d tokens are counted and %d were received; the provider has %+v", slots, daily, sums.tokens, books)
	}
	// First come, first served would make them wait alike.
	if batch, chat := sums.tenants["batch"], sums.tenants["chat"]; chat.mean()*2 > batch.mean() {
		t.Errorf("a call of the quiet tenant took %v, and one of the noisy %v", chat.mean(), batch.mean())
	}
}
