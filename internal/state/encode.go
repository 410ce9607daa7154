package state

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

// A State is its Clock in 8 bytes, and then sections, which are laid out as records are. A
// reader passes over a section that it does not know, and over what follows the fields of one
// that it does. Stamps in a counter count back from the Clock.
const (
	counterSection = iota + 1
	registersSection
	holdSection
	creditSection
	billSection
	archiveSection
	backoffSection
	overrideSection
)

// isPerCall is the top bit of a limit's kind, and of a receipt's flags.
const isPerCall = 1 << 7

// A counter, and each of its cells, begins with flags that say which of its rare fields follow.
const (
	hasGrants = 1 << iota
	hasSet
)

const (
	hasPart = 1 << iota
	hasKeep
	hasErased
	hasSpan
	hasPlan
)

func (s *State) append(buf []byte, at time.Duration) []byte {
	buf = appendWord(buf, uint64(s.Clock))
	var start int
	for i := range s.Counters {
		buf, start = begin(buf, counterSection)
		buf = end(s.Counters[i].append(buf, s.Clock, at), start)
	}
	r := s.Registers
	if r == nil {
		return buf
	}
	buf, start = begin(buf, registersSection)
	buf = r.Unpaused.append(r.Unlocked.append(r.Reset.append(buf, at), at), at)
	buf = end(r.Timed.append(r.Plan.append(buf, at), at), start)
	for _, h := range r.Holds {
		buf, start = begin(buf, holdSection)
		buf = appendNumber(appendNumber(append(buf, byte(h.Kind)), h.Stamp), h.Offences)
		buf = end(appendInstant(appendInstant(buf, h.Until, at), h.Forgiven, at), start)
	}
	if b := r.Backoff; b != nil {
		buf, start = begin(buf, backoffSection)
		buf = appendInstant(appendWord(appendWord(b.append(buf, at), math.Float64bits(b.Rate)), math.Float64bits(b.Top)), b.From, at)
		buf = end(append(appendRound(buf, b.Span), flag(b.Paced, 1)), start)
	}
	if o := r.Override; o != nil {
		buf, start = begin(buf, overrideSection)
		buf = end(appendNumber(appendWord(append(o.append(buf, at), byte(o.Mode)), math.Float64bits(o.Scale)), o.Ends), start)
	}
	if r.Account != nil {
		buf = r.Account.append(buf)
	}
	return buf
}

func (c *Counter) append(buf []byte, clock Stamp, at time.Duration) []byte {
	buf = append(appendLimit(buf, c.Limit), flag(c.Grants, hasGrants)|flag(c.Set.Stamp != 0, hasSet))
	if c.Set.Stamp != 0 {
		buf = c.Set.append(buf, at)
	}
	buf = appendNumber(buf, len(c.Cells))
	for i := range c.Cells {
		buf = c.Cells[i].append(buf, c.Limit.Kind, clock, at)
	}
	if c.Limit.Kind != spec.Concurrent {
		return buf
	}
	if buf = appendSlots(buf, c.Slots.list, clock, at); len(c.Slots.Lapsed()) == 0 {
		return buf
	}
	return appendSlots(buf, c.Slots.Lapsed(), clock, at)
}

func appendSlots(buf []byte, slots []Slot, clock Stamp, at time.Duration) []byte {
	buf = appendNumber(buf, len(slots))
	for _, s := range slots {
		buf = appendWord(appendWord(appendSigned(buf, clock-s.Stamp), s.Writer), s.Name)
		buf = appendInstant(appendNumber(buf, s.Units), s.At, at)
	}
	return buf
}

func (c *Cell) append(buf []byte, kind spec.Kind, clock Stamp, at time.Duration) []byte {
	buf = append(buf, flag(c.Part != 0, hasPart)|flag(c.Keep != 0, hasKeep)|flag(c.Erased.Seq != 0, hasErased)|flag(c.Span != 0, hasSpan)|flag(c.Plan != 0, hasPlan))
	buf = appendWord(appendSigned(appendSigned(buf, clock-c.Window), clock-c.Seq), c.Writer)
	if buf = appendSigned(buf, c.Units); kind == spec.Calendar {
		buf = appendRound(buf, c.At)
	} else {
		buf = appendInstant(buf, c.At, at)
	}
	if c.Part != 0 {
		buf = appendNumber(buf, c.Part)
	}
	if c.Keep != 0 {
		buf = appendRound(buf, c.Keep)
	}
	if c.Erased.Seq != 0 {
		buf = appendSigned(appendNumber(buf, c.Erased.Seq), c.Erased.Units)
	}
	if c.Span != 0 {
		buf = appendSigned(buf, c.Span)
	}
	if c.Plan != 0 {
		buf = appendNumber(buf, c.Plan)
	}
	return buf
}

