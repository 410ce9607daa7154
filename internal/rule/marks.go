package rule

import (
	"slices"
	"time"
)

// Mark is usage that is freed one period after At. A sliding window gathers each
// tenth of its period in one mark; a Concurrent limit has one for each holder.
type Mark struct {
	At    time.Duration
	Units int64
	Slot  uint64 // Concurrent: whose it is
}

// MaxSlidingMarks bounds the marks of a sliding window, however its period rounds.
const MaxSlidingMarks = 24

// Marks lists the marks that are not yet freed, oldest first.
func (c *Counter) Marks(now Now) []Mark {
	if c.detail == nil {
		return nil
	}
	marks := c.detail.marks
	if t := c.holders(); t != nil {
		marks = slices.AppendSeq(make([]Mark, 0, t.count), t.all)
	}
	for len(marks) > 0 && c.freed(marks[0], now) {
		marks = marks[1:]
	}
	return marks
}

func (c *Counter) freed(m Mark, now Now) bool { return m.At+c.Limit.Per <= now.Mono }

// SetMarks replaces the marks, which are in order, and takes them over.
func (c *Counter) SetMarks(marks []Mark) {
	if c.Limit.Kind == Concurrent {
		c.detail = nil
		for _, m := range marks {
			c.putSlot(m)
		}
		return
	}
	if c.detail == nil {
		c.detail = &detail{}
	}
	c.detail.marks, c.Used = marks, sumUnits(marks)
}

func sumUnits(marks []Mark) (sum int64) {
	for _, m := range marks {
		sum = plus(sum, m.Units)
	}
	return sum
}

func (c *Counter) readMarks(now Now) (used int64, free time.Duration) {
	live := c.Marks(now)
	if len(live) == 0 {
		return 0, 0
	}
	if used = c.Used; len(live) < len(c.detail.marks) {
		used = sumUnits(live)
	}
	return used, now.Until(live[len(live)-1].At + c.Limit.Per)
}

func (c *Counter) waitMarks(quota int64, now Now, units int64) time.Duration {
	rounds := (units - 1) / quota
	mayStay := quota - (units - rounds*quota)
	var wait time.Duration
	if c.Limit.Kind == Concurrent {
		wait = c.slotsFallTo(mayStay, now)
	} else if used, _ := c.readMarks(now); used > mayStay {
		for _, m := range slices.Backward(c.Marks(now)) {
			if mayStay -= m.Units; mayStay < 0 {
				wait = now.Until(m.At + c.Limit.Per)
				break
			}
		}
	}
	return plus(wait, times(rounds, c.Limit.Per))
}

// compact forgets the freed marks, reusing their room.
func (c *Counter) compact(now Now) []Mark {
	if c.detail == nil {
		c.SetMarks(nil)
	}
	if live := c.Marks(now); len(live) < len(c.detail.marks) {
		c.SetMarks(append(c.detail.marks[:0], live...))
	}
	return c.detail.marks
}

// lastJoin is the last instant at which a charge joins the newest mark.
func (c *Counter) lastJoin() time.Duration {
	return c.Since + max(c.Limit.Per/10-1, 0)
}

func (c *Counter) chargeSliding(now Now, cost int64) {
	marks := c.compact(now)
	if len(marks) == 0 || now.Mono > c.lastJoin() && len(marks) < MaxSlidingMarks {
		marks = append(marks, Mark{At: now.Mono})
		c.detail.marks, c.Since = marks, now.Mono
	}
	newest := &marks[len(marks)-1]
	newest.At, newest.Units = max(newest.At, now.Mono), plus(newest.Units, cost)
	c.Used = plus(c.Used, cost)
}

// refundSliding leaves alone a charge older than the period: its mark may be gone
// already, and the next one is not its to take from.
func (c *Counter) refundSliding(now Now, at time.Duration, units int64) {
	marks := c.compact(now)
	i := slices.IndexFunc(marks, func(m Mark) bool { return m.At >= at })
	if i < 0 || at+c.Limit.Per <= now.Mono {
		return
	}
	if marks[i].Units -= units; marks[i].Units <= 0 {
		if i == len(marks)-1 {
			c.Since = now.Mono - c.Limit.Per // the mark before is closed: begin a new one
		}
		marks = slices.Delete(marks, i, i+1)
	}
	c.SetMarks(marks)
}

// lowerSliding takes from the newest marks first.
func (c *Counter) lowerSliding(now Now, units int64) {
	marks := c.compact(now)
	for len(marks) > 0 && marks[len(marks)-1].Units <= units {
		units, marks = units-marks[len(marks)-1].Units, marks[:len(marks)-1]
		c.Since = now.Mono - c.Limit.Per // the mark before is closed: begin a new one
	}
	if len(marks) > 0 {
		marks[len(marks)-1].Units -= units
	}
	c.SetMarks(marks)
}
