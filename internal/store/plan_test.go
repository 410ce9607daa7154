package store

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

func (r *rig) setLimit(limit string, d time.Duration) {
	r.pass(time.Second)
	r.do(Call{Op: OpSetLimits, Key: "k", For: d, More: &More{Limits: newPolicy(r.t, spec.PolicySpec{}, limit)}})
	r.pass(time.Second)
}

func TestUsageUnderLimitsForATimeStaysOutOfThoseThatReturn(t *testing.T) {
	for _, timed := range []string{"7000/month from 2026-01-10", "7000/month"} {
		for name, end := range map[string]func(*rig){
			"ended":    func(*rig) {},
			"replaced": func(r *rig) { r.setLimit("9000/month from 2026-01-20", time.Hour) },
		} {
			t.Run(timed+", "+name, func(t *testing.T) {
				p := newPair(t, Config{}, "1000/month")
				p.setLimit("5000/month from 2026-01-15", spec.Forever)
				p.do(allowN("k", 10))
				p.setLimit(timed, time.Hour)
				p.do(allowN("k", 7))
				end(p.rig)
				p.pass(48 * time.Hour)
				p.do(allowN("k", 1))
				p.send()
				p.wantUsed("k", 11)
				p.backup.lead().wantUsed("k", 11)
				p.merge(p.snapshot())
				p.wantUsed("k", 11)
			})
		}
	}
}

// A fallback with no copy charges the policy's limit, whose windows are those of one of the plans. What it sent,
// or any older copy, may arrive again.
func TestUsageStaysWithThePlanInForceWhenItWasCharged(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng, p := rand.New(rand.NewPCG(seed, 0)), newPair(t, Config{}, "1000/month")
			plans := []string{"5000/month", "5000/month from 2026-01-10", "5000/month from 2026-01-15", "5000/month from 2026-01-20"}
			used, sent := map[string]int64{}, []snapshot(nil)
			lasting, timed, ends := plans[0], "", int64(0)
			inForce := func() string {
				if p.now.Wall < ends {
					return timed
				}
				return lasting
			}
			for range 40 {
				switch p.pass(time.Second); rng.IntN(8) {
				case 0:
					lasting, ends = plans[rng.IntN(len(plans))], 0
					p.setLimit(lasting, spec.Forever)
				case 1, 2:
					timed, ends = plans[rng.IntN(len(plans))], p.now.Wall+int64(time.Second+time.Hour)
					p.setLimit(timed, time.Hour)
				case 3:
					p.pass(3 * time.Hour)
				case 4:
					apart := p.beside(Config{})
					apart.fallBack(allowN("k", 1))
					d, _, _ := apart.CutOwed(somePartition, p.now.Mono)
					sent = append(sent, snapshot{d.Records, p.now.Mono})
					p.merge(sent[len(sent)-1])
					used[inForce()]++
				case 5:
					sent = append(sent, p.snapshot())
					p.merge(sent[rng.IntN(len(sent))])
				default:
					p.do(allowN("k", 10))
					used[inForce()] += 10
				}
				p.send()
				p.wantUsed("k", used[inForce()])
			}
			p.backup.lead().wantUsed("k", used[inForce()])
		})
	}
}

func TestAFallbacksChargeCountsOnceInAPlansFixedAndCalendarLimits(t *testing.T) {
	for _, policy := range [][]string{{"1000/day", "1000/day Asia/Tokyo"}, {"1000/day Asia/Tokyo", "1000/day"}} {
		for _, plan := range [][]string{{"50/day Europe/Paris", "50/day"}, {"50/day", "50/day Europe/Paris"}} {
			t.Run(fmt.Sprint(policy, plan), func(t *testing.T) {
				r := newRig(t, Config{}, policy...).lead()
				r.do(Call{Op: OpSetLimits, Key: "k", For: spec.Forever, More: &More{Limits: newPolicy(t, spec.PolicySpec{}, plan...)}})
				r.pass(time.Second)
				apart := r.beside(Config{})
				for _, want := range []int64{3, 6} {
					apart.fallBack(allowN("k", 3))
					apart.deliver(r)
					r.merge(r.snapshot())
					if usage := r.status("k").Usage; usage[0].Used != want || usage[1].Used != want {
						t.Errorf("the key has used %d and %d, want %d of each limit", usage[0].Used, usage[1].Used, want)
					}
				}
			})
		}
	}
}
