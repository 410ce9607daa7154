package rule

import (
	"encoding/binary"
	"math"
	"time"
)

// reader takes apart what the append functions wrote. It keeps its first error, and
// gives zeros from then on, so that a caller checks once.
type reader struct {
	rest    []byte
	written time.Duration
	err     error
}

func newReader(body []byte, written time.Duration) reader {
	return reader{rest: body, written: max(written, -longAgo)}
}

func (r *reader) fail(cause string, args ...any) {
	if r.err == nil {
		r.err = Invalid("stored state", cause, args...)
	}
	r.rest = nil
}

func (r *reader) bytes(n int) []byte {
	if n > len(r.rest) {
		r.fail("it is cut short")
		return make([]byte, n)
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) byte() byte     { return r.bytes(1)[0] }
func (r *reader) uint64() uint64 { return binary.LittleEndian.Uint64(r.bytes(8)) }
func (r *reader) flag() bool     { return r.upTo(1) == 1 }
func (r *reader) number() int64  { return r.upTo(math.MaxInt64) }

func (r *reader) uvarint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.fail("a number is cut short, or too long")
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

func (r *reader) signed() int64 {
	v := r.uvarint()
	return int64(v>>1) ^ -int64(v&1)
}

func (r *reader) upTo(most int64) int64 {
	v := r.uvarint()
	if v > uint64(most) {
		r.fail("the number %d is over its limit of %d", v, most)
		return 0
	}
	return int64(v)
}

func (r *reader) round() int64 {
	switch v := r.uvarint(); {
	case v&1 == 0:
		return int64(v >> 1)
	case v>>1 <= math.MaxInt64/uint64(time.Second):
		return int64(v>>1) * int64(time.Second)
	}
	r.fail("a time is out of range")
	return 0
}

// before is the instant age before the writing, or one long ago.
func (r *reader) before(age time.Duration) time.Duration {
	if r.written < age-longAgo {
		return -longAgo
	}
	return r.written - age
}

func (r *reader) age() time.Duration { return r.before(time.Duration(r.upTo(int64(longAgo)))) }

func (r *reader) end() time.Duration {
	d := time.Duration(r.signed())
	if d >= 0 {
		return plus(r.written, d)
	}
	if d < -longAgo {
		r.fail("a time is out of range")
		return 0
	}
	return r.before(-d)
}
