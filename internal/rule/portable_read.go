package rule

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// State checks p and puts it on now's clocks, for Merge. An error is ErrInvalid, and names the field.
func (p *Portable) State(now Now) (State, error) {
	r, s := &fieldReader{now: now}, State{}
	if p.Origin != "" {
		s.Origin = time.Duration(r.id("origin", p.Origin)-uint64(now.Wall)) + now.Mono
	}
	each(r, "usage", p.Usage, MaxCounters, func(c *portableCounter) { c.restore(r, &s) })
	each(r, "ledgers", p.Ledgers, maxLedgers, func(l *portableLedger) { l.restore(r, &s) })
	each(r, "grants", p.Grants, maxGrants, func(g *portableGrant) { g.restore(r, &s) })
	each(r, "writes", p.Writes, maxTombstones, func(w *portableWrite) { w.restore(r, &s) })
	if p.OwnLimits != nil {
		p.OwnLimits.restore(r, &s)
	}
	if p.Lock != nil {
		p.Lock.restore(r, &s)
	}
	if p.Pause != nil {
		s.makeManaged().pause = pause{r.instant(r.end("pause.until", p.Pause.Until)), r.stamp("pause.set_at", p.Pause.SetAt)}
	}
	if r.err != nil {
		return State{}, r.err
	}
	s.restoreTotals(now.Mono)
	return s, nil
}

func (p *portableCounter) restore(r *fieldReader, s *State) {
	c := Counter{Limit: r.limit("limit", p.Limit), Used: r.count("used", p.Used), Since: r.now.Mono}
	if r.err != nil {
		return
	}
	kind := c.Limit.Kind
	if kind != Concurrent {
		c.Since = r.past("since", p.Since, 0)
	}
	bucket, listed := kind == Token || kind == Leaky, kind == Sliding || kind == Concurrent
	switch {
	case c.Limit.N == 0:
		r.fail("limit", "a limit of 0 has no usage")
	case s.Find(c.Limit) != nil:
		r.fail("limit", "%q is counted twice", c.Limit)
	case p.Part != 0 && !bucket || p.Ends != "" && kind != Calendar || len(p.Charges) > 0 && !listed:
		r.fail("", "only a bucket has a part, only a calendar window ends, and only sliding and concurrent limits have charges")
	case kind == Calendar:
		c.EndOrPart = r.stamp("ends", p.Ends)
	case bucket:
		if c.EndOrPart = r.count("part", p.Part); c.EndOrPart >= int64(c.Limit.Per) {
			r.fail("part", "%d is not below the period in nanoseconds, %d", p.Part, c.Limit.Per)
		}
	case listed:
		c.SetBatches(p.batches(r, kind))
	}
	s.Add(c)
}

func (p *portableCounter) batches(r *fieldReader, kind Kind) (batches []Batch) {
	most, ahead := MaxSlidingBatches, MaxLease
	if kind == Concurrent {
		most, ahead = 2*MaxHolders, 0
	}
	each(r, "charges", p.Charges, most, func(c *portableCharge) {
		m := Batch{At: r.past("at", c.At, ahead), Units: c.Units}
		if kind == Concurrent {
			m.Slot = r.id("slot", c.Slot)
		}
		if m.Units < 1 || kind == Concurrent && m.Units > maxSlots {
			r.fail("units", "%d must be at least 1, and for slots at most %d", m.Units, maxSlots)
		}
		batches = append(batches, m)
	})
	if r.err != nil {
		return nil
	}
	if sum := sumUnits(batches); sum != p.Used {
		r.fail("used", "it is %d, but the charges add up to %d", p.Used, sum)
	}
	slices.SortStableFunc(batches, func(a, b Batch) int { return cmp.Compare(a.At, b.At) })
	return batches
}

func (p *portableLedger) restore(r *fieldReader, s *State) {
	l := ledger{
		limit: r.limit("limit", p.Limit), start: r.stamp("starts", p.Starts), end: r.stamp("ends", p.Ends),
		keep: r.stamp("kept_until", p.KeptUntil), setAt: r.optional("set_at", p.SetAt), base: r.count("set_to", p.SetTo),
	}
	each(r, "terms", p.Terms, MaxTerms, func(e *portableEntry) {
		l.entries = append(l.entries, entry{
			term: r.id("term", e.Term), began: r.optional("began", e.Began), last: r.stamp("last", e.Last),
			charged: figure{r.count("seq", e.Seq), max(e.Units, -math.MaxInt64)},
			erased:  figure{r.count("erased_seq", e.ErasedSeq), max(e.Erased, -math.MaxInt64)},
		})
	})
	if slices.SortFunc(l.entries, compareEntries); l.used() != p.Used {
		r.fail("used", "it is %d, but the terms add up to %d", p.Used, l.used())
	}
	if r.err == nil {
		r.check("", s.restoreLedger(l))
	}
}

func (p *portableGrant) restore(r *fieldReader, s *State) {
	g := grant{
		limit: r.limit("limit", p.Limit), units: r.count("extra", p.Extra), end: r.end("ends", p.Ends),
		term: r.id("term", p.Term), began: r.stamp("began", p.Began), stamp: r.stamp("last", p.Last),
	}
	if r.err != nil {
		return
	}
	if g.limit.Kind != Calendar {
		g.end = int64(r.instant(g.end))
	}
	r.check("", s.restoreGrant(g))
}

