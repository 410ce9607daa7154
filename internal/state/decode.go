package state

import (
	"bytes"
	"math"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ringfence/ringfence/internal/spec"
)

// maxInterned bounds the limits, and the plans, that a Decoder remembers.
const maxInterned = 1 << 12

// Decoder reads states. Those that it gives share their limits. The zero value is ready, for
// one goroutine at a time.
type Decoder struct {
	limits *simplelru.LRU[string, *spec.Limit] // by their encoding
	plans  *simplelru.LRU[string, *spec.Policy]

	// Most keys have the limit of the key before.
	last     *spec.Limit
	lastForm []byte
}

// Read replaces s with the state in body, whose instants count from at on the reader's
// clock. It keeps no view of body. After an error, s is a key never seen.
func (d *Decoder) Read(body []byte, at time.Duration, s *State) error {
	r := reader{all: body, at: max(at, -farthest)}
	s.Clear()
	s.Clock = Stamp(r.word() & math.MaxInt64)
	for r.left() > 0 {
		tag := r.byte()
		section := reader{all: r.text(math.MaxInt32), at: r.at}
		switch tag {
		case counterSection:
			d.readCounter(&section, s)
		case registersSection:
			all := s.Register()
			all.Reset, all.Unlocked, all.Unpaused = section.register(), section.register(), section.register()
			all.Plan, all.Timed = d.readPlan(&section), d.readPlan(&section)
		case holdSection:
			s.Register().Hold(section.hold())
		case creditSection:
			s.OpenAccount().PutCredit(section.credit())
		case billSection:
			d.readBill(&section, s)
		case archiveSection:
			d.readArchive(&section, s)
		case backoffSection:
			s.Register().Backoff = section.backoff()
		case overrideSection:
			s.Register().Override = section.override()
		}
		if section.err != nil {
			r.next, r.err = len(r.all), section.err
		}
	}
	if r.err != nil {
		s.Clear()
	}
	return r.err
}

func (d *Decoder) readCounter(r *reader, s *State) {
	l, flags := d.readLimit(r), r.byte()
	switch {
	case r.err != nil:
		return
	case l.IsBucket() && l.N == 0:
		r.fail("a bucket of 0 has a counter")
		return
	case len(s.Counters) == MaxMergedCounters || s.Find(l, flags&hasGrants != 0) != nil:
		r.fail("a key has too many counters, or one twice")
		return
	}
	c := s.Open(l, flags&hasGrants != 0)
	if flags&hasSet != 0 {
		c.Set = r.register()
	}
	for n := r.upTo(2 * MaxCells); n > 0 && r.err == nil; n-- {
		c.Put(r.cell(l, s.Clock))
	}
	if l.Kind != spec.Concurrent {
		return
	}
	if r.slots(s.Clock, c.Slots.Put); r.left() > 0 {
		r.slots(s.Clock, c.Slots.PutLapsed)
	}
}

func (r *reader) slots(clock Stamp, put func(Slot)) {
	for n := r.upTo(MaxHolders); n > 0 && r.err == nil; n-- {
		put(Slot{clock - Stamp(r.signed()), r.word(), r.word(), r.number(), r.past()})
	}
}

func (r *reader) cell(l *spec.Limit, clock Stamp) Cell {
	flags := r.byte()
	c := Cell{Window: clock - Stamp(r.signed()), Seq: clock - Stamp(r.signed()), Writer: r.word(), Units: r.signed()}
	if l.Kind == spec.Calendar {
		c.At = time.Duration(r.round())
	} else {
		c.At = r.past()
	}
	if flags&hasPart != 0 {
		c.Part = r.upTo(max(int64(l.Per)-1, 0))
	}
	if flags&hasKeep != 0 {
		c.Keep = time.Duration(r.round())
	}
	if flags&hasErased != 0 {
		c.Erased = Version{r.stamp(), r.signed()}
	}
	if flags&hasSpan != 0 {
		c.Span = time.Duration(r.signed())
	}
	if flags&hasPlan != 0 {
		c.Plan = r.stamp()
	}
	if c.Window <= 0 || c.Seq <= 0 || c.Seq > clock {
		r.fail("a cell has a stamp that cannot be")
	}
	return c
}

// readLimit gives nil after an error.
func (d *Decoder) readLimit(outer *reader) *spec.Limit {
	form := outer.text(spec.MaxLimitText)
	if d.last != nil && bytes.Equal(form, d.lastForm) {
		return d.last
	}
	l := interned(&d.limits, form, func() *spec.Limit {
		r := reader{all: form}
		kind := r.byte()
		l := spec.Limit{Kind: spec.Kind(kind &^ isPerCall), PerCall: kind&isPerCall != 0, N: r.number()}
		switch l.Kind {
		case spec.Calendar:
			l.Unit, l.From, l.Zone = spec.Unit(r.byte()), r.number(), string(r.text(spec.MaxNameBytes))
			if r.left() > 0 {
				l = l.Spanning(r.number())
				l.Overage, l.Rollover = r.number(), r.number()
			}
		case spec.Token:
			l.Per, l.Burst = time.Duration(r.round()), r.number()
		default:
			l.Per = time.Duration(r.round())
		}
		if r.err != nil || l.Check() != nil {
			return nil
		}
		return &l
	})
	if d.last, d.lastForm = l, append(d.lastForm[:0], form...); l == nil {
		outer.fail("a limit cannot be")
	}
	return l
}

