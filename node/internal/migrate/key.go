// Package migrate takes in what the release before stored or holds: its state directories, its
// exports, and during a rolling deploy the keys of its running members. It writes no old format.
package migrate

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/node/internal/export"
)

// wall is a reading of the wall clock.
type wall = export.Time

// key is a key's state as version 1 of the export has it. Records are read into the same form.
type key struct {
	export.Head
	Usage   []counter `json:"usage"`
	Ledgers []ledger  `json:"ledgers"`
	Grants  []grant   `json:"grants"`
	Writes  []write   `json:"writes"`
	Own     *own      `json:"own_limits"`
	Lock    *hold     `json:"lock"`
	Pause   *hold     `json:"pause"`
	Origin  export.ID `json:"origin"` // a random wall time, which moves with the key

	written wall
}

type counter struct {
	Limit   export.Limit `json:"limit"`
	Used    int64        `json:"used"`
	Part    int64        `json:"part"`
	Since   wall         `json:"since"`
	Ends    wall         `json:"ends"`
	Charges []charge     `json:"charges"`
}

// charge is a batch of a sliding limit, or a slot.
type charge struct {
	At    wall      `json:"at"`
	Units int64     `json:"units"`
	Slot  export.ID `json:"slot"`
}

// ledger is one window of a billed limit. SetTo replaced all that was charged by SetAt.
type ledger struct {
	Limit     export.Limit `json:"limit"`
	Used      int64        `json:"used"`
	Starts    wall         `json:"starts"`
	Ends      wall         `json:"ends"`
	KeptUntil wall         `json:"kept_until"`
	SetAt     wall         `json:"set_at"`
	SetTo     int64        `json:"set_to"`
	Terms     []term       `json:"terms"`
}

// term is what one writer charged. One that never began stands for all up to its own.
type term struct {
	Term      export.ID `json:"term"`
	Units     int64     `json:"units"`
	Seq       int64     `json:"seq"`
	Began     wall      `json:"began"`
	Last      wall      `json:"last"`
	Erased    int64     `json:"erased"`
	ErasedSeq int64     `json:"erased_seq"`
}

type grant struct {
	Limit export.Limit `json:"limit"`
	Extra int64        `json:"extra"`
	Ends  wall         `json:"ends"`
	Term  export.ID    `json:"term"`
	Began wall         `json:"began"`
	Last  wall         `json:"last"`
}

// write is a tombstone.
type write struct {
	Write     string       `json:"write"`
	Limit     export.Limit `json:"limit"`
	At        wall         `json:"at"`
	KeptUntil wall         `json:"kept_until"`
}

type own struct {
	Limits []export.Limit `json:"limits"`
	Until  wall           `json:"until"`
	SetAt  wall           `json:"set_at"`
}

type hold struct {
	Until    wall  `json:"until"`
	Forgiven wall  `json:"forgiven"`
	Offences int32 `json:"offences"`
	ByHand   bool  `json:"by_hand"`
	SetAt    wall  `json:"set_at"`
}

// ReadLine is the export.LineReader of version 1.
func ReadLine(f *export.File, text []byte, s *state.State) (export.Head, error) {
	k := key{written: f.Began}
	if err := export.Decode(text, &k); err != nil {
		return k.Head, err
	}
	if len(k.Usage) > spec.MaxCounters || max(len(k.Ledgers), len(k.Grants), len(k.Writes)) > 2*spec.MaxCounters {
		return k.Head, errors.New("it has too many limits")
	}
	for i := range k.Usage {
		c := &k.Usage[i]
		if err := f.Parse(&c.Limit); err != nil {
			return k.Head, err
		}
		if err := c.check(); err != nil {
			return k.Head, fmt.Errorf("%q: %w", c.Limit, err)
		}
		k.written = max(k.written, c.Since)
		for _, charge := range c.Charges {
			k.written = max(k.written, charge.At)
		}
	}
	for i := range k.Ledgers {
		l := &k.Ledgers[i]
		if err := f.Parse(&l.Limit); err != nil {
			return k.Head, err
		}
		sum := l.SetTo
		for _, t := range l.Terms {
			sum = spec.Plus(sum, l.counted(t))
		}
		if max(sum, 0) != l.Used || len(l.Terms) > state.MaxCells {
			return k.Head, fmt.Errorf("%q: used is %d, but its %d terms add up to %d", l.Limit, l.Used, len(l.Terms), sum)
		}
	}
	return k.Head, k.convert(s, f)
}

