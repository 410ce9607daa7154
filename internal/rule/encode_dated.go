package rule

import (
	"encoding/binary"
	"math"
	"slices"
	"time"
)

// The sections of what is dated. Each function that writes one is followed by its reader.

func (s *State) appendDated(buf []byte, now Now) []byte {
	all := s.ledgers()
	for i := range all {
		if all[i].keep > now.Wall {
			buf = all[i].append(buf)
		}
	}
	m := s.managed()
	if m == nil {
		return buf
	}
	if o := s.own(now); o != nil {
		buf = o.append(buf)
	}
	for i := range m.grants {
		if g := &m.grants[i]; g.left(now) > 0 {
			buf = g.append(buf, now)
		}
	}
	for _, t := range m.tombstones {
		if t.until > now.Wall {
			buf = t.append(buf)
		}
	}
	if s.PausedFor(now) > 0 {
		buf = appendNumber(appendEnd(append(buf, tagPause), m.pause.until, now), m.pause.stamp)
	}
	if stamp := s.lockStamp(now); stamp != 0 {
		buf = appendNumber(append(buf, tagLockStamp), stamp)
	}
	return buf
}

func (d *Decoder) readDated(tag byte, r *reader, s *State) {
	var err error
	switch tag {
	case tagLedger:
		if l := d.readLedger(r); r.err == nil {
			err = s.restoreLedger(l)
		}
	case tagOwnLimits:
		s.makeManaged().own = d.readOwn(r)
	case tagGrant:
		if g := d.readGrant(r); r.err == nil {
			err = s.restoreGrant(g)
		}
	case tagTombstone:
		if t := d.readTombstone(r); r.err == nil {
			err = s.restoreTombstone(t)
		}
	case tagPause:
		s.makeManaged().pause = pause{r.end(), r.number()}
	case tagLockStamp:
		s.makeManaged().lockStamp = r.number()
	}
	if err != nil {
		r.fail("%v", err)
	}
}

// append writes the usual ledger, which no operator has touched, without its zeros.
func (l *ledger) append(buf []byte) []byte {
	buf = appendRound(l.limit.append(append(buf, tagLedger)), l.start)
	buf = appendRound(appendRound(buf, l.end-l.start), l.keep-l.end)
	erasures := l.setAt != 0 || slices.ContainsFunc(l.entries, func(e entry) bool { return e.erased != figure{} })
	if buf = appendFlag(buf, erasures); erasures {
		buf = appendNumber(appendNumber(buf, l.setAt), l.base)
	}
	buf = appendNumber(buf, len(l.entries))
	for _, e := range l.entries {
		buf = binary.LittleEndian.AppendUint64(buf, e.term)
		buf = e.charged.append(appendNumber(appendNumber(buf, e.began), e.last-e.began))
		if erasures {
			buf = e.erased.append(buf)
		}
	}
	return buf
}

func (d *Decoder) readLedger(r *reader) ledger {
	l := ledger{limit: d.readLimit(r), start: r.round()}
	l.end = plus(l.start, r.round())
	l.keep = plus(l.end, r.round())
	erasures := r.flag()
	if erasures {
		l.setAt, l.base = r.number(), r.number()
	}
	l.entries = make([]entry, r.upTo(MaxTerms))
	for i := range l.entries {
		e := &l.entries[i]
		e.term, e.began = r.uint64(), r.number()
		e.last, e.charged = plus(e.began, r.number()), r.figure()
		if erasures {
			e.erased = r.figure()
		}
	}
	return l
}

func (f figure) append(buf []byte) []byte {
	return binary.AppendVarint(appendNumber(buf, f.seq), f.units)
}

func (r *reader) figure() figure { return figure{r.number(), max(r.signed(), -math.MaxInt64)} }

func (o *ownLimits) append(buf []byte) []byte {
	return appendLimits(appendNumber(appendNumber(append(buf, tagOwnLimits), o.stamp), o.until), o.limits)
}

func appendLimits(buf []byte, limits []Limit) []byte {
	buf = appendNumber(buf, len(limits))
	for i := range limits {
		buf = limits[i].append(buf)
	}
	return buf
}

func (d *Decoder) readOwn(r *reader) *ownLimits {
	o := &ownLimits{stamp: r.number(), until: r.number()}
	start, limits := r.rest, make([]Limit, 0, maxLimits)
	for range r.upTo(maxLimits) {
		if l := d.readLimit(r); l != nil {
			limits = append(limits, *l)
		}
	}
	if r.err != nil {
		return nil
	}
	form := start[:len(start)-len(r.rest)]
	p := d.plans[string(form)]
	if p == nil {
		var err error
		if p, err = planOf(limits); err != nil {
			r.fail("its own limits: %v", err)
			return nil
		}
		remember(&d.plans, string(form), p)
	}
	o.limits, o.meters = p.Limits, p.Meters
	return o
}

func (g *grant) append(buf []byte, now Now) []byte {
	buf = binary.LittleEndian.AppendUint64(g.limit.append(append(buf, tagGrant)), g.term)
	buf = appendNumber(appendNumber(appendNumber(buf, g.began), g.stamp), g.units)
	if g.limit.Kind == Calendar {
		return appendRound(buf, g.end)
	}
	return appendEnd(buf, time.Duration(g.end), now)
}

func (d *Decoder) readGrant(r *reader) grant {
	g := grant{limit: d.readLimit(r), term: r.uint64(), began: r.number(), stamp: r.number(), units: r.number()}
	if g.limit != nil && g.limit.Kind == Calendar {
		g.end = r.round()
	} else {
		g.end = int64(r.end())
	}
	return g
}

func (t *tombstone) append(buf []byte) []byte {
	buf = appendNumber(appendNumber(append(buf, tagTombstone, byte(t.kind)), t.stamp), t.until)
	if t.kind == wroteUsed {
		return t.limit.append(buf)
	}
	return buf
}

func (d *Decoder) readTombstone(r *reader) tombstone {
	t := tombstone{kind: write(r.byte()), stamp: r.number(), until: r.number()}
	if t.kind == wroteUsed {
		t.limit = d.readLimit(r)
	}
	return t
}
