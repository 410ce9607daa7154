package store

import (
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// admitUsual is the usual request: a cost that fits the open fixed window of a key and a policy
// that have nothing else, with no id or a new one. For any other it reports false, and changes nothing. It takes a
// fifth of the time that run does.
func (sh *shard) admitUsual(pt *part, c *Call, id KeyID, now *state.Now) bool {
	p, cost := c.Policy, c.Ask.Cost
	if len(p.Meters) != 1 || p.Meters[0].Kind != spec.Fixed || p.Durable || c.Ask.Lease > 0 || cost == 0 ||
		len(sh.lines) > 0 || now.Mono >= sh.nextSweep || pt.Incomplete || !sh.store.leadsNow(pt, now.Mono) {
		return false
	}
	e, m := pt.find(id.Secret), p.Meters[0]
	if e == nil {
		return false
	}
	sp, left, units := &sh.all[e.shape], e.at+m.Per-now.Mono, m.Counted(cost)
	if sp.writer != now.Writer || sp.limit.Kind != spec.Fixed || sp.limit.Per != m.Per || sp.limit.N != m.N || sp.limit.PerCall != m.PerCall ||
		left <= 0 || e.units <= 0 || units > m.N-e.units {
		return false
	}
	var ch charge
	if c.HasID() && (!sh.open(pt, c, &ch, *now) || len(ch.Attempts) > 0) {
		return false
	}
	e.units, e.seq = e.units+units, pt.stamp(e.seq, now.Wall)
	sh.noteUse(e)
	sh.noteKey(pt, e, now)
	pt.Admissions++
	v := &c.Verdict
	*v = rule.Verdict{} // and then field by field, which spares a copy
	v.Changed, c.Degraded = true, pt.inDoubt(now.Wall)
	v.Usage.Used, v.Usage.Remaining, v.Usage.Window, v.Usage.ResetAfter = e.units, m.N-e.units, m.Per, left
	r := &v.Admission.Receipt
	r.Writer, r.Number, r.Stamp, r.Wall, r.Cost, r.Call = now.Writer, pt.Admissions, e.seq, now.Wall, cost, m.PerCall
	if r.Windows.Set(0, e.window); ch.Charge != nil {
		a := &v.Admission
		a.ID, a.Opened, a.Attempt = ch.id, now.Wall, rule.NewAttempt(c.Ask.Name, mix(now.Writer, a.Number))
		rule.Adopt(ch.Charge, a)
		ch.changed = true
		sh.keepCharge(pt, &ch, *now)
	}
	return true
}

// mergeUsual is Merge for the usual record: a version of a key's one cell. For any other it reports false,
// and changes nothing. One that the key has had is not passed on again, which halves the work of a start.
func (sh *shard) mergeUsual(pt *part, e *entry, theirs *state.State, now state.Now) bool {
	cell, sp := usual(theirs), &sh.all[e.shape]
	if cell == nil || cell.Window != e.window || !sp.is(sp.group, theirs.Counters[0].Limit, cell.Writer) || pt.leads && len(sh.lines) > 0 {
		return false
	}
	if cell.Seq > e.seq {
		e.seq, e.units, e.at, e.extra = cell.Seq, cell.Units, cell.At, cell.Part+int64(cell.Keep)
		sh.noteUse(e)
		sh.noteKey(pt, e, &now)
	}
	return true
}

// isOpen reports whether a key has only an open fixed window. It spares most of a sweep, which each new key makes.
func (sh *shard) isOpen(e *entry, now state.Now) bool {
	l := sh.all[e.shape].limit
	return l != nil && l.Kind == spec.Fixed && e.units > 0 && e.at+l.Per > now.Mono
}
