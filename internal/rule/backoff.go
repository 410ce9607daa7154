package rule

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// A key backs off much as TCP's CUBIC does. Its rates fall by a fixed part, once for each burst of reports. They grow
// back along a cubic that is flat at the top which they fell from, near what the upstream can take, and steep beyond it.
//
// An upstream whose own window is spent refuses everything for a while, and the rates fall again and again. Those falls
// say nothing more of what it can take, so they leave the top as it is, and are made up for within seconds.
//
// A lower quota alone does not slow a key that has much of its window or its burst left. So when a
// report follows a charge that was made under the lower rates, those are paced as well.

const (
	backoffFactor = 0.7
	minRate       = 0.01
	// A burst of reports lasts one step, and the rates change once in each, by no more than fastestGrowth.
	backoffStep   = time.Second
	fastestGrowth = 1.25
	// topDecay lowers a top that the rates cannot get near, in case the upstream has really become slower.
	topDecay = 0.97
	// The way back from a first fall takes two periods of the key's pace, within these bounds.
	minSpan, maxSpan = 20 * time.Second, 2 * time.Minute
)

// grown is what the rates have come to, so many steps after they began to grow.
func grown(b *state.Backoff, steps int) float64 {
	x := float64(steps)*float64(backoffStep)/float64(b.Span) - math.Cbrt(b.Top)
	steepness := 1 - backoffFactor
	if x > 0 {
		steepness = 1
	}
	return min(max(b.Top+steepness*x*x*x, b.Rate), b.Rate*math.Pow(fastestGrowth, float64(steps)), 1)
}

// maxSteps is above what any backoff lasts.
const maxSteps = 1 << 13

func stepsOf(b *state.Backoff, now state.Now) int {
	return int(min(max(spec.Plus(now.Mono, -b.From), 0)/backoffStep, maxSteps))
}

// RateOf is the part of the key's rates that is in force.
func RateOf(s *state.State, now state.Now) float64 {
	if s.Registers == nil || s.Registers.Backoff == nil {
		return 1
	}
	return grown(s.Registers.Backoff, stepsOf(s.Registers.Backoff, now))
}

// slow gives the meters of some limits at the rate that a backoff has come to.
func slow(limits *spec.Policy, b *state.Backoff, rate float64) (meters, pacers []*spec.Meter) {
	if !b.Paced {
		return limits.Slowed(rate, rate).Meters, nil
	}
	// A sliding window that is lowered below what it holds stops the key, and repeats that gap in every later period.
	slowed := limits.Slowed(rate, max(rate, min(b.Top, backoffFactor)))
	return slowed.Meters, slowed.Pacers
}

// recovered is the instant at which the rates are whole again.
func recovered(b *state.Backoff) time.Duration {
	return spec.Plus(b.From, time.Duration(sort.Search(maxSteps, func(steps int) bool { return grown(b, steps) == 1 }))*backoffStep)
}

// Backoff takes a report that the key's upstream is overloaded, and reports whether that has changed anything.
func Backoff(s *state.State, p *spec.Policy, now state.Now) (changed bool) {
	rate := RateOf(s, now)
	b := state.Backoff{Rate: max(rate*backoffFactor, minRate), Top: rate, Span: minSpan}
	for _, m := range LimitsOf(s, p, now).of.Paces() {
		b.Span = max(b.Span, min(2*m.Period(), maxSpan))
	}
	b.From = now.After(max(backoffStep, HoldsOf(s, p, now).PausedFor))
	if rate < 1 {
		last := s.Registers.Backoff
		paced := last.Paced || chargedSince(s, last.Stamp)
		switch {
		case now.Mono < last.From && paced == last.Paced:
			return false
		case now.Mono < last.From:
			b = *last
		case rate == last.Rate && last.Top == 1:
			b.Top = max(b.Rate, 0.5) // the whole rate was never seen to be taken, so TCP's first guess is as good as any
		case rate == last.Rate:
			b.Top = last.Top
		case rate < last.Top/4:
			b.Top = last.Top * topDecay
		}
		b.Paced = paced
	}
	b.Top = max(b.Top, b.Rate)
	putBackoff(s, b, now)
	return true
}

func chargedSince(s *state.State, stamp state.Stamp) bool {
	return slices.ContainsFunc(s.Counters, func(c state.Counter) bool {
		return slices.ContainsFunc(c.Cells, func(cell state.Cell) bool { return cell.Seq > stamp })
	})
}

// putBackoff keeps it for as long as the one that it replaces would have lasted, but for a pause.
func putBackoff(s *state.State, b state.Backoff, now state.Now) {
	r := s.Register()
	if b.Register = (state.Register{Stamp: now.Stamp, Keep: recovered(&b)}); r.Backoff != nil {
		b.Keep = max(b.Keep, min(r.Backoff.Keep, now.After(day)))
	}
	r.Backoff = &b
}

// growAfter has rates that have just fallen wait out a pause of d, in which the key learns nothing of its upstream.
func growAfter(s *state.State, d time.Duration, now state.Now) {
	if last := s.Registers.Backoff; last != nil && now.Mono < last.From {
		b := *last
		b.From = now.After(max(d, min(now.Until(b.From), backoffStep)))
		now.Stamp = last.Stamp + 1 // it is the same fall, which a reset that has yet to arrive must still end
		putBackoff(s, b, now)
	}
}

// onlySlowed reports whether a request that is over a limit would pass but for a backoff, and so is no offence.
func (l Limits) onlySlowed(s *state.State, ask *Ask, now state.Now) bool {
	if RateOf(s, now) == 1 {
		return false
	}
	var whole Verdict
	weigh(s, l.of.Meters, ask, false, now, &whole)
	return whole.Reason == OK
}

// endBackoff corrects a denial for the growth of the rates.
func (l Limits) endBackoff(s *state.State, p *spec.Policy, ask *Ask, now state.Now, v *Verdict) {
	b := s.Registers.Backoff
	v.RepeatsFor = min(v.RepeatsFor, now.Until(spec.Plus(b.From, time.Duration(stepsOf(b, now)+1)*backoffStep)))
	if v.Reason == TooCostly { // unless it is within the whole quota and its grants
		var then Verdict
		if weigh(s, l.of.Meters, ask, false, now, &then); then.Reason != TooCostly {
			v.Reason = Limited
		}
	}
	giveWay(s, p, l.of.Meters, ask, now.Until(recovered(b)), now, v)
}
