package rule

import (
	"encoding/binary"
	"time"
)

// A state is stored as its Origin, in 8 bytes, and then a run of sections that each
// begin with a tag. Disks keep this form, so a tag never changes its meaning: what is
// new takes a new tag. Numbers are varints. Instants count from the time of writing,
// and wall-clock times are in Unix nanoseconds.
const (
	// The tags 1 to 6 are a counter, by the Kind of its limit.
	tagAnchored  = 7 // a counter of a Calendar limit with an anchor
	tagRecord    = 16
	tagLedger    = 17
	tagOwnLimits = 18
	tagGrant     = 19
	tagTombstone = 20
	tagPause     = 21
	tagLockStamp = 22
)

// longAgo is an age beyond anything that can still matter, and safe to do arithmetic on.
const longAgo = 2 * MaxPeriod

// Append adds the state's stored form to buf, which a [Decoder] reads. Slots are left
// to [State.AppendSlot], so that one change does not cost as much as all the holders.
func (s *State) Append(buf []byte, now Now) []byte {
	buf = binary.LittleEndian.AppendUint64(buf, uint64(s.Origin-now.Mono))
	for i := range s.Len() {
		if c := s.At(i); c.Live(now) && !s.showsTotal(c, now) {
			buf = c.append(buf, now)
		}
	}
	if r, ok := s.Record(now); ok {
		buf = r.append(buf, now)
	}
	if s.NeedsWall() {
		buf = s.appendDated(buf, now)
	}
	return buf
}

func (c *Counter) append(buf []byte, now Now) []byte {
	buf = c.Limit.append(buf)
	if c.Limit.Kind == Concurrent {
		return buf
	}
	buf = appendAge(buf, c.Since, now.Mono)
	switch c.Limit.Kind {
	case Sliding:
		batches := c.Batches(now)
		buf = appendNumber(buf, len(batches))
		for _, m := range batches {
			// A lease dates its batch ahead.
			buf = appendNumber(appendAge(buf, m.At, now.Mono+MaxLease), m.Units)
		}
		return buf
	case Calendar:
		buf = appendRound(buf, c.EndOrPart)
	case Token, Leaky:
		buf = appendNumber(buf, c.EndOrPart)
	}
	return appendNumber(buf, c.Used)
}

func (l *Limit) append(buf []byte) []byte {
	if l.From == 0 {
		buf = append(buf, byte(l.Kind))
	} else {
		buf = appendNumber(append(buf, tagAnchored), l.From)
	}
	buf = appendNumber(buf, l.N)
	switch l.Kind {
	case Calendar:
		return append(appendNumber(append(buf, byte(l.Unit)), len(l.Zone)), l.Zone...)
	case Token:
		buf = appendNumber(buf, l.Burst)
	}
	return appendRound(buf, l.Per)
}

func (r Record) append(buf []byte, now Now) []byte {
	buf = appendEnd(appendEnd(append(buf, tagRecord), r.Until, now), r.Clear, now)
	return appendFlag(appendNumber(buf, r.Offences), r.ByHand)
}

// AppendSlot adds the stored form of what is held under one name, which
// [State.ReadSlot] reads. It adds nothing if nothing is held.
func (s *State) AppendSlot(buf []byte, slot uint64, now Now) []byte {
	for i := range s.Len() {
		c := s.At(i)
		if m, held := c.slot(slot, now); held {
			buf = appendRound(append(buf, byte(Concurrent)), c.Limit.Per)
			buf = appendNumber(appendAge(buf, m.At, now.Mono), m.Units)
		}
	}
	return buf
}

// appendNumber writes a number that is not negative.
func appendNumber[T ~int | ~int32 | ~int64](buf []byte, n T) []byte {
	return binary.AppendUvarint(buf, uint64(n))
}

// appendRound writes nanoseconds that are usually whole seconds, and are then short.
func appendRound[T ~int64](buf []byte, ns T) []byte {
	if ns%1e9 == 0 {
		return binary.AppendUvarint(buf, uint64(ns/1e9)<<1|1)
	}
	return binary.AppendUvarint(buf, uint64(ns)<<1)
}

// appendAge writes how long before the instant ref the instant t was.
func appendAge(buf []byte, t, ref time.Duration) []byte {
	return appendNumber(buf, ref-min(max(t, ref-longAgo), ref))
}

// appendEnd writes an instant that may be past, to come, or Forever.
func appendEnd(buf []byte, t time.Duration, now Now) []byte {
	if t > now.Mono {
		return binary.AppendVarint(buf, int64(now.Until(t)))
	}
	return binary.AppendVarint(buf, int64(max(t, now.Mono-longAgo)-now.Mono))
}

func appendFlag(buf []byte, set bool) []byte {
	if set {
		return append(buf, 1)
	}
	return append(buf, 0)
}
