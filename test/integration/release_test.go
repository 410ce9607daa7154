//go:build unix

package integration_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/ring"
	"github.com/ringfence/ringfence/test/internal/harness"
)

var releasedBinary = sync.OnceValues(func() (string, error) { return harness.BuildReleased(context.Background(), "../..", scratch) })

// released runs the daemon of the last release.
func released(t *testing.T) harness.Host {
	binary, err := releasedBinary()
	if errors.Is(err, harness.ErrNoHistory) {
		missing(t, "git and the project's history", err)
	}
	check(t, err)
	return harness.Host{Binary: binary}
}

// No test lasts long enough for these to free a unit, so a key's usage is its calls.
var algorithms = map[string]string{
	"sliding":  "1000000/1000h sliding",
	"bucket":   "1/h burst 100000",
	"calendar": "1000000/year calendar Asia/Tokyo",
}

const (
	// strict is a policy whose second call earns a lock of strictLock.
	strict     = "strict"
	strictLock = time.Hour
	// paced is a policy whose first call leaves the key in debt for the whole test.
	paced = "paced"
)

func newMixedDaemons(t *testing.T, hosts ...harness.Host) *daemons {
	policies := []string{
		fmt.Sprintf("%s: {limits: [1/1000h], penalty: {lock: %v}}", strict, strictLock),
		paced + ": {limits: [1/1000h paced]}",
	}
	for name, limit := range algorithms {
		policies = append(policies, fmt.Sprintf("%s: {limits: [%s]}", name, limit))
	}
	c := newDaemons(t, binaryLikeOurs, patient, policies...)
	for _, host := range hosts {
		c.grow(host)
	}
	c.settle()
	return c
}

// A tally is the calls that one key has had admitted.
type tally struct {
	policy, key string
	calls       int64
}

// A spread is keys of every algorithm, and keys that have earned a lock.
type spread struct {
	*daemons
	keys                     []string
	tallies                  []tally
	lockedAfter, lockedUntil time.Time // no lock began before the first, or ends after the second
}

func (c *daemons) plantSpread(prefix string) *spread {
	s := &spread{daemons: c, keys: harness.Keys(prefix, 16), lockedAfter: time.Now()}
	for _, key := range s.keys {
		for policy := range algorithms {
			s.tallies = append(s.tallies, tally{policy: policy, key: key})
		}
		for _, policy := range []string{strict, paced} {
			_, err := c.Any().Check(c.t.Context(), policy, key)
			check(c.t, err)
		}
		s.expectDenial(c.Any(), strict, key, "limited")
	}
	s.lockedUntil = time.Now().Add(strictLock)
	for range 3 {
		check(c.t, s.chargeEach(c.t.Context()))
	}
	return s
}

func (s *spread) chargeEach(ctx context.Context) error {
	for i := range s.tallies {
		k := &s.tallies[i]
		count, err := s.Any().Check(ctx, k.policy, k.key)
		if k.calls++; err != nil || count != k.calls {
			return errors.Join(fmt.Errorf("call %d of %s under %s brought it to %d", k.calls, k.key, k.policy, count), err)
		}
	}
	return nil
}

func (s *spread) expectDenial(d *harness.Daemon, policy, key, reason string) {
	s.t.Helper()
	if _, err := d.Check(s.t.Context(), policy, key); err == nil || !strings.Contains(err.Error(), `"reason":"`+reason+`"`) {
		s.t.Errorf("%s under %s: got %v, want it %s", key, policy, err, reason)
	}
}

// verifyLocks reads each lock, and each debt, through every member.
func (s *spread) verifyLocks() {
	s.t.Helper()
	// A lock travels as a duration, so each move lengthens it by the time in transit.
	const rounding, transit = time.Second, 15 * time.Second
	for _, d := range s.Members() {
		for _, key := range s.keys {
			asked := time.Now()
			status, err := d.Status(s.t.Context(), strict, key)
			check(s.t, err)
			left := time.Duration(status.LockedForMS) * time.Millisecond
			if left < strictLock-time.Since(s.lockedAfter)-rounding || left > s.lockedUntil.Sub(asked)+transit {
				s.t.Errorf("%s is locked for %v more, %v into a lock of %v", key, left, time.Since(s.lockedAfter), strictLock)
			}
			expect(s.t, "the offences of "+key, status.Offences, 1)
			expect(s.t, "the usage of "+key, status.Usage[0].Used, 1)
			s.expectDenial(d, strict, key, "locked")
			s.expectDenial(d, paced, key, "limited")
		}
	}
}

// neighbours gives a key of the policy Counted in each partition that the spread is in.
func (s *spread) neighbours() (keys []string) {
	wanted := map[int]bool{}
	for _, k := range s.tallies {
		for _, policy := range []string{k.policy, strict, paced} {
			wanted[ring.PartitionOf(policy, k.key)] = true
		}
	}
	for i := 0; len(wanted) > 0; i++ {
		key := fmt.Sprint("neighbour-", i)
		if p := ring.PartitionOf(harness.Counted().Name, key); wanted[p] {
			delete(wanted, p)
			keys = append(keys, key)
		}
	}
	return keys
}

func TestUpgradeAndRollbackAreExact(t *testing.T) {
	t.Parallel()
	old, current := released(t), harness.Host{}
	c := newMixedDaemons(t, old, old, old)
	traffic, busy := c.startTraffic(), c.plantSpread("busy")
	var rounds atomic.Int64
	callers := newCrowd(t)
	callers.run(1, func(ctx context.Context, _ int) error {
		for harness.Sleep(ctx, loadPace) {
			if err := busy.chargeEach(ctx); err != nil {
				return err
			}
			rounds.Add(1)
		}
		return nil
	})
	flow := func() {
		traffic.flow()
		began := rounds.Load()
		poll.Until(t, "every algorithm's keys are charged", func() bool { return t.Failed() || rounds.Load() > began+1 })
	}

	spreads, markers := []*spread{busy}, []harness.Markers{traffic.markers}
	for step, next := range []harness.Host{current, current, current, old, old, old} {
		leaver := c.Members()[0]
		c.grow(next)
		c.Remove(leaver)
		flow() // so that no call is on its way to the leaver
		check(t, leaver.Terminate(t.Context()))
		flow()

		// Each mix of versions writes keys of its own, which every later mix must read.
		name := fmt.Sprint("step", step)
		spreads, markers = append(spreads, c.plantSpread(name)), append(markers, c.plant(name))
		busy.verifyLocks()
		c.verify(traffic.markers)
		if expect(t, "takeovers", c.census().Total().Takeovers, 0); t.Failed() {
			t.Fatalf("after replacement %d of 3 forward and 3 back", step+1)
		}
	}

	traffic.judgeExact()
	callers.stop()
	c.verify(markers...)
	for _, s := range spreads[1:] {
		s.verifyLocks()
		check(t, s.chargeEach(t.Context()))
	}
}

// Each of two members backs up all that the other holds.
func TestCrashBesideTheOtherRelease(t *testing.T) {
	t.Parallel()
	for i, name := range []string{"the released member dies", "the current member dies"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newMixedDaemons(t, released(t), harness.Host{})
			victim := c.Members()[i]
			traffic, quiet := c.startTraffic(), c.plantSpread("quiet")
			check(t, c.AwaitCopies(t.Context(), quiet.neighbours()))
			event := harness.Event{Kind: harness.Killed, Victim: victim, Held: c.heldBy(victim), SafeBefore: traffic.secure()}

			victim.Kill()
			c.Remove(victim)

			traffic.judge(event)
			quiet.verifyLocks()
			check(t, quiet.chargeEach(t.Context()))
		})
	}
}
