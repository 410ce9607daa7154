package state

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"
	"unsafe"

	"github.com/ringfence/ringfence/internal/spec"
)

// State leaves a member, for a backup, a hand-off, the disk or an import, as records that are
// laid end to end. Each is its Kind in a byte, and its payload after its length as a varint.
// Instants in them count from one instant, which whatever carries the records must give.
// Disks keep this form, so a number never changes its meaning, and what is new takes a new one.

// Kind is what a record describes.
type Kind uint8

// The kinds, and their payloads.
const (
	KeyRecord     Kind = iota + 1 // the policy's name and the key, each after its length, and a State
	ChargeRecord                  // an ID, the seconds for which it is kept, and a Charge
	SettledRecord                 // a Settled
)

// ErrDamaged is the root of every error in records that were read.
var ErrDamaged = errors.New("a record is cut short or damaged")

// Record is a view of one record's bytes.
type Record struct {
	Kind         Kind
	Raw, Payload []byte
}

// Next reads the first of some records, and gives the rest.
func Next(records []byte) (r Record, rest []byte, err error) {
	in := reader{all: records}
	kind, payload := Kind(in.byte()), in.text(len(records))
	if in.err != nil {
		return r, nil, ErrDamaged
	}
	return Record{kind, records[:in.next], payload}, in.rest(), nil
}

// Records yields records up to the first that is cut short.
func Records(records []byte) func(yield func(Record) bool) {
	return func(yield func(Record) bool) {
		for rest := records; len(rest) > 0; {
			var r Record
			var err error
			if r, rest, err = Next(rest); err != nil || !yield(r) {
				return
			}
		}
	}
}

// CheckRecords reports whether records are whole. It does not read their payloads.
func CheckRecords(records []byte) (err error) {
	for len(records) > 0 && err == nil {
		_, records, err = Next(records)
	}
	return err
}

// begin starts a record or a section, and gives where its payload does, for end.
func begin(buf []byte, kind byte) ([]byte, int) { return append(buf, kind, 0), len(buf) + 2 }

// end puts the length of what follows start in the byte before it, making room if need be.
func end(buf []byte, start int) []byte {
	size := len(buf) - start
	if size < 0x80 {
		buf[start-1] = byte(size)
		return buf
	}
	var length [binary.MaxVarintLen64]byte
	return slices.Replace(buf, start-1, start, binary.AppendUvarint(length[:0], uint64(size))...)
}

// AppendKey writes a key's state, with its instants counted from at.
func AppendKey(buf []byte, policy, key string, s *State, at time.Duration) []byte {
	buf, start := begin(buf, byte(KeyRecord))
	return end(s.append(appendText(appendText(buf, policy), key), at), start)
}

// Key gives the names of a KeyRecord, as views of its bytes, and what [Decoder.Read] takes.
func (r Record) Key() (policy, key string, body []byte, err error) {
	in := reader{all: r.Payload}
	name, text := in.text(spec.MaxNameBytes), in.text(spec.MaxKeyBytes)
	if in.err != nil || len(name) == 0 {
		return "", "", nil, ErrDamaged
	}
	return unsafe.String(&name[0], len(name)), unsafe.String(unsafe.SliceData(text), len(text)), in.rest(), nil
}

// AppendCharge writes the record of a charge that [Charge.Append] has encoded.
func AppendCharge(buf []byte, id ID, lasts time.Duration, body []byte) []byte {
	buf, start := begin(buf, byte(ChargeRecord))
	buf = appendNumber(append(buf, id[:]...), (max(lasts, 1)-1)/time.Second+1)
	return end(append(buf, body...), start)
}

// Charge gives the id of a ChargeRecord, how long it is kept, and what [Charge.Read] takes.
func (r Record) Charge() (id ID, lasts time.Duration, body []byte, err error) {
	in := reader{all: r.Payload}
	id = ID(in.bytes(len(id)))
	lasts = time.Duration(in.upTo(int64(2*spec.MaxPeriod/time.Second))) * time.Second
	return id, lasts, in.rest(), in.err
}

// AppendSettled writes a SettledRecord.
func AppendSettled(buf []byte, s Settled) []byte {
	buf, start := begin(buf, byte(SettledRecord))
	buf = binary.AppendUvarint(appendWord(buf, s.Writer), s.Block)
	return end(appendNumber(appendWord(buf, s.Bits), s.Wall), start)
}

// Settled reads a SettledRecord.
func (r Record) Settled() (Settled, error) {
	in := reader{all: r.Payload}
	s := Settled{in.word(), in.uvarint(), in.word(), in.number()}
	return s, in.err
}
