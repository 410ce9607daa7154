package migrate

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/node/internal/export"
)

// Directories and running members hold records. Each is the instant of its writing, an id that ends
// in its key or its slot, flags, the seconds that it lasts, and a body. Instants count from its writing.

var errDamaged = errors.New("a record is cut short or damaged")

// The kinds of record, and the one flag that matters here.
const (
	keyRecord, slotRecord, memoRecord = 1, 2, 3
	withSlots                         = 4
)

// The sections of a key's state. Those from 1 to 6 are a counter, by the kind of its limit.
const (
	anchoredSection = 7
	lockSection     = iota + 15
	ledgerSection
	ownSection
	grantSection
	writeSection
	pauseSection
	lockStampSection
)

// maxLease is how far ahead the charges of a sliding limit are dated from.
const maxLease = wall(100 * time.Millisecond)

type record struct {
	written     wall
	kind, flags byte
	policy, key string
	slot        uint64
	deletes     bool
	body        []byte
}

// reader keeps its first error, and gives zeros from then on, so that a caller checks once.
type reader struct {
	rest    []byte
	written wall // that its instants count from
	err     error
}

func (r *reader) require(holds bool) bool {
	if !holds {
		r.rest, r.err = nil, errDamaged
	}
	return holds
}

func (r *reader) bytes(n int) []byte {
	if !r.require(n <= len(r.rest)) {
		return make([]byte, n)
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) uvarint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if !r.require(n > 0) {
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

func (r *reader) upTo(most int) int64 {
	if v := r.uvarint(); r.require(v <= uint64(most)) {
		return int64(v)
	}
	return 0
}

func (r *reader) byte() byte    { return r.bytes(1)[0] }
func (r *reader) word() uint64  { return binary.LittleEndian.Uint64(r.bytes(8)) }
func (r *reader) text() []byte  { return r.bytes(int(r.upTo(len(r.rest)))) }
func (r *reader) number() int64 { return int64(r.uvarint() & math.MaxInt64) }
func (r *reader) stamp() wall   { return wall(r.number()) }
func (r *reader) age() wall     { return r.written - r.stamp() }
func (r *reader) end() wall     { return spec.Plus(r.written, wall(r.signed())) }

func (r *reader) signed() int64 {
	v := r.uvarint()
	return max(int64(v>>1)^-int64(v&1), -math.MaxInt64)
}

// round reads nanoseconds that may have been written as whole seconds.
func (r *reader) round() wall {
	v := r.uvarint()
	if v&1 == 0 {
		return wall(v >> 1)
	}
	return wall(spec.Times(int64(v>>1), time.Second))
}

// record reads the next record. Its writer's clock read 0 at the wall time epoch.
func (r *reader) record(epoch wall) (rec record) {
	rec.written = epoch + wall(r.word())
	id := reader{rest: r.text()}
	rec.kind, rec.policy = id.byte(), string(id.bytes(int(id.byte())))
	keyBytes := len(id.rest) - 8*(int(rec.kind)-keyRecord)
	if !r.require(rec.kind >= keyRecord && rec.kind <= memoRecord && keyBytes > 0 && keyBytes <= spec.MaxKeyBytes && spec.CheckName(rec.policy) == nil) {
		return rec
	}
	if rec.key = string(id.bytes(keyBytes)); rec.kind == slotRecord {
		rec.slot = id.word()
	}
	rec.flags, rec.deletes, rec.body = r.byte(), r.uvarint() == 0, r.text()
	return rec
}

// read decodes a key's record, and those of its slots that stand apart from it.
func (k *key) read(rec record, slots []record) error {
	*k = key{written: rec.written}
	r := reader{rest: rec.body, written: rec.written}
	if rec.flags&withSlots != 0 {
		body := r.text()
		for slots = nil; len(r.rest) > 0; {
			slots = append(slots, record{written: rec.written, slot: r.word(), body: r.text()})
		}
		r.rest = body
	}
	for k.Origin = export.ID(uint64(rec.written) + r.word()); len(r.rest) > 0; {
		k.readSection(&r)
	}
	for _, slot := range slots {
		for r.rest, r.written = slot.body, slot.written; len(r.rest) > 0; {
			l := spec.Limit{Kind: spec.Kind(r.byte()), Per: time.Duration(r.round())}
			held := charge{r.age(), r.upTo(spec.MaxSlots), export.ID(slot.slot)}
			for i := range k.Usage {
				if c := &k.Usage[i]; c.Limit.SharesCounter(&l) {
					c.Charges = append(c.Charges, held)
				}
			}
		}
	}
	return r.err
}

func (k *key) readSection(r *reader) {
	if r.rest[0] <= anchoredSection {
		k.Usage = append(k.Usage, r.counter())
		return
	}
	switch r.byte() {
	case lockSection:
		k.Lock = &hold{Until: r.end(), Forgiven: r.end(), Offences: int32(r.upTo(math.MaxInt32)), ByHand: r.byte() != 0}
	case lockStampSection:
		if r.require(k.Lock != nil) {
			k.Lock.SetAt = r.stamp()
		}
	case pauseSection:
		k.Pause = &hold{Until: r.end(), SetAt: r.stamp()}
	case ledgerSection:
		k.Ledgers = append(k.Ledgers, r.ledger())
	case ownSection:
		k.Own = &own{SetAt: r.stamp(), Until: r.stamp(), Limits: []export.Limit{}}
		for range r.upTo(spec.MaxLimits) {
			k.Own.Limits = append(k.Own.Limits, r.limit())
		}
	case grantSection:
		g := grant{Limit: r.limit(), Term: export.ID(r.word()), Began: r.stamp(), Last: r.stamp(), Extra: r.number()}
		if g.Limit.Kind == spec.Calendar {
			g.Ends = r.round()
		} else {
			g.Ends = r.end()
		}
		k.Grants = append(k.Grants, g)
	case writeSection:
		w := write{Write: [...]string{"", "reset", "unlock", "limits", "used"}[r.upTo(4)], At: r.stamp(), KeptUntil: r.stamp()}
		if w.Write == "used" {
			w.Limit = r.limit()
		}
		k.Writes = append(k.Writes, w)
	default:
		r.require(false)
	}
}

func (r *reader) limit() (l export.Limit) {
	if l.Kind = spec.Kind(r.byte()); l.Kind == anchoredSection {
		l.Kind, l.From = spec.Calendar, r.number()
	}
	switch l.N = r.number(); l.Kind {
	case spec.Calendar:
		l.Unit, l.Zone = spec.Unit(r.byte()), string(r.text())
	case spec.Token:
		l.Burst, l.Per = r.number(), time.Duration(r.round())
	default:
		l.Per = time.Duration(r.round())
	}
	r.require(l.Check() == nil)
	return l
}

func (r *reader) counter() counter {
	c := counter{Limit: r.limit()}
	switch c.Limit.Kind {
	case spec.Fixed:
		c.Since, c.Used = r.age(), r.number()
	case spec.Calendar:
		c.Since, c.Ends, c.Used = r.age(), r.round(), r.number()
	case spec.Token, spec.Leaky:
		c.Since, c.Part, c.Used = r.age(), r.number(), r.number()
	case spec.Sliding:
		c.Since = r.age()
		for range r.upTo(len(r.rest)) {
			c.Charges = append(c.Charges, charge{At: r.age() + maxLease, Units: r.number()})
		}
	}
	return c
}

func (r *reader) ledger() ledger {
	l := ledger{Limit: r.limit(), Starts: r.round()}
	l.Ends = spec.Plus(l.Starts, r.round())
	l.KeptUntil = spec.Plus(l.Ends, r.round())
	erasures := r.byte() != 0
	if erasures {
		l.SetAt, l.SetTo = r.stamp(), r.number()
	}
	for range r.upTo(len(r.rest)) {
		t := term{Term: export.ID(r.word()), Began: r.stamp()}
		if t.Last, t.Seq, t.Units = spec.Plus(t.Began, r.stamp()), r.number(), r.signed(); erasures {
			t.ErasedSeq, t.Erased = r.number(), r.signed()
		}
		l.Terms = append(l.Terms, t)
	}
	return l
}
