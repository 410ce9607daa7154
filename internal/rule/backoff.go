package rule

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// A key backs off as TCP does: its rates fall by a fixed part, once for each burst of reports, and then grow. They grow
// slowly up to where they fell from, which is near what the upstream can take, and ever faster beyond that.
//
// A lower quota alone does not slow a key that has much of its window or its burst left. So when a
// report follows a charge that was made under the lower rates, those are paced as well.

const (
	backoffFactor = 0.7
	minRate       = 0.01
	// stepsToTop is how many steps the rates take to get back to where they fell from.
	stepsToTop = 16
	// A step is a tenth of the period of the key's pace, within these bounds. It is also how long a burst of reports lasts.
	minStep, maxStep = time.Second, 6 * time.Second
)

// grown is what a rate has come to, so many steps after its fall.
func grown(rate float64, steps int64) float64 {
	x := float64(steps) / stepsToTop
	past := max(x-1, 0)
	return min(rate+(rate/backoffFactor-rate)*x+past*past, 1)
}

// RateOf is the part of the key's rates that is in force.
func RateOf(s *state.State, now state.Now) float64 {
	if s.Registers == nil || s.Registers.Backoff == nil {
		return 1
	}
	b := s.Registers.Backoff
	return grown(b.Rate, int64(max(spec.Plus(now.Mono, -b.From), 0)/b.Step))
}

// recovered is the instant at which the rates are whole again.
func recovered(b *state.Backoff) time.Duration {
	var steps int64
	for grown(b.Rate, steps) < 1 {
		steps++
	}
	return spec.Plus(b.From, spec.Times(steps, b.Step))
}

// Backoff takes a report that the key's upstream is overloaded, and reports whether that has changed anything.
func Backoff(s *state.State, p *spec.Policy, now state.Now) (changed bool) {
	rate := RateOf(s, now)
	b := state.Backoff{Rate: max(rate*backoffFactor, minRate), Step: minStep}
	for _, m := range LimitsOf(s, p, now).of.Paces() {
		b.Step = max(b.Step, min(m.Period()/10, maxStep))
	}
	b.From = now.After(max(b.Step, HoldsOf(s, p, now).PausedFor))
	if rate < 1 {
		last := s.Registers.Backoff
		paced := last.Paced || chargedSince(s, last.Stamp)
		if now.Mono < last.From {
			if paced == last.Paced {
				return false
			}
			b = *last
		}
		b.Paced = paced
	}
	putBackoff(s, b, now)
	return true
}

func chargedSince(s *state.State, stamp state.Stamp) bool {
	return slices.ContainsFunc(s.Counters, func(c state.Counter) bool {
		return slices.ContainsFunc(c.Cells, func(cell state.Cell) bool { return cell.Seq > stamp })
	})
}

func putBackoff(s *state.State, b state.Backoff, now state.Now) {
	r := s.Register()
	if b.Register = (state.Register{Stamp: now.Stamp, Keep: recovered(&b)}); r.Backoff != nil {
		b.Keep = max(b.Keep, min(r.Backoff.Keep, now.After(day)))
	}
	r.Backoff = &b
}

// growAfter has the rates stay as they are for d. A key that is paused learns nothing of its upstream.
func growAfter(s *state.State, d time.Duration, now state.Now) {
	if rate := RateOf(s, now); rate < 1 {
		b := *s.Registers.Backoff
		b.Rate, b.From = rate, now.After(max(d, min(now.Until(b.From), b.Step)))
		putBackoff(s, b, now)
	}
}

// endBackoff corrects a denial for the growth of the rates.
func (l Limits) endBackoff(s *state.State, p *spec.Policy, ask *Ask, now state.Now, v *Verdict) {
	b := s.Registers.Backoff
	v.RepeatsFor = min(v.RepeatsFor, spec.Plus(now.Until(b.From), b.Step-max(spec.Plus(now.Mono, -b.From), 0)%b.Step))
	giveWay(s, p, l.of.Meters, ask, now.Until(recovered(b)), now, v)
}
