package backend

import "github.com/ringfence/ringfence/internal/spec"

// Wrap gives a backend with the state of b, whose every Binding change has amended. If b is a
// zero value, so is the result.
func Wrap(b Sealed, change func(*Binding)) Seal {
	s := b.seal()
	bind := s.bind
	s.bind = func(p *spec.Policy) Binding {
		binding := bind(p)
		change(&binding)
		return binding
	}
	return s
}