// appendLimit puts the limit's length first, so that a reader can look it up without reading it.
func appendLimit(buf []byte, l *spec.Limit) []byte {
	buf = append(buf, 0)
	start := len(buf)
	switch buf = appendNumber(append(buf, byte(l.Kind)|flag(l.PerCall, isPerCall)), l.N); l.Kind {
	case spec.Calendar:
		buf = append(appendNumber(appendNumber(append(buf, byte(l.Unit)), l.From), len(l.Zone)), l.Zone...)
		if l.Every != 0 || l.Sells() {
			buf = appendNumber(appendNumber(appendNumber(buf, l.Units()), l.Overage), l.Rollover)
		}
	case spec.Token:
		buf = appendNumber(appendRound(buf, l.Per), l.Burst)
	default:
		buf = appendRound(buf, l.Per)
	}
	return end(buf, start)
}

func (r Register) append(buf []byte, at time.Duration) []byte {
	if buf = appendNumber(buf, r.Stamp); r.Stamp == 0 {
		return buf
	}
	return appendInstant(buf, r.Keep, at)
}

func (p *Plan) append(buf []byte, at time.Duration) []byte {
	buf = append(appendNumber(p.Register.append(buf, at), p.Ends), 0)
	return end(appendPlanLimits(buf, p.Limits), len(buf))
}

// appendPlanLimits writes nothing for limits that have been cleared.
func appendPlanLimits(buf []byte, p *spec.Policy) []byte {
	if p == nil {
		return buf
	}
	buf = appendNumber(buf, len(p.Limits))
	for i := range p.Limits {
		buf = appendLimit(buf, &p.Limits[i])
	}
	return buf
}

// The flags of a receipt, and of an attempt.
const (
	tookSlots = 1 << iota
	hasBacklog
	wasGrant
	receiptFlagBits = iota
)

const (
	isReleased = 1 << iota
	isWithdrawn
	isSettled
	beganApart // from when its charge was opened
	hasSettleTaken
	hasReleaseTaken
)

// Append writes the admission, for [Admission.Read].
func (a *Admission) Append(buf []byte) []byte {
	buf = a.append(buf, 0)
	if a.Attempt == 0 && a.ID == (ID{}) {
		return buf
	}
	return append(appendSigned(appendNumber(appendWord(buf, a.Attempt), a.Round), a.Wall-a.Opened), a.ID[:]...)
}

// append counts the receipt's times from a wall time, which they are near.
func (r *Receipt) append(buf []byte, wall int64) []byte {
	windows := r.Windows.Len()
	buf = append(buf, flag(r.Slots, tookSlots)|flag(r.Backlog != 0, hasBacklog)|flag(r.Grants, wasGrant)|flag(r.Call, isPerCall)|byte(windows)<<receiptFlagBits)
	buf = binary.AppendUvarint(appendWord(buf, r.Writer), r.Number)
	buf = appendSigned(appendSigned(buf, r.Wall-wall), r.Stamp-Stamp(r.Wall))
	// A backlog of 0 says that each window has its own.
	if buf = appendSigned(buf, r.Cost); r.Backlog != 0 && r.hasBacklogs() {
		buf = append(buf, 0)
		for i := range windows {
			buf = appendNumber(buf, r.Windows.get(i).backlog)
		}
	}
	if r.Backlog != 0 {
		buf = appendNumber(buf, r.Backlog)
	}
	for i := range windows {
		buf = appendSigned(buf, r.Stamp-r.Windows.At(i))
	}
	return buf
}

func (r *Receipt) hasBacklogs() bool {
	for i := range r.Windows.Len() {
		if r.Windows.get(i).backlog != 0 {
			return true
		}
	}
	return false
}

// Append writes the charge, for [Charge.Read]. It has no instants, and so moves as it is.
func (c *Charge) Append(buf []byte) []byte {
	buf = appendNumber(appendSigned(appendWord(buf, uint64(c.Opened)), c.Estimate), len(c.Attempts))
	for _, a := range c.Attempts {
		flags := flag(a.Released, isReleased) | flag(a.Withdrawn, isWithdrawn) | flag(a.Settled != 0, isSettled) |
			flag(a.Began != StampAfter(0, c.Opened), beganApart) | flag(a.SettleTaken != 0, hasSettleTaken) | flag(a.ReleaseTaken != 0, hasReleaseTaken)
		if buf = appendNumber(binary.AppendUvarint(append(buf, flags), a.ID), a.Round); a.Settled != 0 {
			buf = appendNumber(appendSigned(buf, a.Settled-Stamp(c.Opened)), a.Cost)
		}
		if flags&beganApart != 0 {
			buf = appendSigned(buf, a.Began-Stamp(c.Opened))
		}
		if flags&hasSettleTaken != 0 {
			buf = appendSigned(buf, a.SettleTaken-Stamp(c.Opened))
		}
		if flags&hasReleaseTaken != 0 {
			buf = appendSigned(buf, a.ReleaseTaken-Stamp(c.Opened))
		}
	}
	buf = appendNumber(buf, len(c.Parts))
	for i := range c.Parts {
		p := &c.Parts[i]
		buf = appendNumber(appendNumber(p.append(buf, c.Opened), p.Round), len(p.Adjustments))
		for _, a := range p.Adjustments {
			if buf = appendSigned(appendNumber(appendWord(buf, a.Writer), a.Seq), a.Units); p.Call {
				buf = appendSigned(buf, a.Calls)
			}
		}
	}
	return buf
}
