package rule

import "time"

// Fixed and Calendar windows differ only in where they end. A window with nothing
// used is not open: the next charge opens another.

func (c *Counter) readWindow(now Now) (used int64, left time.Duration) {
	if c.Limit.Kind == Calendar {
		left = time.Duration(c.EndOrPart - now.Wall)
	} else {
		left = c.Since + c.Limit.Per - now.Mono
	}
	if left <= 0 || c.Used == 0 {
		return 0, 0
	}
	return c.Used, left
}

func (c *Counter) waitWindow(m *Meter, now Now, units int64) time.Duration {
	used, left := c.readWindow(now)
	room := max(m.N-used, 0)
	if units <= room {
		return 0
	}
	if used == 0 {
		left = m.windowOpenedAt(now)
	}
	return m.waitBeyond(left, units-room)
}

// waitBeyond is how long units wait that do not fit in a window with so long left.
func (m *Meter) waitBeyond(left time.Duration, units int64) time.Duration {
	length := m.Per
	if m.Kind == Calendar {
		length = m.Unit.shortest()
	}
	return plus(left, times((units-1)/m.N, length))
}

// windowOpenedAt is how long a window would last if it opened now.
func (m *Meter) windowOpenedAt(now Now) time.Duration {
	if m.Kind != Calendar {
		return m.Per
	}
	_, end := m.calendarSpan(now.Wall)
	return time.Duration(end - now.Wall)
}

func (c *Counter) chargeWindow(m *Meter, now Now, cost int64) {
	if used, _ := c.readWindow(now); used > 0 {
		c.Used = plus(used, cost)
		return
	}
	c.Used, c.Since = cost, now.Mono
	if m.Kind == Calendar {
		_, c.EndOrPart = m.calendarSpan(now.Wall)
	}
}

func (c *Counter) refundWindow(at time.Duration, units int64) {
	if at >= c.Since {
		c.Used = max(c.Used-units, 0)
	}
}
