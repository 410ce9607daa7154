package rule

import (
	"math"
	"slices"
	"time"
)

// maxInterned bounds the limits that a Decoder remembers.
const maxInterned = 1 << 15

// Decoder reads what [State.Append] wrote. The states that it gives share their
// limits. The zero value is ready, for one goroutine at a time.
type Decoder struct {
	limits map[string]*Limit  // by their stored form
	plans  map[string]*Policy // own limits, likewise
}

// Read replaces s with the state in body, which was written at the instant written on
// the reader's clock. It keeps no view of body. After an error, s is the zero State.
func (d *Decoder) Read(body []byte, written time.Duration, s *State) error {
	r := newReader(body, written)
	*s = State{Origin: written + time.Duration(r.uint64())}
	for len(r.rest) > 0 {
		switch tag := r.rest[0]; {
		case tag >= byte(Fixed) && tag <= tagAnchored:
			d.readCounter(&r, s)
		case tag == tagRecord:
			r.byte()
			s.SetRecord(r.record())
		case tag >= tagLedger && tag <= tagLockStamp:
			d.readDated(r.byte(), &r, s)
		default:
			r.fail("its section %d is unknown: a newer release may have written it", tag)
		}
	}
	if r.err != nil {
		*s = State{}
	}
	s.restoreTotals(r.written)
	return r.err
}

// readLimit gives nil after an error.
func (d *Decoder) readLimit(r *reader) *Limit {
	start := r.rest
	l := Limit{Kind: Kind(r.byte())}
	if l.Kind == tagAnchored {
		l.Kind, l.From = Calendar, r.number()
	}
	l.N = r.number()
	var zone []byte
	switch l.Kind {
	case Calendar:
		l.Unit = Unit(r.byte())
		zone = r.bytes(int(r.upTo(maxNameBytes)))
	case Token:
		l.Burst = r.number()
		fallthrough
	default:
		l.Per = time.Duration(r.round())
	}
	if r.err != nil {
		return nil
	}
	form := start[:len(start)-len(r.rest)]
	if known := d.limits[string(form)]; known != nil {
		return known
	}
	l.Zone = string(zone)
	if err := l.Check(); err != nil {
		r.fail("a limit: %v", err)
		return nil
	}
	return remember(&d.limits, string(form), new(l))
}

// remember adds to a bounded map. A full one loses one entry at random, and so slows by degrees.
func remember[T any](m *map[string]T, key string, value T) T {
	if *m == nil {
		*m = map[string]T{}
	}
	if len(*m) >= maxInterned {
		for victim := range *m {
			delete(*m, victim)
			break
		}
	}
	(*m)[key] = value
	return value
}

func (d *Decoder) readCounter(r *reader, s *State) {
	l := d.readLimit(r)
	switch {
	case l == nil:
	case l.N == 0:
		r.fail("a limit of 0 has a counter")
	case s.Find(l) != nil:
		r.fail("it counts %q twice", l)
	case s.Len() == MaxCounters:
		r.fail("it has more than %d counters", MaxCounters)
	case l.Kind == Concurrent:
		s.Add(Counter{Limit: l})
	default:
		r.counter(s.Add(Counter{Limit: l}))
	}
}

func (r *reader) counter(c *Counter) {
	c.Since = r.age()
	switch c.Limit.Kind {
	case Sliding:
		c.SetBatches(r.batches())
		return
	case Calendar:
		c.EndOrPart = r.round()
	case Token, Leaky:
		c.EndOrPart = r.upTo(int64(c.Limit.Per) - 1)
	}
	c.Used = r.number()
}

func (r *reader) batches() []Batch {
	batches := make([]Batch, r.upTo(MaxSlidingBatches))
	for i := range batches {
		batches[i] = Batch{At: r.age() + MaxLease, Units: r.number()}
		if batches[i].Units == 0 || i > 0 && batches[i].At < batches[i-1].At {
			r.fail("a sliding window's charges are out of order, or empty")
		}
	}
	return batches
}

func (r *reader) record() Record {
	record := Record{Until: r.end(), Clear: r.end(), Offences: int32(r.upTo(math.MaxInt32)), ByHand: r.flag()}
	if record.Until > record.Clear {
		r.fail("a lock outlasts its record")
	}
	return record
}

// ReadSlot adds what [State.AppendSlot] wrote to a state that a [Decoder] gave. Slots
// may come in any order. Those of a limit that the state does not count are ignored.
func (s *State) ReadSlot(slot uint64, body []byte, written time.Duration) error {
	r := newReader(body, written)
	for len(r.rest) > 0 {
		l := Limit{Kind: Kind(r.byte())}
		if l.Kind != Concurrent {
			r.fail("a slot's section %d is unknown: a newer release may have written it", l.Kind)
		}
		l.Per = time.Duration(r.round())
		m := Batch{At: r.age(), Units: r.upTo(maxSlots), Slot: slot}
		switch c := s.Find(&l); {
		case r.err != nil || c == nil:
		case m.Units == 0:
			r.fail("a slot is empty")
		default:
			c.putSlot(m)
			// A copy may still list slots whose ttl has run out. Trimming seldom keeps this cheap.
			if c.detail.slots.count >= 2*MaxHolders {
				all := slices.SortedFunc(c.detail.slots.all, compareBatches)
				c.SetBatches(all[len(all)-MaxHolders:])
			}
		}
	}
	return r.err
}
