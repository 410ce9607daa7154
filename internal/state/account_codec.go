package state

import (
	"math"
	"slices"

	"github.com/ringfence/ringfence/internal/spec"
)

// append writes a section for each credit and each bill, and then the archive. They have no instants.
func (a *Account) append(buf []byte) []byte {
	var start int
	for i := range a.Credits {
		c := &a.Credits[i]
		buf, start = begin(buf, creditSection)
		buf = appendText(buf, c.ID)
		for _, n := range [...]int64{c.Amount, c.Expires, int64(c.Added), int64(c.Voided), int64(c.Drawn), c.Closed, c.Through, c.Version} {
			buf = appendNumber(buf, n)
		}
		buf = end(buf, start)
	}
	for i := range a.Bills {
		buf, start = begin(buf, billSection)
		buf = end(a.Bills[i].append(buf), start)
	}
	// A run of periods that have one limit share a section.
	for rest := a.Archived; len(rest) > 0; buf = end(buf, start) {
		l := rest[0].Limit
		buf, start = begin(buf, archiveSection)
		for buf = appendLimit(buf, l); len(rest) > 0 && (rest[0].Limit == l || *rest[0].Limit == *l); rest = rest[1:] {
			p := &rest[0]
			buf = appendNumber(appendNumber(appendNumber(appendRound(buf, p.End), p.Included), p.FromCredit), p.Overage)
			buf = appendSigned(appendSigned(buf, Stamp(p.End)-p.First), p.Latest-p.First)
		}
	}
	return buf
}

func (d *Decoder) readArchive(r *reader, s *State) {
	l := d.readLimit(r)
	if r.err == nil && l.Kind != spec.Calendar {
		r.fail("a period needs a calendar limit")
	}
	for r.left() > 0 {
		p := Archived{Limit: l, End: r.round(), Included: r.number(), FromCredit: r.number(), Overage: r.number()}
		p.First = Stamp(p.End - r.signed())
		p.Latest = p.First + Stamp(r.signed())
		s.OpenAccount().Archive(p)
	}
}

func (r *reader) credit() Credit {
	c := Credit{
		ID: string(r.text(spec.MaxNameBytes)), Amount: r.number(), Expires: r.number(),
		Added: r.stamp(), Voided: r.stamp(), Drawn: r.stamp(), Closed: r.number(), Through: r.number(), Version: r.number(),
	}
	if c.ID == "" || (c.Added == 0) != (c.Amount == 0) || c.Added == 0 && c.Voided == 0 {
		r.fail("a credit lacks its id, its amount or when it was added")
	}
	return c
}

func (b *Bill) append(buf []byte) []byte {
	buf = appendNumber(appendRound(appendLimit(buf, b.Limit), b.End), b.Version)
	buf = appendNumber(append(buf, byte(b.Role), flag(b.Fresh, 1)), b.Carried)
	buf = appendNumber(appendNumber(buf, b.Notified), len(b.NotifyAt))
	for _, percent := range b.NotifyAt {
		buf = appendNumber(buf, percent)
	}
	buf = appendNumber(buf, len(b.Draws))
	for _, d := range b.Draws {
		if buf = appendNumber(append(buf, byte(d.Source)), d.Units); d.Source == FromCredit {
			buf = appendText(buf, d.Credit)
		}
	}
	if b.Then.At == 0 {
		return buf
	}
	return appendNumber(appendNumber(appendNumber(buf, b.Then.At), b.Then.N), b.Then.Rollover)
}

func (d *Decoder) readBill(r *reader, s *State) {
	b := Bill{
		Limit: d.readLimit(r), End: r.round(), Version: r.number(), Role: Role(r.upTo(int64(Superseded))),
		Fresh: r.byte()&1 != 0, Carried: r.number(), Notified: int(r.upTo(math.MaxInt16)),
	}
	for range r.upTo(spec.MaxNotices) {
		b.NotifyAt = append(b.NotifyAt, int(r.upTo(math.MaxInt16)))
	}
	for n := r.upTo(MaxDraws); n > 0 && r.err == nil; n-- {
		draw := Draw{Source: Source(r.upTo(int64(sources - 1))), Units: r.number()}
		if draw.Source == FromCredit {
			draw.Credit = string(r.text(spec.MaxNameBytes))
		}
		b.Draw(draw)
	}
	if r.left() > 0 {
		b.Then = Reversion{r.number(), r.number(), r.number()}
	}
	switch {
	case r.err != nil:
	case b.Limit.Kind != spec.Calendar || b.End == 0 || !slices.IsSorted(b.NotifyAt):
		r.fail("a bill needs a calendar limit, an end, and thresholds that ascend")
	default:
		s.OpenAccount().PutBill(&b)
	}
}