func (c *counter) check() error {
	kind, sum := c.Limit.Kind, int64(0)
	listed := kind == spec.Sliding || kind == spec.Concurrent
	for _, charge := range c.Charges {
		if sum = spec.Plus(sum, charge.Units); charge.Units < 1 || charge.At == 0 {
			return errors.New("a charge needs at, and units of at least 1")
		}
	}
	switch {
	case c.Used < 0:
		return fmt.Errorf("used is %d, which is negative", c.Used)
	case c.Since == 0 && kind != spec.Concurrent || c.Ends == 0 && kind == spec.Calendar:
		return errors.New("since is missing, or a calendar window's ends")
	case c.Part != 0 && !c.Limit.IsBucket() || c.Ends != 0 && kind != spec.Calendar || sum > 0 && !listed:
		return errors.New("only a bucket has a part, only a calendar window ends, and only sliding and concurrent limits have charges")
	case len(c.Charges) > 2*state.MaxHolders || kind == spec.Sliding && len(c.Charges) > state.MaxCells/2:
		return errors.New("it has too many charges")
	case listed && sum != c.Used:
		return fmt.Errorf("used is %d, but its charges add up to %d", c.Used, sum)
	}
	return nil
}

func (l *ledger) counted(t term) int64 {
	if t.Last <= l.SetAt {
		return 0
	}
	return spec.Plus(t.Units, -t.Erased)
}

// convert fills s, which is empty. Every copy of a key gives the same cells and registers, and a
// later copy gives them later stamps, so copies can be taken in any number of times and in any order.
func (k *key) convert(s *state.State, f *export.File) error {
	now := f.Now
	if err := k.addRegisters(s, f); err != nil {
		return err
	}
	var longest time.Duration
	for i := range k.Ledgers {
		longest = max(longest, k.Ledgers[i].Limit.Nominal())
	}
	for i := range k.Ledgers {
		l := &k.Ledgers[i]
		if l.Limit.Kind != spec.Calendar || l.Ends == 0 || l.KeptUntil <= l.Ends {
			return errors.New("a ledger needs a calendar limit, ends, and a kept_until that is later")
		}
		c, keep := s.Open(&l.Limit.Limit, false), time.Duration(l.KeptUntil-l.Ends)
		// The ledgers of the longest limit become periods, each with the quota that it had.
		if l.Limit.Nominal() == longest {
			if keep = state.PeriodKept(c.Limit); *c.Limit != l.Limit.Limit {
				s.OpenAccount().OpenBill(&l.Limit.Limit, int64(l.Ends))
			}
		}
		put := func(writer uint64, seq wall, units int64) {
			window := rule.ImportedWindow(c.Limit, 0, int64(l.Ends))
			c.Put(state.Cell{Window: window, Writer: writer, Seq: state.Stamp(seq), Units: units, At: time.Duration(l.Ends), Keep: keep})
		}
		if l.SetAt != 0 {
			put(writerOf(0, l.Ends), spec.Plus(l.SetAt, 1), l.SetTo)
		}
		for _, t := range l.Terms {
			if t.Began == 0 {
				t.Term = 0 // each sum of earlier terms replaces the last
			}
			put(writerOf(t.Term, t.Began), spec.Plus(max(t.Last, l.SetAt), wall(max(t.Seq, 1))), l.counted(t))
		}
	}
	for i := range k.Grants {
		g := &k.Grants[i]
		if f.Parse(&g.Limit) != nil || g.Limit.Kind != spec.Fixed && g.Limit.Kind != spec.Calendar || g.Extra < 1 || min(g.Ends, g.Last) == 0 {
			return errors.New("a grant needs a calendar or a fixed limit, extra, ends and last")
		}
		cell := state.Cell{Writer: writerOf(g.Term, g.Began), Seq: state.Stamp(g.Last), Units: g.Extra, At: time.Duration(g.Ends)}
		if cell.Window = rule.ImportedWindow(&g.Limit.Limit, 0, int64(g.Began)); g.Limit.Kind == spec.Fixed {
			cell.At = g.Ends.Instant(now) - g.Limit.Per
		}
		s.Open(&g.Limit.Limit, true).Put(cell)
	}
	// Plain usage has outlived every tombstone beside it. Its slots take the stamps just under its Seq.
	seq := spec.Plus(max(state.Stamp(k.written), s.Latest()), 2*state.MaxHolders)
	for i := range k.Usage {
		k.addUsage(s.Open(&k.Usage[i].Limit.Limit, false), &k.Usage[i], seq, now)
	}
	s.Clock = s.Latest()
	for i := range s.Counters {
		for _, cell := range s.Counters[i].Cells {
			s.Clock = max(s.Clock, cell.Seq)
		}
	}
	return nil
}

func writerOf(term export.ID, began wall) uint64 {
	return xxhash.Sum64(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, uint64(term)), uint64(began))) | 1<<63
}

