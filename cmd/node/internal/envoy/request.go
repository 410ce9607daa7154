package envoy

import (
	"errors"
	"fmt"
	"math"

	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/encoding/protowire"
)

const maxEntries = 32

// request is a RateLimitRequest. The generated type cannot stand in for it: that refuses
// a string that is not UTF-8, Envoy copies any bytes from a client's header into one, and a
// call that fails lets the client through.
type request struct {
	domain      string
	descriptors []descriptor
	hits        uint32
}

type descriptor struct {
	entries  []entry
	override override
	hits     int64
	hasHits  bool // only a descriptor can tell 0 from not set
	negative bool
}

type entry struct{ name, value string }

// override is a descriptor's own limit. The zero value is none.
type override struct {
	quota, multiplier uint32
	unit              typev3.RateLimitUnit
}

func (r *request) cost(d *descriptor) int64 {
	if d.hasHits {
		return d.hits
	}
	return int64(max(r.hits, 1))
}

// statesHits reports whether Envoy was told what d costs. That is how it reports the cost of a
// response, and nothing in the message tells such a report from a request.
func (r *request) statesHits(d *descriptor) bool { return d.hasHits || r.hits > 1 }

func readRequest(message []byte) (*request, error) {
	r := &request{}
	err := eachField(message, func(f field) error {
		switch f.tag {
		case bytesAt(1):
			r.domain = string(f.bytes)
		case bytesAt(2):
			if len(r.descriptors) == maxDescriptors {
				return fmt.Errorf("%w: its descriptors are over the limit of %d", errTooLarge, maxDescriptors)
			}
			r.descriptors = append(r.descriptors, descriptor{})
			return eachField(f.bytes, r.descriptors[len(r.descriptors)-1].read)
		case numberAt(3):
			r.hits = uint32(f.number)
		}
		return nil
	})
	if err == nil && (r.domain == "" || len(r.descriptors) == 0) {
		err = errors.New("a request needs a domain and at least one descriptor")
	}
	return r, err
}

func (d *descriptor) read(f field) error {
	switch f.tag {
	case bytesAt(1):
		// No rule has this many entries, so further ones cannot change the answer.
		if len(d.entries) < maxEntries {
			d.entries = append(d.entries, entry{})
			return eachField(f.bytes, d.entries[len(d.entries)-1].read)
		}
	case bytesAt(2):
		return eachField(f.bytes, d.override.read)
	case bytesAt(3):
		hits, err := unwrap(f.bytes)
		d.hits, d.hasHits = int64(min(hits, math.MaxInt64)), true
		return err
	case numberAt(4):
		d.negative = f.number != 0
	}
	return nil
}

func (e *entry) read(f field) error {
	switch f.tag {
	case bytesAt(1):
		e.name = string(f.bytes)
	case bytesAt(2):
		e.value = string(f.bytes)
	}
	return nil
}

func (o *override) read(f field) error {
	switch f.tag {
	case numberAt(1):
		o.quota = uint32(f.number)
	case numberAt(2):
		o.unit = typev3.RateLimitUnit(f.number)
	case bytesAt(3):
		multiplier, err := unwrap(f.bytes)
		o.multiplier = uint32(multiplier)
		return err
	}
	return nil
}

// unwrap reads a UInt32Value or a UInt64Value.
func unwrap(message []byte) (n uint64, err error) {
	err = eachField(message, func(f field) error {
		if f.tag == numberAt(1) {
			n = f.number
		}
		return nil
	})
	return n, err
}

// field is one field of a protobuf message, with the value that its tag calls for.
type field struct {
	tag, number uint64
	bytes       []byte
}

func bytesAt(n protowire.Number) uint64  { return protowire.EncodeTag(n, protowire.BytesType) }
func numberAt(n protowire.Number) uint64 { return protowire.EncodeTag(n, protowire.VarintType) }

func eachField(message []byte, read func(field) error) error {
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeTag(message)
		if n < 0 {
			return protowire.ParseError(n)
		}
		f := field{tag: protowire.EncodeTag(number, kind)}
		switch message = message[n:]; kind {
		case protowire.BytesType:
			f.bytes, n = protowire.ConsumeBytes(message)
		case protowire.VarintType:
			f.number, n = protowire.ConsumeVarint(message)
		default:
			n = protowire.ConsumeFieldValue(number, kind, message)
		}
		if n < 0 {
			return protowire.ParseError(n)
		}
		if err := read(f); err != nil {
			return err
		}
		message = message[n:]
	}
	return nil
}
