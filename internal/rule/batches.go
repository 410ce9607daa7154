package rule

import (
	"slices"
	"time"
)

// Batch is usage that is freed one period after At. A sliding window gathers each
// tenth of its period in one batch; a Concurrent limit has one for each holder.
type Batch struct {
	At    time.Duration
	Units int64
	Slot  uint64 // Concurrent: whose it is
}

// MaxSlidingBatches bounds the batches of a sliding window, however its period rounds.
const MaxSlidingBatches = 24

// Batches lists the batches that are not yet freed, oldest first.
func (c *Counter) Batches(now Now) []Batch {
	if c.detail == nil {
		return nil
	}
	batches := c.detail.batches
	if t := c.holders(); t != nil {
		batches = slices.AppendSeq(make([]Batch, 0, t.count), t.all)
	}
	for len(batches) > 0 && c.freed(batches[0], now) {
		batches = batches[1:]
	}
	return batches
}

func (c *Counter) freed(m Batch, now Now) bool { return m.At+c.Limit.Per <= now.Mono }

// SetBatches replaces the batches, which are in order, and takes them over.
func (c *Counter) SetBatches(batches []Batch) {
	if c.Limit.Kind == Concurrent {
		c.detail = nil
		for _, m := range batches {
			c.putSlot(m)
		}
		return
	}
	if c.detail == nil {
		c.detail = &detail{}
	}
	c.detail.batches, c.Used = batches, sumUnits(batches)
}

func sumUnits(batches []Batch) (sum int64) {
	for _, m := range batches {
		sum = plus(sum, m.Units)
	}
	return sum
}

func (c *Counter) readBatches(now Now) (used int64, free time.Duration) {
	live := c.Batches(now)
	if len(live) == 0 {
		return 0, 0
	}
	if used = c.Used; len(live) < len(c.detail.batches) {
		used = sumUnits(live)
	}
	return used, now.Until(live[len(live)-1].At + c.Limit.Per)
}

func (c *Counter) waitBatches(quota int64, now Now, units int64) time.Duration {
	rounds := (units - 1) / quota
	mayStay := quota - (units - rounds*quota)
	var wait time.Duration
	if c.Limit.Kind == Concurrent {
		wait = c.slotsFallTo(mayStay, now)
	} else if used, _ := c.readBatches(now); used > mayStay {
		for _, m := range slices.Backward(c.Batches(now)) {
			if mayStay -= m.Units; mayStay < 0 {
				wait = now.Until(m.At + c.Limit.Per)
				break
			}
		}
	}
	return plus(wait, times(rounds, c.Limit.Per))
}

// compact forgets the freed batches, reusing their room.
func (c *Counter) compact(now Now) []Batch {
	if c.detail == nil {
		c.SetBatches(nil)
	}
	if live := c.Batches(now); len(live) < len(c.detail.batches) {
		c.SetBatches(append(c.detail.batches[:0], live...))
	}
	return c.detail.batches
}

// lastJoin is the last instant at which a charge joins the newest batch.
func (c *Counter) lastJoin() time.Duration {
	return c.Since + max(c.Limit.Per/10-1, 0)
}

func (c *Counter) chargeSliding(now Now, cost int64) {
	batches := c.compact(now)
	if len(batches) == 0 || now.Mono > c.lastJoin() && len(batches) < MaxSlidingBatches {
		batches = append(batches, Batch{At: now.Mono})
		c.detail.batches, c.Since = batches, now.Mono
	}
	newest := &batches[len(batches)-1]
	newest.At, newest.Units = max(newest.At, now.Mono), plus(newest.Units, cost)
	c.Used = plus(c.Used, cost)
}

// refundSliding leaves alone a charge older than the period: its batch may be gone
// already, and the next one is not its to take from.
func (c *Counter) refundSliding(now Now, at time.Duration, units int64) {
	batches := c.compact(now)
	i := slices.IndexFunc(batches, func(m Batch) bool { return m.At >= at })
	if i < 0 || at+c.Limit.Per <= now.Mono {
		return
	}
	if batches[i].Units -= units; batches[i].Units <= 0 {
		if i == len(batches)-1 {
			c.Since = now.Mono - c.Limit.Per // the batch before is closed: begin a new one
		}
		batches = slices.Delete(batches, i, i+1)
	}
	c.SetBatches(batches)
}

// lowerSliding takes from the newest batches first.
func (c *Counter) lowerSliding(now Now, units int64) {
	batches := c.compact(now)
	for len(batches) > 0 && batches[len(batches)-1].Units <= units {
		units, batches = units-batches[len(batches)-1].Units, batches[:len(batches)-1]
		c.Since = now.Mono - c.Limit.Per // the batch before is closed: begin a new one
	}
	if len(batches) > 0 {
		batches[len(batches)-1].Units -= units
	}
	c.SetBatches(batches)
}
