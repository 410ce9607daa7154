//go:build unix

package integration_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/test/internal/harness"
)

var seedFlag = flag.Uint64("seed", 0, "picks the costs and the faults of the tests that count through faults; 0 is a random one")

// defaultTimeout leaves PeerTimeout as users have it.
const defaultTimeout = 0

// No window of these policies ends in a test, and no bucket drains by a unit.
var sitePolicies = []string{
	"slot: {limits: [1 concurrent ttl 1h]}",
	"hourly: {limits: [100000/h]}",
	"fixed: {limits: [1000000000/h]}",
	"sliding: {limits: [1000000000/h sliding]}",
	"bucket: {limits: [1/1000h burst 100000]}",
	"paced: {limits: [1/1000h paced]}",
	"calendar: {limits: [1000000000/year from " + yesterday + "]}",
	"slots: {limits: [10000 concurrent ttl 1h]}",
	"metered: {limits: [1000000000/h, 10000 concurrent ttl 1h]}",
	"billed: {durable: true, limits: [1000000000/year from " + yesterday + "]}",
	"billed-slots: {durable: true, limits: [1000000000/year from " + yesterday + ", 10000 concurrent ttl 1h]}",
	"strict: {durable: true, fallback: deny, limits: [1000000000/year from " + yesterday + "]}",
	"strict-slots: {durable: true, fallback: deny, limits: [1000000000/year from " + yesterday + ", 10000 concurrent ttl 1h]}",
	fmt.Sprintf("prepaid: {durable: true, fallback: deny, limits: [%d/year from %s]}", prepaid, yesterday),
}

var yesterday = time.Now().UTC().AddDate(0, 0, -1).Format(time.DateOnly)

// prepaid is the quota of the policy of that name.
const prepaid = 3000

// site is daemons as users run them: with default timeouts, and each with a state directory.
type site struct {
	*daemons
	hosts map[*harness.Daemon]harness.Host
	dice  *rand.Rand
}

// newSite takes lines for the cluster's section of the config.
func newSite(t *testing.T, settings ...string) *site {
	seed := *seedFlag
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("-seed %d", seed)
	s := &site{newDaemons(t, plainBinary, defaultTimeout, sitePolicies...), map[*harness.Daemon]harness.Host{}, rand.New(rand.NewPCG(seed, 0))}
	for _, line := range settings {
		check(t, s.fleet.Set(line))
	}
	return s
}

func here(n int) []harness.Host { return make([]harness.Host, n) }

// open starts a daemon with a new directory on each host.
func (s *site) open(hosts ...harness.Host) *site {
	for _, on := range hosts {
		on.Flags = append(slices.Clone(on.Flags), "--state-dir", s.t.TempDir())
		s.start(on)
	}
	s.recover()
	return s
}

func (s *site) start(hosts ...harness.Host) {
	for _, on := range hosts {
		s.hosts[s.grow(on)] = on
	}
}

// kill sends SIGKILL to daemons at once, and gives what brings them back on new ports.
func (s *site) kill(victims ...*harness.Daemon) []harness.Host {
	return s.end(victims, func(d *harness.Daemon) error {
		d.Kill()
		return nil
	})
}

// terminate is kill with SIGTERM.
func (s *site) terminate(victims ...*harness.Daemon) []harness.Host {
	return s.end(victims, func(d *harness.Daemon) error { return d.Terminate(s.t.Context()) })
}

func (s *site) end(victims []*harness.Daemon, how func(*harness.Daemon) error) (hosts []harness.Host) {
	check(s.t, together(len(victims), func(i int) error {
		defer s.Remove(victims[i])
		return how(victims[i])
	}))
	for _, d := range victims {
		hosts = append(hosts, s.hosts[d])
	}
	return hosts
}

// stall freezes a daemon for a time, or for as long as meanwhile takes. Calls go on being sent to it.
func (s *site) stall(d *harness.Daemon, length time.Duration, meanwhile ...func()) {
	check(s.t, d.Pause())
	defer func() { check(s.t, d.Resume()) }()
	over := time.After(length)
	for _, do := range meanwhile {
		do()
	}
	<-over
}

// stallAtRandom stalls one member at a time for 0.3 to 3 s, with little rest in between.
func (s *site) stallAtRandom(times int) {
	for range times {
		s.stall(s.pick(), s.between(300*time.Millisecond, 3*time.Second))
		s.rest(s.between(100*time.Millisecond, 600*time.Millisecond))
	}
}

func (s *site) pick() *harness.Daemon {
	members := s.Members()
	return members[s.dice.IntN(len(members))]
}

func (s *site) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.dice.Int64N(int64(most-least)))
}

// rest lets a fault, or a calm spell, last for a time.
func (s *site) rest(d time.Duration) { harness.Sleep(s.t.Context(), d) }

// recover waits until the cluster has settled, and waits for no directory.
func (s *site) recover() {
	s.t.Helper()
	s.settle()
	for _, d := range s.Members() {
		poll.Equal(s.t, "the partitions that are away", func() int { return metric(s.t, d, "ringfence_partitions_away") }, 0)
	}
}

// through gives a pool of some of the members.
func through(members ...*harness.Daemon) *harness.Pool[*harness.Daemon] {
	var p harness.Pool[*harness.Daemon]
	for _, d := range members {
		p.Add(d)
	}
	return &p
}