func (k *key) addUsage(c *state.Counter, old *counter, seq state.Stamp, now state.Now) {
	l := c.Limit
	cell := state.Cell{Writer: state.Imported, Seq: seq, Units: old.Used, Part: old.Part, At: old.Since.Instant(now)}
	window := func(t wall) state.Stamp { return rule.ImportedWindow(l, int64(t)-int64(k.Origin), int64(old.Ends)) }
	slices.SortFunc(old.Charges, func(a, b charge) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Slot, b.Slot)) })
	switch cell.Window = window(old.Since); l.Kind {
	case spec.Calendar:
		cell.At = time.Duration(old.Ends)
	case spec.Token, spec.Leaky:
		cell.Window = window(0)
	case spec.Concurrent:
		cell.Window, cell.Units, cell.At = 1, 0, k.written.Instant(now)
		for i, slot := range old.Charges {
			stamp := seq - state.Stamp(len(old.Charges)-1-i)
			c.Slots.Put(state.Slot{Stamp: stamp, Writer: state.Imported, Name: rule.ImportedName(uint64(slot.Slot)), Units: slot.Units, At: slot.At.Instant(now)})
		}
	case spec.Sliding:
		// A batch is dated by its last charge, so an earlier copy may have it one window earlier. An
		// empty cell there overrules that copy; it is not put where this copy has a batch.
		cell.Part = int64(l.Per / 10) // no charge joins these batches
		for i, batch := range old.Charges {
			if i == 0 || window(old.Charges[i-1].At) != window(batch.At) {
				cell.Units = 0
			}
			cell.Window, cell.At = window(batch.At-wall(rule.ImportedStep(l))), batch.At.Instant(now)
			c.Put(state.Cell{Window: cell.Window, Writer: cell.Writer, Seq: seq, At: cell.At})
			cell.Window, cell.Units = window(batch.At), spec.Plus(cell.Units, batch.Units)
			if i == len(old.Charges)-1 || window(old.Charges[i+1].At) != cell.Window {
				c.Put(cell)
			}
		}
		return
	}
	c.Put(cell)
}

func (k *key) addRegisters(s *state.State, f *export.File) error {
	now := f.Now
	for i := range k.Writes {
		w := &k.Writes[i]
		tombstone := state.Register{Stamp: state.Stamp(w.At), Keep: w.KeptUntil.Instant(now)}
		switch {
		case min(w.At, w.KeptUntil) == 0:
			return errors.New("a write needs at and kept_until")
		case w.Write == "reset":
			s.Register().Reset = tombstone
		case w.Write == "unlock":
			s.Register().Unlocked = tombstone
		case w.Write == "limits":
			s.Register().Plan.Register, s.Register().Timed.Register = tombstone, tombstone
		case w.Write == "used" && f.Parse(&w.Limit) == nil:
			s.Open(&w.Limit.Limit, false).Set = tombstone
		default:
			return fmt.Errorf("the write %.40q is none of reset, unlock, limits, and used with a limit", w.Write)
		}
	}
	if o := k.Own; o != nil {
		limits, err := f.Plan(o.Limits)
		if err != nil || o.Limits == nil || min(o.SetAt, o.Until) == 0 {
			return fmt.Errorf("own_limits: %w", cmp.Or(err, errors.New("it needs limits, which may be [], until and set_at")))
		}
		r := s.Register()
		plan := state.Plan{Register: r.Plan.Register, Limits: limits, Ends: int64(o.Until)}
		if plan.Stamp = state.Stamp(o.SetAt); o.Until == export.Forever {
			r.Plan, r.Timed = plan, state.Plan{}
		} else {
			// Limits for a time replaced those for ever, and did not lie over them.
			plan.Keep = max(plan.Keep, o.Until.Instant(now))
			r.Plan, r.Timed = state.Plan{Register: state.Register{Stamp: plan.Stamp - 1, Keep: plan.Keep}}, plan
		}
	}
	if h := k.Lock; h != nil {
		if h.Until == 0 || h.Until > h.Forgiven {
			return errors.New("a lock needs until, and a forgiven that is no earlier")
		}
		// An earned lock has no stamp. It gets the least that follows the unlocks which it outlived,
		// so that no later copy of it can undo an unlock here.
		r, kind := s.Register(), state.Penalty
		stamp := spec.Plus(max(r.Reset.Stamp, r.Unlocked.Stamp), 1+state.Stamp(h.Offences))
		if h.ByHand {
			kind = state.Ban
		}
		r.Hold(state.Hold{Kind: kind, Stamp: max(stamp, state.Stamp(h.SetAt)), Until: h.Until.Instant(now), Forgiven: h.Forgiven.Instant(now), Offences: h.Offences})
	}
	if h := k.Pause; h != nil {
		if min(h.Until, h.SetAt) == 0 {
			return errors.New("a pause needs until and set_at")
		}
		s.Register().Hold(state.Hold{Kind: state.Pause, Stamp: state.Stamp(h.SetAt), Until: h.Until.Instant(now), Forgiven: h.Until.Instant(now)})
	}
	return nil
}
