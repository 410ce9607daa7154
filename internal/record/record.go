// Package record is the one form in which state leaves a store: for a backup, a hand-over,
// the disk and an import. Records are laid end to end, and each is:
//
//	written  8 bytes, little-endian: the instant of writing, in ns on the writer's clock
//	id       its length as a varint; then the Kind, the length of the policy's name, that
//	         name, the key, and last 8 bytes for a Slot or 16 for a Memo
//	flags    1 byte
//	lasts    a varint: the seconds for which it matters, rounded up; 0 is a deletion
//	body     its length as a varint, and then what package rule wrote
//
// A record replaces the earlier one of the same id. So a copy is kept, and expires,
// without its body being read.
package record

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"
	"unsafe"

	"github.com/ringfence/ringfence/internal/rule"
)

// Kind is what a record describes. The numbers are stored.
type Kind uint8

// The kinds. Slots and memos stand apart from their key, so that a key with thousands
// of them costs no more to change than one with none.
const (
	Key  Kind = iota + 1 // a key's state
	Slot                 // one holder of the key's Concurrent slots
	Memo                 // the answer to a call that may be repeated
)

// MemoID tells apart the memos of one key.
type MemoID [16]byte

// Flags are facts about a Key that whoever keeps a copy needs. The numbers are stored.
type Flags uint8

// The flags.
const (
	Repeated  Flags = 1 << iota // it was used more than once
	Protected                   // a full store may not forget it
	WithSlots                   // the body has all its slots too, and Slot records do not count

	knownFlags = Repeated | Protected | WithSlots
)

const (
	writtenBytes = 8
	// endless is the lasts of a record that never expires.
	endless = uint64(2*rule.MaxPeriod/time.Second) + 1
	// farthest bounds an instant of writing, so that arithmetic on it cannot overflow.
	farthest = rule.MaxPeriod
)

// ErrDamaged is the root of every error in records that were read.
var ErrDamaged = errors.New("a record is cut short or damaged")

// Record is a view of one record's bytes.
type Record struct {
	Raw, ID, Body []byte
	Flags         Flags
	lasts         uint64
}

// Next reads the first of some records into r, and gives the rest.
func (r *Record) Next(records []byte) (rest []byte, err error) {
	if len(records) < writtenBytes {
		return nil, ErrDamaged
	}
	id, rest, ok := cutBytes(records[writtenBytes:])
	if !ok || len(rest) == 0 || !validID(id) {
		return nil, ErrDamaged
	}
	r.ID, r.Flags = id, Flags(rest[0])
	lasts, n := binary.Uvarint(rest[1:])
	if n <= 0 || r.Flags&^knownFlags != 0 {
		return nil, ErrDamaged
	}
	if r.Body, rest, ok = cutBytes(rest[1+n:]); !ok {
		return nil, ErrDamaged
	}
	r.Raw, r.lasts = records[:len(records)-len(rest)], lasts
	return rest, nil
}

func cutBytes(b []byte) (field, rest []byte, ok bool) {
	size, n := binary.Uvarint(b)
	if n <= 0 || size > uint64(len(b)-n) {
		return nil, nil, false
	}
	return b[n : n+int(size)], b[n+int(size):], true
}

func validID(id []byte) bool {
	if len(id) < 2 || Kind(id[0]) < Key || Kind(id[0]) > Memo {
		return false
	}
	key := len(id) - 2 - int(id[1]) - Kind(id[0]).suffix()
	return key > 0 && key <= rule.MaxKeyBytes
}

// suffix is the length of what follows the key in an id.
func (k Kind) suffix() int { return 8 * int(k-Key) }

// Kind is what the record describes.
func (r *Record) Kind() Kind { return Kind(r.ID[0]) }

// Names gives the record's policy and key, as views of its bytes.
func (r *Record) Names() (policy, key string) {
	names := unsafe.String(&r.ID[2], len(r.ID)-2-r.Kind().suffix())
	return names[:r.ID[1]], names[r.ID[1]:]
}

// Slot names the holder that a Slot record describes.
func (r *Record) Slot() uint64 { return binary.LittleEndian.Uint64(r.ID[len(r.ID)-Slot.suffix():]) }

// Deletes reports whether the record only says that there is nothing.
func (r *Record) Deletes() bool { return r.lasts == 0 }

// Written is the instant of writing, on a clock that is ahead of the writer's by shift.
func (r *Record) Written(shift time.Duration) time.Duration {
	return min(max(time.Duration(binary.LittleEndian.Uint64(r.Raw))+shift, -farthest), farthest)
}

// Expires is the instant, on such a clock, by which the record no longer matters.
func (r *Record) Expires(shift time.Duration) time.Duration {
	if r.lasts >= endless {
		return rule.Forever
	}
	return rule.Now{Mono: r.Written(shift)}.After(time.Duration(r.lasts) * time.Second)
}

// AppendTo copies the record onto a clock that is ahead of the writer's by shift.
func (r *Record) AppendTo(buf []byte, shift time.Duration) []byte {
	return append(binary.LittleEndian.AppendUint64(buf, uint64(r.Written(shift))), r.Raw[writtenBytes:]...)
}

// Check reports whether records are whole. It does not read their bodies.
func Check(records []byte) (err error) {
	var r Record
	for len(records) > 0 && err == nil {
		records, err = r.Next(records)
	}
	return err
}

func appendID(buf []byte, kind Kind, policy, key string, suffix []byte) []byte {
	return append(append(append(append(buf, byte(kind), byte(len(policy))), policy...), key...), suffix...)
}

// begin writes all of a record but its body, which end must then measure.
func begin(buf []byte, kind Kind, policy, key string, suffix []byte, flags Flags, lasts time.Duration, now rule.Now) []byte {
	buf = binary.LittleEndian.AppendUint64(buf, uint64(now.Mono))
	buf = binary.AppendUvarint(buf, uint64(2+len(policy)+len(key)+len(suffix)))
	buf = append(appendID(buf, kind, policy, key, suffix), byte(flags))
	var seconds uint64
	if lasts > 0 {
		seconds = min(uint64((lasts-1)/time.Second)+1, endless)
	}
	return append(binary.AppendUvarint(buf, seconds), 0)
}

// end puts the length of what follows start in the byte before it, making room if need be.
func end(buf []byte, start int) []byte {
	size := len(buf) - start
	if size < 0x80 {
		buf[start-1] = byte(size)
		return buf
	}
	return slices.Replace(buf, start-1, start, binary.AppendUvarint(nil, uint64(size))...)
}
