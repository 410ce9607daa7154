package state

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

// farthest bounds how far back an instant lies, so that arithmetic on it cannot overflow.
const farthest = spec.MaxPeriod + 24*time.Hour

// appendNumber writes a number that is not negative.
func appendNumber[T ~int | ~int32 | ~int64 | ~uint32](buf []byte, n T) []byte {
	return binary.AppendUvarint(buf, uint64(n))
}

func appendSigned[T ~int64](buf []byte, n T) []byte { return binary.AppendVarint(buf, int64(n)) }

// appendWord writes a number that is random, and so would be no shorter as a varint.
func appendWord(buf []byte, w uint64) []byte { return binary.LittleEndian.AppendUint64(buf, w) }

func appendText(buf []byte, text string) []byte { return append(appendNumber(buf, len(text)), text...) }

// appendRound writes nanoseconds that are usually whole seconds, and are then short.
func appendRound[T ~int64](buf []byte, ns T) []byte {
	if ns%1e9 == 0 {
		return binary.AppendUvarint(buf, uint64(ns/1e9)<<1|1)
	}
	return binary.AppendUvarint(buf, uint64(ns)<<1)
}

// appendInstant writes an instant that may be past, to come, or Forever.
func appendInstant(buf []byte, t, at time.Duration) []byte {
	if t == spec.Forever {
		return appendSigned(buf, t)
	}
	return appendSigned(buf, max(spec.Plus(t, -at), -farthest))
}

func flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

// reader takes apart what the append functions wrote. It keeps its first error, and gives
// zeros from then on, so that a caller checks once.
type reader struct {
	all  []byte
	next int           // moving an index, unlike a slice, needs no write barrier
	at   time.Duration // that instants count from
	err  error
}

func (r *reader) fail(cause string) {
	if r.err == nil {
		r.err = fmt.Errorf("%w: %s", ErrDamaged, cause)
	}
	r.next = len(r.all)
}

func (r *reader) left() int    { return len(r.all) - r.next }
func (r *reader) rest() []byte { return r.all[r.next:] }

func (r *reader) bytes(n int) []byte {
	if n > r.left() {
		r.fail("it ends too soon")
		return make([]byte, n)
	}
	r.next += n
	return r.all[r.next-n : r.next]
}

// text reads at most so many bytes, after their length.
func (r *reader) text(most int) []byte {
	n := r.uvarint()
	if n > uint64(min(most, r.left())) {
		r.fail("a text is cut short, or too long")
		return nil
	}
	r.next += int(n)
	return r.all[r.next-int(n) : r.next]
}

func (r *reader) byte() byte     { return r.bytes(1)[0] }
func (r *reader) word() uint64   { return binary.LittleEndian.Uint64(r.bytes(8)) }
func (r *reader) float() float64 { return math.Float64frombits(r.word()) }
func (r *reader) number() int64  { return r.upTo(math.MaxInt64) }
func (r *reader) stamp() Stamp   { return Stamp(r.number()) }

func (r *reader) uvarint() uint64 {
	v, n := binary.Uvarint(r.rest())
	if n <= 0 {
		r.fail("a number is cut short, or too long")
		return 0
	}
	r.next += n
	return v
}

func (r *reader) signed() int64 {
	v := r.uvarint()
	return max(int64(v>>1)^-int64(v&1), -math.MaxInt64)
}

func (r *reader) upTo(most int64) int64 {
	v := r.uvarint()
	if v > uint64(most) {
		r.fail("a number is out of range")
		return 0
	}
	return int64(v)
}

func (r *reader) round() int64 {
	v := r.uvarint()
	if v&1 == 0 {
		return int64(v >> 1)
	}
	return int64(spec.Times(int64(v>>1), time.Second))
}

func (r *reader) instant() time.Duration {
	return max(spec.Plus(r.at, max(time.Duration(r.signed()), -farthest)), -farthest)
}

// past reads an instant that cannot lie far ahead.
func (r *reader) past() time.Duration { return min(r.instant(), r.at+time.Minute) }
