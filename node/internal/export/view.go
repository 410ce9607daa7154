package export

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// view is a state.State as a person can read it. It depends on no member's clock. Exports keep
// this form, so a field never changes its meaning.
type view struct {
	Head
	Usage     []counter  `json:"usage,omitempty"`
	Grants    []counter  `json:"grants,omitempty"`
	Credits   []credit   `json:"credits,omitempty"`
	Bills     []bill     `json:"bills,omitempty"`
	Archived  []archived `json:"archived,omitempty"`
	Plan      plan       `json:"plan,omitzero"`
	TimedPlan plan       `json:"timed_plan,omitzero"`
	Holds     []hold     `json:"holds,omitempty"`
	Reset     register   `json:"reset,omitzero"`
	Unlocked  register   `json:"unlocked,omitzero"`
	Unpaused  register   `json:"unpaused,omitzero"`
	Backoff   *backoff   `json:"backoff,omitempty"`
	Override  *override  `json:"override,omitempty"`
}

// counter is a state.Counter, or one window of it if that is a calendar's.
type counter struct {
	Limit Limit    `json:"limit"`
	Used  int64    `json:"used"` // what the cells or the slots add up to
	Ends  Time     `json:"ends,omitzero"`
	Set   register `json:"set,omitzero"`
	Cells []cell   `json:"cells,omitempty"`
	Slots []slot   `json:"slots,omitempty"`
}

type cell struct {
	Units       int64 `json:"units"`
	Part        int64 `json:"part,omitzero"`
	At          Time  `json:"at,omitzero"`
	KeptUntil   Time  `json:"kept_until,omitzero"`
	Window      ID    `json:"window"`
	Writer      ID    `json:"writer"`
	Changed     Time  `json:"changed"`
	Erased      Time  `json:"erased,omitzero"`
	ErasedUnits int64 `json:"erased_units,omitzero"`
	Span        int64 `json:"span_ns,omitzero"`
	Plan        Time  `json:"plan_set_at,omitzero"`
}

type slot struct {
	Units  int64 `json:"units"`
	At     Time  `json:"at"`
	Stamp  ID    `json:"stamp"`
	Writer ID    `json:"writer"`
	Name   ID    `json:"name,omitzero"`
}

type register struct {
	SetAt     Time `json:"set_at"`
	KeptUntil Time `json:"kept_until"`
}

type plan struct {
	Limits []Limit `json:"limits,omitzero"` // nil once they have been cleared
	Until  Time    `json:"until,omitzero"`
	register
}

type hold struct {
	Kind     string `json:"kind"`
	Until    Time   `json:"until"`
	Forgiven Time   `json:"forgiven"`
	Offences int32  `json:"offences,omitzero"`
	SetAt    Time   `json:"set_at"`
}

func holdKinds() []string {
	return []string{state.Ban: "lock", state.Penalty: "penalty", state.Trial: "dry_run", state.Pause: "pause"}
}

// Each function that makes a part of a view is followed by the one that reads it.

func viewOf(s *state.State, now state.Now) (v view) {
	for i := range s.Counters {
		if c := &s.Counters[i]; c.Grants {
			v.Grants = appendCounter(v.Grants, c, now)
		} else {
			v.Usage = appendCounter(v.Usage, c, now)
		}
	}
	if r := s.Registers; r != nil {
		v.Plan, v.TimedPlan = planOf(r.Plan, now), planOf(r.Timed, now)
		v.Reset, v.Unlocked, v.Unpaused = registerOf(r.Reset, now), registerOf(r.Unlocked, now), registerOf(r.Unpaused, now)
		for _, h := range r.Holds {
			v.Holds = append(v.Holds, hold{holdKinds()[h.Kind], TimeOf(h.Until, now), TimeOf(h.Forgiven, now), h.Offences, Time(h.Stamp)})
		}
		if v.Backoff, v.Override = backoffOf(r.Backoff, now), overrideOf(r.Override, now); r.Account != nil {
			v.showAccount(r.Account)
		}
	}
	return v
}

func readView(f *File, text []byte, s *state.State) (Head, error) {
	var v view
	now := f.Now
	if err := Decode(text, &v); err != nil {
		return v.Head, err
	}
	for i, c := range slices.Concat(v.Usage, v.Grants) {
		if err := f.Parse(&c.Limit); err != nil {
			return v.Head, err
		}
		if err := c.addTo(s, i >= len(v.Usage), now); err != nil {
			return v.Head, fmt.Errorf("%q: %w", c.Limit, err)
		}
	}
	r := state.Registers{Reset: v.Reset.read(now), Unlocked: v.Unlocked.read(now), Unpaused: v.Unpaused.read(now)}
	if err := cmp.Or(v.Plan.read(&r.Plan, f), v.TimedPlan.read(&r.Timed, f)); err != nil {
		return v.Head, fmt.Errorf("its plan: %w", err)
	}
	if err := cmp.Or(v.Backoff.read(&r, now), v.Override.read(&r, now)); err != nil {
		return v.Head, err
	}
	for _, h := range v.Holds {
		kind := slices.Index(holdKinds(), h.Kind)
		if kind <= 0 || min(h.SetAt, h.Until) == 0 || h.Until > h.Forgiven {
			return v.Head, fmt.Errorf("a hold needs set_at, until, a forgiven that is no earlier, and a kind among %q", holdKinds()[1:])
		}
		r.Hold(state.Hold{Kind: state.HoldKind(kind), Stamp: state.Stamp(h.SetAt), Until: h.Until.Instant(now), Forgiven: h.Forgiven.Instant(now), Offences: h.Offences})
	}
	if len(r.Holds) > 0 || r.Backoff != nil || r.Override != nil || max(r.Reset.Stamp, r.Unlocked.Stamp, r.Unpaused.Stamp, r.Plan.Stamp, r.Timed.Stamp) > 0 {
		*s.Register() = r
	}
	s.Clock = max(s.Clock, s.Latest())
	return v.Head, v.readAccount(s, f)
}

