package store

import (
	"errors"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// datedAnew is a call as its caller repeats it after Overtaken.
func datedAnew(op Op, by state.Stamp) Call {
	return Call{Op: op, Key: "k", More: &More{Dating: AsIssued, Issued: int64(state.StampAfter(by, 0))}}
}

func TestALiftThatIsOvertakenAgainIsNeverHalfMade(t *testing.T) {
	for name, test := range map[string]struct {
		hold, lift Op
		usedAfter  int64
	}{
		"Reset of a lock":  {OpLock, OpReset, 0},
		"Reset of a pause": {OpPause, OpReset, 0},
		"Unlock":           {OpLock, OpUnlock, 3},
		"Unpause":          {OpPause, OpUnpause, 3},
	} {
		begin := func(t *testing.T) (r *rig, lift Call, want func(time.Duration, int64)) {
			r = newRig(t, Config{}, "10/day").lead()
			r.do(allowN("k", 3))
			r.do(Call{Op: test.hold, Key: "k", For: time.Hour})
			lift = datedAnew(test.lift, state.Stamp(r.now.Wall))
			r.pass(time.Minute)
			return r, lift, func(held time.Duration, used int64) {
				t.Helper()
				if st := r.status("k"); st.LockedFor+st.PausedFor != held || st.Usage[0].Used != used {
					t.Fatalf("the key has %+v, want %v held and %d used", st, held, used)
				}
			}
		}
		t.Run(name+" is dated once more behind a hold", func(t *testing.T) {
			r, lift, want := begin(t)
			r.do(Call{Op: test.hold, Key: "k", For: time.Minute})
			_, err := r.run(lift)
			want(59*time.Minute, 3)
			overtaken, ok := errors.AsType[Overtaken](err)
			if !ok {
				t.Fatalf("got %v, want Overtaken", err)
			}
			r.do(datedAnew(test.lift, overtaken.By))
			want(0, test.usedAfter)
		})
		t.Run(name+" is covered by its like", func(t *testing.T) {
			r, lift, want := begin(t)
			r.do(datedAnew(test.lift, state.Stamp(r.now.Wall-int64(time.Minute))))
			r.do(allowN("k", 2))
			r.do(Call{Op: test.hold, Key: "k", For: time.Minute})
			r.do(lift)
			want(time.Minute, test.usedAfter+2)
		})
	}
}

func TestAResetThatWasHeldUpUndoesNoReleaseOfALaterSlot(t *testing.T) {
	p := newPair(t, Config{}, "10 concurrent ttl 1h")
	apart, issued := p.beside(Config{}).lead(), p.now.Wall
	p.pass(time.Second)
	ticket := apart.do(allowN("k", 3)).Verdict.Admission
	p.pass(time.Second)
	p.do(allowN("k", 1))
	p.do(correct(OpRelease, "k", ticket, 0))
	p.send()
	p.do(Call{Op: OpReset, Key: "k", More: &More{Issued: issued}})
	p.merge(apart.snapshot())
	p.send()
	p.wantUsed("k", 0)
	p.backup.lead().wantUsed("k", 0)
}

func TestLimitsThatWereHeldUpTakeInTheSameUsageOnBothCopies(t *testing.T) {
	p := newPair(t, Config{}, "1000/month")
	issued := p.now.Wall
	p.pass(time.Second)
	p.do(allowN("k", 7))
	own := newPolicy(t, spec.PolicySpec{}, "5000/month from 2026-01-15")
	p.do(Call{Op: OpSetLimits, Key: "k", For: spec.Forever, More: &More{Limits: own, Issued: issued}})
	p.send()
	p.backup.lead().wantUsed("k", 7)
	p.wantUsed("k", 7)
}
