package backend

import (
	"reflect"

	"github.com/ringfence/ringfence/internal/spec"
)

// Wrap gives a backend with the state of b, whose every Binding change has amended. If b is nil
// or a zero value, the result is a zero value, which a limiter refuses.
func Wrap(b Sealed, change func(*Binding)) Seal {
	if v := reflect.ValueOf(b); b == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return Seal{}
	}
	s := b.seal()
	bind := s.bind
	s.bind = func(p *spec.Policy) Binding {
		binding := bind(p)
		change(&binding)
		return binding
	}
	return s
}
