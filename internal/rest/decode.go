package rest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math/big"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// MaxBodyBytes bounds a JSON body, unless its type has a method MaxBytes.
const MaxBodyBytes = 16 << 10

// Decode reads a body of one JSON object over the defaults in into.
func Decode[T any](w http.ResponseWriter, r *http.Request, into *T) error {
	most := int64(MaxBodyBytes)
	if large, ok := any(into).(interface{ MaxBytes() int64 }); ok {
		most = large.MaxBytes()
	}
	d := spareDecoders.Get().(*decoder)
	_, err := d.body.ReadFrom(http.MaxBytesReader(w, r.Body, most))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return Refuse(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes", most)
	} else if err != nil {
		return BadRequest("reading the body: %v", err)
	}
	// encoding/json would mend such bytes, and so give different keys one quota.
	if !utf8.Valid(d.body.Bytes()) {
		return BadRequest(`the body is not UTF-8; send a key that is not as "key_escaped"`)
	}
	text := bytes.Trim(bytes.TrimPrefix(d.body.Bytes(), []byte("\ufeff")), " \t\r\n")
	if _, none := any(into).(*None); none && len(text) == 0 {
		return nil
	}
	d.text.Reset(text)
	end := d.InputOffset() + int64(len(text))
	if err := d.Decode(into); err != nil {
		return explain(err)
	}
	if d.InputOffset() != end {
		return BadRequest("bad JSON: more follows the object")
	}
	// Only a decoder that has used up its text holds nothing of this request.
	if d.body.Cap() <= maxSpareBytes {
		d.body.Reset()
		spareDecoders.Put(d)
	}
	return nil
}

// decoder reads one body after another. To make one for each would be most of a check's garbage.
type decoder struct {
	*json.Decoder // of text
	text          bytes.Reader
	body          bytes.Buffer
}

const maxSpareBytes = 2 << 10

var spareDecoders = sync.Pool{New: func() any {
	d := &decoder{}
	d.Decoder = json.NewDecoder(&d.text)
	d.DisallowUnknownFields()
	return d
}}

// explain rewords an error of encoding/json, which names Go's types and fields.
func explain(err error) error {
	wrong, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case mistyped && wrong.Field != "":
		field, want, advice := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], wrong.Type.Kind().String(), ""
		switch wrong.Type.Kind() {
		case reflect.Slice:
			want = "array"
		case reflect.Struct:
			want = "object"
		}
		if strings.HasPrefix(wrong.Value, fraction) {
			advice = "; scale the unit so that every figure is whole, as from dollars to cents"
		}
		return BadRequest("%q must be of type %s, not %.64s%s", field, want, wrong.Value, advice)
	case mistyped || errors.Is(err, io.EOF):
		return BadRequest(`the body must be a JSON object such as {"policy":"api","key":"alice"}`)
	}
	return BadRequest("bad JSON: %.128s", strings.TrimPrefix(err.Error(), "json: "))
}

const fraction = "the fraction "

// Whole is an integer, however JSON spells it: many languages write 1500 as 1500.0 or 1.5e3.
type Whole int64

// Or gives the number, or otherwise if the field was left out.
func (n *Whole) Or(otherwise int64) int64 {
	if n == nil {
		return otherwise
	}
	return int64(*n)
}

// UnmarshalJSON refuses what an int64 cannot hold exactly.
func (n *Whole) UnmarshalJSON(data []byte) error {
	text := string(data)
	if i, err := strconv.ParseInt(text, 10, 64); err == nil {
		*n = Whole(i)
		return nil
	}
	if text == "null" { // In a list, it would pass for 0.
		return &json.UnmarshalTypeError{Value: text, Type: reflect.TypeFor[int64]()}
	}
	f, _, err := big.ParseFloat(text, 10, 256, big.ToZero)
	if err != nil { // It is no number, and encoding/json has the words for what it is.
		return json.Unmarshal(data, (*int64)(n))
	}
	i, accuracy := f.Int64()
	switch {
	case !f.IsInt() && !f.IsInf():
		text = fraction + text
	case accuracy == big.Exact && f.Acc() == big.Exact:
		*n = Whole(i)
		return nil
	default:
		text = "number " + text
	}
	return &json.UnmarshalTypeError{Value: text, Type: reflect.TypeFor[int64]()}
}

// decodeQuery fills the fields of into by their tags: "query" and "default", and for an
// int also "minimum" and "maximum".
func decodeQuery[Q any](_ http.ResponseWriter, r *http.Request, into *Q) error {
	query, fields := r.URL.Query(), reflect.ValueOf(into).Elem()
	for _, f := range reflect.VisibleFields(fields.Type()) {
		name := f.Tag.Get("query")
		text := cmp.Or(query.Get(name), f.Tag.Get("default"))
		if name == "" || text == "" {
			continue
		}
		if f.Type.Kind() == reflect.String {
			fields.FieldByIndex(f.Index).SetString(text)
			continue
		}
		least, _ := strconv.Atoi(f.Tag.Get("minimum"))
		most, _ := strconv.Atoi(cmp.Or(f.Tag.Get("maximum"), "2147483647"))
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return BadRequest("%s must be a whole number from %d to %d", name, least, most)
		}
		fields.FieldByIndex(f.Index).SetInt(int64(n))
	}
	return nil
}
