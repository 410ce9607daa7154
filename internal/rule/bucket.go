package rule

import (
	"math"
	"math/bits"
	"time"
)

// Token and leaky buckets both store a level that charges raise and time drains.
// A token bucket admits while the level stays within its burst; a leaky bucket
// only when the level is zero.

// level is whole + part/Per units. It is exact, so no rate drifts.
type level struct{ whole, part int64 }

func (a level) less(b level) bool {
	return a.whole < b.whole || a.whole == b.whole && a.part < b.part
}

// minus stops at zero.
func (a level) minus(b level, per time.Duration) level {
	if a.less(b) {
		return level{}
	}
	if a.part < b.part {
		return level{a.whole - b.whole - 1, a.part - b.part + int64(per)}
	}
	return level{a.whole - b.whole, a.part - b.part}
}

// drained is how much leaves in d, at n for each per.
func drained(d time.Duration, n int64, per time.Duration) level {
	if d <= 0 {
		return level{}
	}
	if hi, lo := bits.Mul64(uint64(d), uint64(n)); hi < uint64(per) {
		if whole, part := bits.Div64(hi, lo, uint64(per)); whole <= math.MaxInt64 {
			return level{int64(whole), int64(part)}
		}
	}
	return level{math.MaxInt64, int64(per) - 1}
}

// drainTime is how long a takes to reach zero, rounded up to a nanosecond.
func (a level) drainTime(n int64, per time.Duration) time.Duration {
	if a == (level{}) {
		return 0
	}
	hi, lo := bits.Mul64(uint64(a.whole), uint64(per))
	lo, carry := bits.Add64(lo, uint64(a.part)+uint64(n)-1, 0)
	if hi += carry; hi >= uint64(n) {
		return Forever
	}
	d, _ := bits.Div64(hi, lo, uint64(n))
	return time.Duration(min(d, math.MaxInt64))
}

// rate is the faster of the caller's and the one last charged at. A higher tier
// so applies at once, and a bucket is empty for every tier by the time it is dropped.
func (c *Counter) rate(l *Limit) int64 { return max(l.N, c.Limit.N) }

func (c *Counter) level(l *Limit, now Now) level {
	return level{c.Used, c.EndOrPart}.minus(drained(now.Mono-c.Since, c.rate(l), l.Per), l.Per)
}

func (c *Counter) readBucket(l *Limit, now Now) (used int64, empty time.Duration) {
	a := c.level(l, now)
	return plus(a.whole, min(a.part, 1)), a.drainTime(c.rate(l), l.Per)
}

func (c *Counter) waitBucket(l *Limit, now Now, ahead, cost int64) time.Duration {
	excess := c.level(l, now)
	excess.whole = plus(excess.whole, ahead)
	if l.Kind == Token {
		excess = excess.minus(level{whole: l.Burst - cost}, l.Per)
	}
	return excess.drainTime(c.rate(l), l.Per)
}

// maxCatchUp is the most lateness made up for, so that a long pause ends in no flood.
const maxCatchUp = 10 * time.Millisecond

// firstFit is the earliest instant, at most late ago, at which a cost that fits now did.
func (c *Counter) firstFit(l *Limit, now Now, late time.Duration, cost int64) Now {
	at := Now{Mono: max(now.Mono-min(late, maxCatchUp), c.Since)}
	at.Mono = min(plus(at.Mono, c.waitBucket(l, at, 0, cost)), now.Mono)
	return at
}

func (c *Counter) chargeBucket(l *Limit, now Now, cost int64) {
	a := c.level(l, now)
	c.Used, c.EndOrPart, c.Since = plus(a.whole, cost), a.part, now.Mono
}

// refundBucket gives back no more than the charge still adds to the level. Once
// the bucket might have run dry, time has refunded the rest already.
func (c *Counter) refundBucket(now Now, r Receipt, at time.Duration, units int64) {
	n, per, age := c.Limit.N, c.Limit.Per, now.Mono-at
	standing := level{whole: r.Cost}.minus(drained(age, n, per), per)
	if backlog := drained(r.Backlog-age, n, per); standing.less(backlog) {
		standing = backlog
	}
	back := level{whole: units}
	if standing.less(back) {
		back = standing
	}
	a := c.level(c.Limit, now).minus(back, per)
	c.Used, c.EndOrPart, c.Since = a.whole, a.part, now.Mono
}
