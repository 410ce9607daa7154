package spec

import "math"

// OverrideKey is the key that holds the override of a policy's name. CheckKey refuses it, and a
// listing begins after it.
const OverrideKey = ""

// Mode says whether a policy is enforced. The numbers are stored.
type Mode uint8

// The modes.
const (
	AsWritten Mode = iota
	Enforce
	DryRun
	Off
)

// ModeNames gives the name of each mode. Exports store them.
func ModeNames() []string {
	return []string{AsWritten: "as_written", Enforce: "enforce", DryRun: "dry_run", Off: "off"}
}

// Override changes every tier of a policy's name. The zero value changes nothing.
type Override struct {
	Mode  Mode
	Scale float64 // 0 means 1
}

// Check says what is wrong with an override.
func (o Override) Check() error {
	switch {
	case o.Mode > Off:
		return Invalid("Override.Mode", "%d is none of ModeAsWritten, ModeEnforce, ModeDryRun and ModeOff", o.Mode)
	case !(o.Scale >= 0) || math.IsInf(o.Scale, 0):
		return Invalid("Override.Scale", "%v must be a finite number that is not negative", o.Scale)
	}
	return nil
}

// Under gives p, which is as it was written, under an override that has been checked.
func (p *Policy) Under(o Override) *Policy {
	if o.Scale == 1 {
		o.Scale = 0
	}
	if o == (Override{}) {
		return p
	}
	if last := p.overridden.Load(); last != nil && last.Override == o {
		return last
	}
	q := p.derive(func(m *Meter) *Meter { return m.times(o.Scale) })
	q.Override, q.Off, q.written, q.Limits = o, o.Mode == Off, p, nil
	if o.Mode != AsWritten {
		q.DryRun = o.Mode == DryRun
	}
	for _, m := range q.Meters {
		l := m.Limit
		l.N -= m.Withheld
		q.Limits = append(q.Limits, l)
	}
	p.overridden.Store(q)
	return q
}

// Written gives p under no override.
func (p *Policy) Written() *Policy {
	if p.written != nil {
		return p.written
	}
	return p
}