// interned gives what read makes of a form, once for as long as it is remembered.
func interned[T any](cache **simplelru.LRU[string, *T], form []byte, read func() *T) *T {
	if *cache == nil {
		*cache, _ = simplelru.NewLRU[string, *T](maxInterned, nil) // a positive size cannot fail
	}
	value, known := (*cache).Get(string(form))
	if !known {
		value = read()
		(*cache).Add(string(form), value)
	}
	return value
}

func (r *reader) register() (reg Register) {
	if reg.Stamp = r.stamp(); reg.Stamp != 0 {
		reg.Keep = r.instant()
	}
	return reg
}

func (d *Decoder) readPlan(outer *reader) Plan {
	p := Plan{Register: outer.register(), Ends: outer.number()}
	form := outer.text(math.MaxInt32)
	if len(form) == 0 {
		return p
	}
	p.Limits = interned(&d.plans, form, func() *spec.Policy {
		r := reader{all: form}
		var limits []spec.Limit
		for range r.upTo(spec.MaxLimits) {
			if l := d.readLimit(&r); l != nil {
				limits = append(limits, *l)
			}
		}
		if plan, err := spec.NewPlan(limits); err == nil && r.err == nil {
			return plan
		}
		return nil
	})
	if p.Limits == nil {
		outer.fail("a key's own limits cannot be, or their time zone is unknown here")
	}
	return p
}

func (r *reader) hold() Hold {
	h := Hold{HoldKind(r.byte()), r.stamp(), 0, 0, int32(r.upTo(math.MaxInt32))}
	if h.Until, h.Forgiven = r.instant(), r.instant(); h.Kind < Ban || h.Kind > Pause || h.Until > h.Forgiven {
		r.fail("a lock or a pause cannot be")
	}
	return h
}

func (r *reader) backoff() *Backoff {
	b := &Backoff{r.register(), r.float(), r.float(), r.instant(), time.Duration(r.round()), r.byte()&1 != 0}
	if !b.IsSound() {
		r.fail("a backoff cannot be")
	}
	return b
}

func (r *reader) override() *Override {
	o := &Override{r.register(), spec.Override{Mode: spec.Mode(r.byte()), Scale: r.float()}, r.number()}
	if o.Stamp == 0 || o.Check() != nil {
		r.fail("an override cannot be")
	}
	return o
}

// Read replaces a with what [Admission.Append] wrote.
func (a *Admission) Read(b []byte) error {
	r := reader{all: b}
	*a = Admission{}
	r.receipt(&a.Receipt, 0)
	if r.left() > 0 {
		a.Attempt, a.Round, a.Opened, a.ID = r.word(), uint32(r.upTo(math.MaxUint32)), a.Wall-r.signed(), ID(r.bytes(len(a.ID)))
	}
	if a.Cost < 0 {
		r.fail("an admission has a negative cost")
	}
	return r.err
}

func (r *reader) receipt(into *Receipt, wall int64) {
	flags := r.byte()
	windows := int(flags &^ isPerCall >> receiptFlagBits)
	into.Writer, into.Number, into.Wall = r.word(), r.uvarint(), wall+r.signed()
	into.Slots, into.Grants, into.Call = flags&tookSlots != 0, flags&wasGrant != 0, flags&isPerCall != 0
	if into.Stamp, into.Cost = Stamp(into.Wall+r.signed()), r.signed(); flags&hasBacklog != 0 {
		if into.Backlog = time.Duration(r.number()); into.Backlog == 0 {
			for i := range windows {
				into.Windows.place(i).backlog = time.Duration(r.number())
			}
			into.Backlog = time.Duration(r.number())
		}
	}
	if into.Wall < 0 || into.Stamp < 0 {
		r.fail("a receipt cannot be")
		return
	}
	for i := range windows {
		into.Windows.Set(i, max(into.Stamp-Stamp(r.signed()), 0))
	}
}

// Read replaces c with what [Charge.Append] wrote.
func (c *Charge) Read(body []byte) error {
	r := reader{all: body}
	c.Clear()
	c.Opened, c.Estimate = int64(r.word()&math.MaxInt64), r.signed()
	for n := r.upTo(MaxAttempts); n > 0 && r.err == nil; n-- {
		flags := r.byte()
		a := c.Attempt(r.uvarint(), uint32(r.upTo(math.MaxUint32)))
		if a.Released, a.Withdrawn = flags&isReleased != 0, flags&isWithdrawn != 0; flags&isSettled != 0 {
			a.Settled, a.Cost = Stamp(c.Opened+r.signed()), r.number()
		}
		if a.Began = StampAfter(0, c.Opened); flags&beganApart != 0 {
			a.Began = Stamp(c.Opened + r.signed())
		}
		if flags&hasSettleTaken != 0 {
			a.SettleTaken = Stamp(c.Opened + r.signed())
		}
		if flags&hasReleaseTaken != 0 {
			a.ReleaseTaken = Stamp(c.Opened + r.signed())
		}
	}
	for n := r.upTo(MaxParts); n > 0 && r.err == nil; n-- {
		var receipt Receipt
		r.receipt(&receipt, c.Opened)
		p := c.Part(&receipt, uint32(r.upTo(math.MaxUint32)))
		for range r.upTo(MaxParts) {
			a := p.adjustment(r.word())
			if a.Seq, a.Units = r.number(), r.signed(); p.Call {
				a.Calls = r.signed()
			}
		}
	}
	return r.err
}
