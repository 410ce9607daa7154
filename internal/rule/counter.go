package rule

import "time"

// Counter is the usage of one limit. It stores what was used, not what is left,
// so that another quota applies to it at once.
type Counter struct {
	Limit *Limit // as last charged
	Used  int64
	// Since is when a window opened, when a bucket's level was taken, or when a
	// sliding window's newest batch was begun.
	Since time.Duration
	// EndOrPart is a calendar window's end in Unix nanoseconds, or the part of a unit
	// in a bucket, counted in 1/Per.
	EndOrPart int64
	detail    *detail
}

// detail is behind a pointer, to keep the counters that need none small.
type detail struct {
	batches []Batch // Sliding
	slots   *slots  // Concurrent
}

// gauge is a counter as one meter sees it now.
type gauge struct {
	used, remaining int64
	resetAfter      time.Duration // until nothing is used
}

// Live reports whether anything is still used.
func (c *Counter) Live(now Now) bool {
	if c.Limit.Kind == Token || c.Limit.Kind == Leaky {
		return c.level(c.Limit, now) != level{}
	}
	return c.lasts(now) > 0
}

// lasts is how long before nothing is used.
func (c *Counter) lasts(now Now) time.Duration {
	if c.Limit.Kind == Concurrent {
		return c.slotsLast(now)
	}
	return c.read(c.Limit, now).resetAfter
}

// read measures c, which may be nil, against l.
func (c *Counter) read(l *Limit, now Now) (g gauge) {
	switch {
	case c == nil:
	case l.Kind == Fixed || l.Kind == Calendar:
		g.used, g.resetAfter = c.readWindow(now)
	case l.Kind == Token || l.Kind == Leaky:
		g.used, g.resetAfter = c.readBucket(l, now)
	case l.Kind == Concurrent:
		g.used, g.resetAfter = c.readSlots(now)
	default:
		g.used, g.resetAfter = c.readBatches(now)
	}
	if l.Kind != Leaky || g.used == 0 {
		g.remaining = max(l.Quota()-g.used, 0)
	}
	return g
}

// wait is how long before cost can be charged to c, which may be nil, if a line
// of ahead units is served first. The cost is from 1 to the quota.
func (c *Counter) wait(m *Meter, now Now, ahead, cost int64) time.Duration {
	if c == nil {
		c = &Counter{Limit: &m.Limit}
	}
	switch m.Kind {
	case Fixed, Calendar:
		return c.waitWindow(m, now, plus(ahead, cost))
	case Token, Leaky:
		return c.waitBucket(&m.Limit, now, ahead, cost)
	default:
		return c.waitBatches(m.N, now, plus(ahead, cost))
	}
}

// charge adds a positive cost, whether or not it fits.
func (c *Counter) charge(m *Meter, now Now, cost int64, slot uint64) {
	switch m.Kind {
	case Fixed, Calendar:
		c.chargeWindow(m, now, cost)
	case Token, Leaky:
		c.chargeBucket(&m.Limit, now, cost)
	case Sliding:
		c.chargeSliding(now, cost)
	case Concurrent:
		c.takeSlots(now, cost, slot)
	}
	c.Limit = m.stored
}

// refund gives back units of the charge that r records, made at the instant at.
func (c *Counter) refund(now Now, r Receipt, at time.Duration, units int64) {
	switch c.Limit.Kind {
	case Fixed, Calendar:
		c.refundWindow(at, units)
	case Token, Leaky:
		c.refundBucket(now, r, at, units)
	case Sliding:
		c.refundSliding(now, at, units)
	}
}

// lower takes units off the usage, whenever they were charged.
func (c *Counter) lower(l *Limit, now Now, units int64) {
	switch l.Kind {
	case Fixed, Calendar:
		c.refundWindow(c.Since, units)
	case Token, Leaky:
		a := c.level(l, now).minus(level{whole: units}, l.Per)
		c.Used, c.EndOrPart, c.Since = a.whole, a.part, now.Mono
	case Sliding:
		c.lowerSliding(now, units)
	}
}
