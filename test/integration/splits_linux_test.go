package integration_test

import (
	"errors"
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/ring"
	"github.com/ringfence/ringfence/test/internal/harness"
)

var splitLength = flag.Duration("split", 10*time.Second, "how long a split lasts in the tests that count through one")

// spread is a site whose members each have a network namespace.
type spread struct {
	*site
	networks []namespace
}

func openSpread(t *testing.T, settings ...string) spread {
	all := wired(t, 3)
	return spread{newSite(t, settings...).open(all[0].host(), all[1].host(), all[2].host()), all}
}

// cutOffLast parts the last member from the others, and gives what heals that.
func (s spread) cutOffLast() (heal func()) {
	a, b, lone := s.networks[0], s.networks[1], s.networks[2]
	check(s.t, errors.Join(lone.cut(), a.cutFrom(lone), b.cutFrom(lone)))
	return func() { check(s.t, errors.Join(lone.heal(), a.heal(), b.heal())) }
}

// split lasts for -split, or for as long as meanwhile takes. That is called once both sides decide.
func (s spread) split(meanwhile func()) {
	heal, over := s.cutOffLast(), time.After(*splitLength)
	poll.Equal(s.t, "the partitions led by the two sides", func() int { return s.census().Total().Held }, 2*ring.Partitions)
	meanwhile()
	<-over
	heal()
}

func TestCountsThroughNetworkFaults(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	s := openSpread(t)

	s.run("both sides of a split add up", func(t *testing.T) {
		pair, lone := through(s.Members()[:2]...), through(s.Members()[2])
		here, there, both := harness.Keys("here", 150), harness.Keys("there", 150), harness.Keys("both", 30)
		all := slices.Concat(here, there)
		s.admit(&s.Pool, harness.Request{ID: "before", Policy: "billed", Cost: 5}, all)
		tally := s.newTally().call(harness.Plain, 8, everyAlgorithm...)
		s.split(func() {
			estimate := harness.Request{ID: "during", Policy: "billed", Cost: 1000}
			check(t, settleTo(t.Context(), lone, s.admit(pair, estimate, here), 10))
			check(t, settleTo(t.Context(), pair, s.admit(lone, estimate, there), 10))
			s.admit(pair, harness.Request{Policy: "paced"}, both)
			s.admit(lone, harness.Request{Policy: "paced"}, both)
			tally.flow()
		})
		tally.judgeExact()
		s.expectUsed("billed", all, 15)
		s.expectUsed("paced", both, 2)
	})

	s.run("a plain check whose stream breaks counts once", func(t *testing.T) {
		tally := s.newTally().call(harness.Plain, 8, everyAlgorithm...)
		for i := range 6 {
			// Answers on their way to this member are refused, and so is whatever follows them.
			ns := s.networks[i%3]
			check(t, ns.resetStreams())
			s.rest(50 * time.Millisecond)
			check(t, ns.heal())
			s.recover()
			tally.flow()
		}
		tally.judgeExact()
	})
}

func TestTheLoneSideAdmitsNothingAsAPrimary(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	s := openSpread(t, "min_members: 2")
	tally, lone := s.newTally().call(harness.Plain, 24, "billed"), s.Members()[2]
	heal := s.cutOffLast()
	poll.Equal(t, "the members that the lone one misses", func() int { return metric(t, lone, "ringfence_members_silent") }, 2)
	check(t, each(harness.Keys("probe", 100), func(_ int, key string) error {
		if _, err := lone.Check(t.Context(), "billed", key); !errors.Is(err, harness.ErrDegraded) {
			return errors.Join(errors.New("the lone side did not answer a check by its fallback"), err)
		}
		if _, err := lone.Status(t.Context(), "billed", key); harness.CodeOf(err) != "unavailable" {
			return errors.Join(errors.New("the lone side did not refuse to give a status"), err)
		}
		return nil
	}))
	tally.flow()

	// What its fallback has counted is on its disk, and nowhere else.
	away := s.kill(lone)
	heal()
	s.start(away...)
	tally.judge()
}

// Every request has an id, so the books must equal the client's tally to the unit.
func TestBillingThroughEveryFault(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	s := openSpread(t)
	durable := s.newTally().call(harness.Thorough, 6, "strict-slots", "billed-slots").call(harness.Hasty, 6, "strict", "billed")
	// A kill may take the latest charges of a plain policy with it, so those are judged before the first.
	plain := s.newTally().call(harness.Thorough, 6, "metered").call(harness.Hasty, 3, "fixed", "sliding", "calendar")

	s.stallAtRandom(20)
	s.split(func() { durable.flow() })
	s.restartAll(func(members ...*harness.Daemon) (hosts []harness.Host) {
		for _, d := range members {
			hosts = append(hosts, s.terminate(d)...)
		}
		return hosts
	})
	plain.judgeExact()

	for range 3 {
		away := s.kill(s.pick())
		s.rest(s.between(0, time.Second))
		s.start(away...)
		s.recover()
		durable.flow()
	}
	s.restartAll(s.kill)
	durable.judgeExact()
}

// restartAll stops every member, and brings them back apart and in any order.
func (s *site) restartAll(stop func(...*harness.Daemon) []harness.Host) {
	s.recover()
	hosts := stop(s.Members()...)
	for _, i := range s.dice.Perm(len(hosts)) {
		s.rest(s.between(500*time.Millisecond, 2*time.Second))
		s.start(hosts[i])
	}
}
