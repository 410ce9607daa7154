package queue

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

// maxJSON bounds a request, and a response.
const maxJSON = 1 << 20

// question asks a host for a ticket's outcome, or with Fetch, a caller's member for its request. Members
// of two releases meet during a deploy, so the messages here may only gain fields.
type question struct {
	Ticket uint64
	Fetch  bool          `json:",omitempty"`
	Object string        `json:",omitempty"`
	Class  []byte        `json:",omitempty"`
	Age    time.Duration `json:",omitempty"` // of the call
}

type outcome struct {
	Declined bool            `json:",omitempty"` // it was not handled, and another host may do better
	Response json.RawMessage `json:",omitempty"`
	Failure  *failure        `json:",omitempty"`
}

func declined(why error) outcome { return outcome{Declined: true, Failure: describe(why)} }

func marshal[M question | outcome](message M) []byte {
	encoded, _ := json.Marshal(message) // every value has an encoding
	return encoded
}

func encode[T any](v T) (encoded []byte, err error) {
	// By pointer, which also finds a MarshalJSON that has one as its receiver.
	if panicked := guard("MarshalJSON", func() { encoded, err = json.Marshal(&v) }); panicked != nil {
		return nil, panicked
	}
	if len(encoded) > maxJSON {
		return nil, fmt.Errorf("%d bytes of JSON is over the limit of %d", len(encoded), maxJSON)
	}
	return encoded, err
}

func decode[T any](encoded []byte, v *T) (err error) {
	panicked := guard("UnmarshalJSON", func() { err = json.Unmarshal(encoded, v) })
	return cmp.Or(panicked, err)
}

func unusableResponse(cause error) error {
	return fmt.Errorf("ringfence: the request was handled, but its response cannot be passed on: %w", cause)
}

// checkFields refuses a type with a field that JSON would leave out unasked. outer is the types that t is part of.
func checkFields(what string, t reflect.Type, outer ...reflect.Type) error {
	p := reflect.PointerTo(t)
	if slices.Contains(outer, t) ||
		p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return nil
	}
	outer = append(outer, t)
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return checkFields(what, t.Elem(), outer...)
	case reflect.Struct:
		for f := range t.Fields() {
			if f.Name == "_" || f.Tag.Get("json") == "-" {
				continue
			}
			if !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct) {
				return spec.Invalid(what, `JSON would lose the field %s of %v: export it, or tag it json:"-"`, f.Name, t)
			}
			if err := checkFields(what, f.Type, outer...); err != nil {
				return err
			}
		}
	}
	return nil
}