func (s *site) without(d *harness.Daemon) *harness.Pool[*harness.Daemon] {
	return through(slices.DeleteFunc(s.Members(), func(other *harness.Daemon) bool { return other == d })...)
}

// each runs a task for every key, many at a time, until one fails.
func each(keys []string, task func(i int, key string) error) error {
	var next atomic.Int64
	var failed atomic.Bool
	return together(min(len(keys), 64), func(int) error {
		for i := int(next.Add(1)) - 1; i < len(keys) && !failed.Load(); i = int(next.Add(1)) - 1 {
			if err := task(i, keys[i]); err != nil && !failed.Swap(true) {
				return fmt.Errorf("%.100s: %w", keys[i], err)
			}
		}
		return nil
	})
}

// admitEach has a cost admitted for each key, and gives the tickets. With an id, it repeats a check that fails.
func admitEach(ctx context.Context, p *harness.Pool[*harness.Daemon], r harness.Request, keys []string) ([]string, error) {
	tickets := make([]string, len(keys))
	return tickets, each(keys, func(i int, key string) (err error) {
		var a harness.Answer
		ask := func(d *harness.Daemon) (err error) {
			r := r
			r.Key = key
			a, err = harness.Decided(d.Ask(ctx, r))
			return err
		}
		if r.ID == "" {
			err = ask(p.Any())
		} else {
			err = harness.Insist(ctx, p, ask)
		}
		if tickets[i] = a.Ticket; err == nil && !a.Allowed {
			err = fmt.Errorf("denied: %+v", a)
		}
		return err
	})
}

func (s *site) admit(p *harness.Pool[*harness.Daemon], r harness.Request, keys []string) []string {
	s.t.Helper()
	tickets, err := admitEach(s.t.Context(), p, r, keys)
	check(s.t, err)
	return tickets
}

// post repeats a request until it is answered.
func post(ctx context.Context, p *harness.Pool[*harness.Daemon], route string, r harness.Request) error {
	return harness.Insist(ctx, p, func(d *harness.Daemon) error { return d.Post(ctx, route, r) })
}

func settleTo(ctx context.Context, p *harness.Pool[*harness.Daemon], tickets []string, cost int64) error {
	return each(tickets, func(_ int, ticket string) error {
		return post(ctx, p, "/v1/settle", harness.Request{Ticket: ticket, Costs: []int64{cost}})
	})
}

func (s *site) ban(policy string, keys []string) {
	check(s.t, each(keys, func(_ int, key string) error {
		return post(s.t.Context(), &s.Pool, "/v1/lock", harness.Request{Policy: policy, Key: key, Duration: "forever"})
	}))
}

// expectUsed waits until every key has used the same. What a member owes another takes a moment to arrive.
func (s *site) expectUsed(policy string, keys []string, want int64) {
	s.t.Helper()
	check(s.t, poll.Wait(s.t.Context(), fmt.Sprintf("each key of %s has used %d", policy, want), func() error {
		wrong := map[int64]int{}
		for _, key := range keys {
			status, err := s.Any().Status(s.t.Context(), policy, key)
			if err != nil {
				return err
			} else if used := status.Usage[0].Used; used != want {
				wrong[used]++
			}
		}
		if len(wrong) > 0 {
			return fmt.Errorf("of %d keys, so many have another usage: %v", len(keys), wrong)
		}
		return nil
	}))
}

// tally is a harness.Tally whose errors end the test.
type tally struct {
	*harness.Tally
	site *site
}

func (s *site) newTally() tally {
	t := harness.NewTally(&s.Pool, s.dice.Uint64())
	s.t.Cleanup(t.Stop)
	return tally{t, s}
}

// call starts the callers of some new keys under each policy.
func (t tally) call(habit harness.Habit, keys int, policies ...string) tally {
	for _, policy := range policies {
		t.Start(t.site.t.Context(), policy, harness.Keys(fmt.Sprint("customer-", t.site.dice.Uint32()), keys), habit, 2*loadPace)
	}
	return t.flow()
}

func (t tally) flow() tally {
	t.site.t.Helper()
	check(t.site.t, t.Flow(t.site.t.Context()))
	return t
}

// judge ends the calls, once the cluster has recovered, and holds the books to the tally.
func (t tally) judge() {
	s := t.site
	s.t.Helper()
	s.recover()
	t.flow().Stop()
	s.recover()
	recorded, err := t.Judge(s.t.Context())
	s.t.Logf("%v; %d units recorded", t.Tally, recorded)
	check(s.t, err)
}

// judgeExact is for callers that have had no reason to go unanswered.
func (t tally) judgeExact() {
	t.site.t.Helper()
	t.judge()
	expect(t.site.t, "calls that went unanswered", t.Unanswered.Load(), 0)
}

// run is a subtest on the site's daemons, which the next subtest takes on.
func (s *site) run(name string, test func(t *testing.T)) {
	whole := s.t.(*testing.T)
	defer func() { s.t = whole }()
	whole.Run(name, func(t *testing.T) {
		s.t = t
		test(t)
	})
}

func metric(t testing.TB, d *harness.Daemon, name string) (n int) {
	check(t, d.Scrape(t.Context(), map[string]*int{name: &n}))
	return n
}