func appendCounter(list []counter, c *state.Counter, now state.Now) []counter {
	first := len(list)
	list = append(list, counter{Limit: Limit{Limit: *c.Limit}, Used: c.Slots.Held(), Set: registerOf(c.Set, now)})
	for _, s := range c.Slots.All() {
		list[first].Slots = append(list[first].Slots, slot{s.Units, TimeOf(s.At, now), ID(s.Stamp), ID(s.Writer), ID(s.Name)})
	}
	for w := range c.Windows {
		var ends Time
		if c.Limit.Kind == spec.Calendar {
			ends = Time(w.At)
		}
		i := first + slices.IndexFunc(list[first:], func(v counter) bool { return v.Ends == ends || v.Cells == nil })
		if i < first {
			i, list = len(list), append(list, counter{Limit: Limit{Limit: *c.Limit}})
		}
		v := &list[i]
		v.Ends, v.Used = ends, spec.Plus(v.Used, w.Units)
		for _, c := range w.Cells {
			shown := cell{c.Units, c.Part, 0, 0, ID(c.Window), ID(c.Writer), Time(c.Seq), Time(c.Erased.Seq), c.Erased.Units, int64(c.Span), Time(c.Plan)}
			if ends == 0 {
				shown.At = TimeOf(c.At, now)
			}
			if c.Keep > 0 {
				shown.KeptUntil = spec.Plus(shown.At+ends, Time(c.Keep))
			}
			v.Cells = append(v.Cells, shown)
		}
	}
	return list
}

func (v *counter) addTo(s *state.State, grants bool, now state.Now) error {
	calendar := v.Limit.Kind == spec.Calendar
	switch {
	case len(s.Counters) >= state.MaxMergedCounters && s.Find(&v.Limit.Limit, grants) == nil || len(v.Cells) > 2*state.MaxCells || len(v.Slots) > state.MaxHolders:
		return errors.New("it is one counter too many, or has too many cells or slots")
	case len(v.Slots) > 0 && v.Limit.Kind != spec.Concurrent || v.Ends != 0 && !calendar:
		return errors.New("only a concurrent limit has slots, and only a calendar window ends")
	}
	own := state.Counter{Limit: &v.Limit.Limit}
	for _, c := range v.Cells {
		at := cmp.Or(v.Ends, c.At)
		if at == 0 || (c.At == 0) != calendar || c.Changed == 0 || state.Stamp(c.Window) <= 0 {
			return errors.New("a cell needs window, changed, and either at or its calendar window's ends")
		}
		read := state.Cell{
			Window: state.Stamp(c.Window), Writer: uint64(c.Writer), Seq: state.Stamp(c.Changed), Units: c.Units, Part: c.Part, Span: time.Duration(c.Span),
			At: time.Duration(at), Keep: time.Duration(max(c.KeptUntil-at, 0)), Erased: state.Version{Seq: state.Stamp(c.Erased), Units: c.ErasedUnits},
			Plan: state.Stamp(c.Plan),
		}
		if !calendar {
			read.At = at.Instant(now)
		}
		own.Put(read)
		s.Clock = max(s.Clock, read.Seq, read.Window)
	}
	c, sum := s.Open(own.Limit, grants), int64(0)
	for _, held := range v.Slots {
		c.Slots.Put(state.Slot{Stamp: state.Stamp(held.Stamp), Writer: uint64(held.Writer), Name: uint64(held.Name), Units: held.Units, At: held.At.Instant(now)})
	}
	for w := range own.Windows {
		sum = spec.Plus(sum, w.Units)
	}
	if sum = spec.Plus(sum, c.Slots.Held()); sum != v.Used {
		return fmt.Errorf("used is %d, but its cells and slots add up to %d", v.Used, sum)
	}
	if len(c.Cells)+len(own.Cells) > 2*state.MaxCells {
		return errors.New("it has too many cells")
	}
	for _, cell := range own.Cells {
		c.Put(cell)
	}
	c.Set.Merge(v.Set.read(now))
	return nil
}

func registerOf(r state.Register, now state.Now) register {
	if r.Stamp == 0 {
		return register{}
	}
	return register{Time(r.Stamp), TimeOf(r.Keep, now)}
}

func (v register) read(now state.Now) state.Register {
	if v.SetAt == 0 {
		return state.Register{}
	}
	return state.Register{Stamp: state.Stamp(v.SetAt), Keep: v.KeptUntil.Instant(now)}
}

func planOf(p state.Plan, now state.Now) plan {
	v := plan{Until: Time(p.Ends), register: registerOf(p.Register, now)}
	if p.Limits != nil {
		v.Limits = []Limit{}
		for _, l := range p.Limits.Limits {
			v.Limits = append(v.Limits, Limit{Limit: l})
		}
	}
	return v
}

func (v *plan) read(p *state.Plan, f *File) (err error) {
	if p.Register, p.Ends = v.register.read(f.Now), int64(v.Until); v.Limits == nil {
		return nil
	}
	if min(v.SetAt, v.Until) == 0 {
		return errors.New("it needs set_at and until")
	}
	p.Limits, err = f.Plan(v.Limits)
	return err
}
