package rule

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringfence/ringfence/internal/state"
)

// afterAFailedAttempt has a primary on which id 1 was admitted, settled to 0 and released. The other
// writer has heard nothing of the id, or only of its admission.
func afterAFailedAttempt(t *testing.T, limits []string, test func(primary, other *key)) {
	for name, heard := range map[string]bool{"a stranger": false, "an old copy": true} {
		t.Run(name, func(t *testing.T) {
			primary := newKey(t, limits...).writer(1)
			failed, other := primary.passOnce(1, 7), primary.stranger(2)
			if heard {
				other = primary.fork().writer(2)
			}
			primary.after(sec).settle(failed, 0)
			primary.release(failed)
			test(primary.after(sec), other.after(3*sec))
		})
	}
}

func bothWays(a, b *key) []*key { return append(meetings(a, b), meetings(b, a)...) }

func TestARetryElsewhereReleasesTheSlotsOfATryWhoseAnswerWasLost(t *testing.T) {
	afterAFailedAttempt(t, []string{"100 concurrent ttl 1h", "100/h"}, func(primary, other *key) {
		primary.passOnce(1, 7)
		other.release(other.passOnce(1, 7))
		for _, k := range bothWays(primary.after(sec), other) {
			k.wantUsed(0)
		}
	})
}

func TestARetryElsewhereKeepsItsSlotsUntilItReleasesThem(t *testing.T) {
	afterAFailedAttempt(t, []string{"100 concurrent ttl 1h", "100/h"}, func(primary, other *key) {
		retry := other.passOnce(1, 7)
		for _, k := range bothWays(primary.after(sec), other) {
			k.wantUsed(7)
			k.wantRenewed(retry, true)
			k.release(retry)
			k.wantUsed(0)
		}
	})
}

func TestARetryElsewhereIsChargedItsEstimate(t *testing.T) {
	afterAFailedAttempt(t, []string{"100/h"}, func(primary, other *key) {
		other.passOnce(1, 7)
		for _, k := range bothWays(primary.after(sec), other) {
			k.wantUsed(7)
		}
	})
}

func TestARetryElsewhereRefundsATryWhoseAnswerWasLost(t *testing.T) {
	afterAFailedAttempt(t, []string{"100/h"}, func(primary, other *key) {
		primary.passOnce(1, 7)
		other.settle(other.passOnce(1, 7), 0)
		for _, k := range bothWays(primary.after(sec), other) {
			k.wantUsed(0)
		}
	})
}

func TestSlotsThatAreTakenAgainOutlastTheirHoldersRenewal(t *testing.T) {
	afterAFailedAttempt(t, []string{"100 concurrent ttl 1m", "100/h"}, func(primary, other *key) {
		retry := other.passOnce(1, 7)
		other.at(40*sec).wantRenewed(retry, true)
		for _, k := range bothWays(primary.at(40*sec), other) {
			k.at(99 * sec).wantUsed(7)
			k.at(100 * sec).wantUsed(0)
		}
	})
}

func TestSlotsThatAResetHasErasedDisplaceNoOthers(t *testing.T) {
	primary := newKey(t, "100 concurrent ttl 1h").writer(1)
	primary.passOnce(1, 7)
	primary.after(sec).reset()
	other := primary.stranger(2).after(sec)
	other.passOnce(1, 7)
	merged(other, primary).wantUsed(7)
}

func TestALateReleaseDoesNotRefundARetryElsewhere(t *testing.T) {
	primary := newKey(t, "100/h", "100 concurrent ttl 1h").writer(1)
	failed, other := primary.passOnce(1, 7), primary.stranger(2)
	primary.after(sec).settle(failed, 0)
	other.after(2*sec).passOnce(1, 7)
	primary.after(2 * sec).release(failed)
	for _, k := range bothWays(primary, other.after(sec)) {
		k.wantUsed(7)
	}
}

func TestALateSettleDoesNotFreeTheSlotsOfARetryElsewhere(t *testing.T) {
	primary := newKey(t, "100 concurrent ttl 1h", "100/h").writer(1)
	first, other := primary.passOnce(1, 7), primary.stranger(2)
	primary.after(sec).release(first)
	other.after(2*sec).passOnce(1, 7)
	primary.after(2*sec).settle(first, 3)
	for _, k := range bothWays(primary, other.after(sec)) {
		k.wantUsed(7)
	}
}

func TestAnEarlierAttemptCannotEndALaterOne(t *testing.T) {
	k := newKey(t, "100 concurrent ttl 1h", "100/h").writer(1)
	first, second := k.passOnce(1, 7), k.after(sec).passOnce(1, 7)
	k.settle(first, 0)
	k.release(first)
	k.after(sec).passOnce(1, 7)
	k.after(sec).settle(second, 0)
	k.release(second)
	k.wantUsed(7)
	k.tier("100/h").wantUsed(7)
}

func TestAnAttemptThatWasSettledToNothingKeepsItsSlots(t *testing.T) {
	k := newKey(t, "100 concurrent ttl 1h", "100/h").writer(1)
	first := k.passOnce(1, 7)
	unaware := k.fork().writer(2)
	k.settle(first, 0)
	second := k.after(sec).passOnce(1, 7)
	unaware.after(sec).release(second)
	merged(k, unaware).wantUsed(7)
	k.release(second)
	k.wantUsed(7)
}

func TestAttemptsKeepTheirOrderOnAWriterWhoseClockIsBehind(t *testing.T) {
	k := newKey(t, "100 concurrent ttl 1h", "100/h").writer(1).after(time.Hour)
	first := k.passOnce(1, 7)
	k.after(time.Minute).passOnce(1, 7)
	k.state.Clock, k.now.Stamp = 0, 0
	k.writer(2).now.Wall -= int64(2 * time.Minute)
	k.settle(first, 0)
	k.release(first)
	k.wantUsed(0)
	k.tier("100/h").wantUsed(0)
}

// One caller tries an id again and again, on any side, and loses some answers. What it last said stands.
func TestRetriesOfAnIDEndAsInOneProcess(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSplit(t, newKey(t, "10000 concurrent ttl 1h", "10000/h"))
		var last state.Admission
		for range rapid.IntRange(1, 5).Draw(t, "attempts") {
			if last.Attempt != 0 {
				s.step(sec).settle(last, 0)
				s.step(sec).release(last)
			}
			for range rapid.IntRange(1, 3).Draw(t, "tries") {
				last = s.step(sec).passOnce(1, 7)
			}
		}
		s.step(sec).release(last)
		cost := rapid.SampledFrom([]int64{0, 3, 7}).Draw(t, "cost")
		if cost != 7 {
			s.step(sec).settle(last, cost)
		}
		sum := s.sides[0].stranger(1000)
		for _, k := range rapid.Permutation(append(s.copies, s.sides[:]...)).Draw(t, "order") {
			sum.takeState(k).takeCharges(k).repair()
		}
		sum.wantUsed(0)
		sum.tier("10000/h").wantUsed(cost)
	})
}

func TestEachRoundThatLacksSlotsTakesThemAgain(t *testing.T) {
	k := newKey(t, "100 concurrent ttl 1h", "100/h").writer(1)
	first := k.passOnce(1, 7)
	unaware := k.fork().writer(2)
	k.settle(first, 0)
	unaware.after(sec).release(k.after(sec).passOnce(1, 7))
	k.after(sec).passOnce(1, 7)
	merged(k, unaware).wantUsed(14)
}