func (p *portableWrite) restore(r *fieldReader, s *State) {
	t := tombstone{stamp: r.stamp("at", p.At), until: r.stamp("kept_until", p.KeptUntil)}
	for t.kind = wroteUsed; t.kind > 0 && t.kind.String() != p.Write; {
		t.kind--
	}
	switch t.kind {
	case 0:
		r.fail("write", "%.40q is none of reset, unlock, limits and used", p.Write)
	case wroteUsed:
		t.limit = r.limit("limit", p.Limit)
	}
	if r.err == nil {
		s.addTombstone(t)
	}
}

func (p *portableOwn) restore(r *fieldReader, s *State) {
	if p.Limits == nil {
		r.fail("own_limits.limits", "it is missing: write [] for no limit")
	}
	var limits []Limit
	each(r, "own_limits.limits", p.Limits, maxLimits, func(text *string) { limits = append(limits, *r.limit("", *text)) })
	plan, err := planOf(limits)
	if r.check("own_limits.limits", err); err == nil {
		s.makeManaged().own = &ownLimits{plan.Limits, plan.Meters, r.stamp("own_limits.set_at", p.SetAt), r.end("own_limits.until", p.Until)}
	}
}

func (p *portableLock) restore(r *fieldReader, s *State) {
	record := Record{
		Until: r.instant(r.end("lock.until", p.Until)), Clear: r.instant(r.end("lock.forgiven", p.Forgiven)),
		Offences: int32(r.count("lock.offences", int64(p.Offences))), ByHand: p.ByHand,
	}
	if record.Until > record.Clear {
		r.fail("lock.forgiven", "it is before the lock ends")
	}
	if s.SetRecord(record); p.SetAt != "" {
		s.makeManaged().lockStamp = r.stamp("lock.set_at", p.SetAt)
	}
}

// fieldReader reads the fields of a Portable. It keeps its first error, so that a caller checks once.
type fieldReader struct {
	now  Now
	path string // of the item that is being read
	err  error
}

// each reads the items of a list, until one fails.
func each[T any](r *fieldReader, field string, items []T, most int, read func(*T)) {
	if len(items) > most {
		r.fail(field, "%d items is over the limit of %d", len(items), most)
	}
	outer := r.path
	for i := 0; i < len(items) && r.err == nil; i++ {
		r.path = fmt.Sprintf("%s%s[%d].", outer, field, i)
		read(&items[i])
	}
	r.path = outer
}

func (r *fieldReader) fail(field, cause string, args ...any) {
	if r.err == nil {
		r.err = Invalid(strings.TrimSuffix(r.path+field, "."), cause, args...)
	}
}

func (r *fieldReader) check(field string, err error) {
	if err != nil {
		r.fail(field, "%s", strings.TrimPrefix(err.Error(), ErrInvalid.Error()+" "))
	}
}

func (r *fieldReader) limit(field, text string) *Limit {
	l, err := Parse(text)
	r.check(field, err)
	return &l
}

func (r *fieldReader) count(field string, n int64) int64 {
	if n < 0 {
		r.fail(field, "%d is negative", n)
	}
	return max(n, 0)
}

func (r *fieldReader) id(field, text string) uint64 {
	id, err := strconv.ParseUint(text, 16, 64)
	if err != nil {
		r.fail(field, "%.40q must be up to 16 hexadecimal digits", text)
	}
	return id
}

func (r *fieldReader) wall(field, text string) int64 {
	t, err := time.Parse(time.RFC3339, text)
	switch {
	case text == "":
		r.fail(field, "it is missing")
	case err != nil:
		r.fail(field, "%.40q must be a time such as 2026-01-31T09:30:00Z", text)
	case !time.Unix(0, t.UnixNano()).Equal(t):
		r.fail(field, "%s must be in the years 1678 to 2261", text)
	default:
		return t.UnixNano()
	}
	return 0
}

// stamp reads a time that stays on the wall clock.
func (r *fieldReader) stamp(field, text string) int64 {
	wall := r.wall(field, text)
	if wall < 0 {
		r.fail(field, "%s is before 1970", text)
	}
	return max(wall, 0)
}

func (r *fieldReader) optional(field, text string) int64 {
	if text == "" {
		return 0
	}
	return r.stamp(field, text)
}

func (r *fieldReader) end(field, text string) int64 {
	if strings.EqualFold(text, foreverText) {
		return int64(Forever)
	}
	return r.wall(field, text)
}

// past reads an instant that is at most ahead from now, even if the writer's clock was faster.
func (r *fieldReader) past(field, text string, ahead time.Duration) time.Duration {
	return min(r.instant(r.wall(field, text)), r.now.Mono+ahead)
}

func (r *fieldReader) instant(wall int64) time.Duration {
	if wall > r.now.Wall {
		return r.now.After(r.now.untilWall(wall))
	}
	return r.now.Mono - time.Duration(r.now.Wall-max(wall, r.now.Wall-int64(longAgo)))
}
