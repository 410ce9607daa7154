// Package conformance is one table of tests that every limiter.Backend must pass.
//
// The tests run in real time, so that they work over real sockets. They use windows too
// long to end, and make things happen with Release, Settle and Reset.
package conformance

import (
	"testing"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

// Run runs every test, each on the backends that start returns for it. They must share
// one state, as the members of a cluster do; calls are spread over them. Each test has
// policy names of its own, so start may return the same backends every time.
func Run(t *testing.T, start func(*testing.T) []limiter.Backend) {
	for name, test := range map[string]func(*fixture){
		"Quota":                 quota,
		"ExactUnderContention":  exactUnderContention,
		"AllOrNothing":          allOrNothing,
		"Costs":                 costs,
		"KeysAndNamesStayApart": keysAndNamesStayApart,
		"Tiers":                 tiers,
		"AbsentLimitIsKept":     absentLimitIsKept,
		"Status":                status,
		"Reset":                 reset,
		"DryRun":                dryRun,
		"Penalty":               penalty,
		"LockAndUnlock":         lockAndUnlock,
		"Locks":                 locks,
		"LocksInPages":          locksInPages,
		"WaitWakesOnTime":       waitWakesOnTime,
		"WaitWakesOnReset":      waitWakesOnReset,
		"WaitWakesOnRefund":     waitWakesOnRefund,
		"WaitWeights":           waitWeights,
		"WaitCancel":            waitCancel,
		"WaitCancelRacesGrant":  waitCancelRacesGrant,
		"WaitFullLine":          waitFullLine,
		"WaitRefusedAtOnce":     waitRefusedAtOnce,
		"WaitEndedByLock":       waitEndedByLock,
		"AllowDoesNotJump":      allowDoesNotJump,
		"Slots":                 slots,
		"SlotsExpire":           slotsExpire,
		"SlotsUnderContention":  slotsUnderContention,
		"Settle":                settle,
		"SettleAfterReset":      settleAfterReset,
		"AllowAll":              allowAll,
		"AllowAllGivesBack":     allowAllGivesBack,

		"SettleRepeated":                settleRepeated,
		"Once":                          once,
		"OnceSharesItsCharge":           onceSharesItsCharge,
		"ChangesWithAnID":               changesWithAnID,
		"Unpause":                       unpause,
		"OnceGivenBack":                 onceGivenBack,
		"OnceWaits":                     onceWaits,
		"OnceNeedsAnID":                 onceNeedsAnID,
		"Tickets":                       tickets,
		"AlteredTickets":                alteredTickets,
		"Checks":                        checks,
		"AllowAllOffends":               allowAllOffends,
		"GivenBackIsNoOffence":          givenBackIsNoOffence,
		"ExhaustedKeySparesItsSiblings": exhaustedKeySparesItsSiblings,
		"Keys":                          keys,
		"Top":                           top,
		"AnchoredWindows":               anchoredWindows,

		"Charge":                 charge,
		"OwnLimits":              ownLimits,
		"NoOwnLimitsIsUnlimited": noOwnLimitsIsUnlimited,
		"OwnLimitsOfAnotherKind": ownLimitsOfAnotherKind,
		"OwnLimitsEnd":           ownLimitsEnd,
		"SetUsed":                setUsed,
		"Grant":                  grant,
		"Pause":                  pause,
		"PauseKeepsTheLine":      pauseKeepsTheLine,
		"ChangesAreNoticed":      changesAreNoticed,
		"ChangesWakeWaiters":     changesWakeWaiters,
		"LockedByHand":           lockedByHand,
		"Previous":               previous,
		"TopOfOwnDates":          topOfOwnDates,

		"Credits":          credits,
		"CreditsCountOnce": creditsCountOnce,
		"BadCredits":       badCredits,
		"Periods":          periods,

		"PerCall": perCall,
		"Backoff": backoff,
		"Renew":   renew,

		"BadChanges":           badChanges,
		"BadInput":             badInput,
		"EndedContext":         endedContext,
		"TooManyLimitsForAKey": tooManyLimitsForAKey,
	} {
		t.Run(name, func(t *testing.T) { test(&fixture{t, start(t)}) })
	}
}

const (
	// long is a period of which a test sees no end, and no whole unit drained.
	long = 1000 * time.Hour
	// patience is how long something that should happen at once may take.
	patience = 30 * time.Second
)

// counting has each algorithm that admits n at once and then no more.
func counting(n int64) map[string]limiter.Limit {
	sinceMidnight := int(time.Now().Unix() % 86400 / 3600 * 3600)
	whereItIsNoon := time.FixedZone("", 12*3600-sinceMidnight)
	return map[string]limiter.Limit{
		"fixed":    limiter.FixedWindow(n, long),
		"calendar": limiter.Calendar(n, limiter.Day, whereItIsNoon),
		"sliding":  limiter.SlidingWindow(n, long),
		"token":    limiter.TokenBucket(n, long, n),
	}
}

// algorithms has every algorithm. A cost of n exhausts each.
func algorithms(n int64) map[string]limiter.Limit {
	all := counting(n)
	all["leaky"], all["concurrent"] = limiter.LeakyBucket(n, long), limiter.Concurrent(n, long)
	return all
}
