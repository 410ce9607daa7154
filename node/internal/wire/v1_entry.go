package wire

import (
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// maxKnownLimits bounds the limits that a codec remembers.
const maxKnownLimits = 256

// entryCodec converts between records and the Entry messages of the first release. It reuses
// its memory from entry to entry: under load, nearly every decision becomes one.
type entryCodec struct {
	message pb.Entry
	decoder rule.Decoder
	limits  map[string]*rule.Limit
}

// toEntries leaves out what the first release has no place for: memos, and of a key all but
// its counters and its record.
func (c *entryCodec) toEntries(records []byte, now rule.Now, onLoss func(error)) (entries []byte) {
	for r := range record.All(records) {
		if r.Kind() != record.Key {
			continue
		}
		var state rule.State
		if !r.Deletes() {
			if err := r.ReadState(&c.decoder, 0, &state); err != nil {
				onLoss(err)
				continue
			}
		}
		m := c.write(r, &state, now)
		size := m.SizeVT()
		entries = slices.Grow(protowire.AppendVarint(entries, uint64(size)), size)
		entries = entries[:len(entries)+size]
		_, _ = m.MarshalToSizedBufferVT(entries)
	}
	return entries
}

func (c *entryCodec) toRecords(entries []byte, now rule.Now, onLoss func(error)) (records []byte) {
	for len(entries) > 0 {
		encoded, n := protowire.ConsumeBytes(entries)
		if n < 0 {
			onLoss(malformed("entries are cut short"))
			break
		}
		entries = entries[n:]
		var state rule.State
		if err := c.read(encoded, &state, now); err != nil {
			onLoss(err)
			continue
		}
		m, flags := &c.message, record.Flags(0)
		if m.Repeated {
			flags |= record.Repeated
		}
		for range state.Slots(now) {
			flags |= record.WithSlots
			break
		}
		records = record.AppendKey(records, view(m.Policy), view(m.Key), &state, flags, now)
	}
	return records
}

// write gives a message that is good until the codec's next use.
func (c *entryCodec) write(r *record.Record, state *rule.State, now rule.Now) *pb.Entry {
	m := &c.message
	m.ResetVT()
	policy, key := r.Names()
	m.Policy, m.Key = append(m.Policy, policy...), append(m.Key, key...)
	m.Repeated, m.Origin = r.Flags&record.Repeated != 0, int64(state.Origin-now.Mono)
	for i := range state.Len() {
		// The first release would take an anchored limit for another, and refuse a limit of 0.
		if counter := state.At(i); counter.Live(now) && counter.Limit.From == 0 && counter.Limit.N > 0 {
			writeCounter(Grow(&m.Counters), counter, now)
		}
	}
	if r, ok := state.Record(now); ok {
		m.RecordClears, m.LockEnds = fromNow(r.Clear, now), fromNow(r.Until, now)
		m.Offences, m.LockedByHand = uint32(r.Offences), r.ByHand
	}
	return m
}

func writeCounter(m *pb.Counter, counter *rule.Counter, now rule.Now) {
	m.Limit = marshal(writeLimit(counter.Limit))
	m.Used, m.Extra = counter.Used, counter.EndOrPart
	if counter.Limit.Kind != rule.Concurrent {
		m.Since = fromNow(counter.Since, now)
	}
	for _, mark := range counter.Batches(now) {
		m.MarkAt, m.MarkUnits = append(m.MarkAt, fromNow(mark.At, now)), append(m.MarkUnits, mark.Units)
		if counter.Limit.Kind == rule.Concurrent {
			m.MarkSlot = append(m.MarkSlot, mark.Slot)
		}
	}
}

// read leaves the entry's names in c.message.
func (c *entryCodec) read(encoded []byte, state *rule.State, now rule.Now) error {
	m := &c.message
	m.ResetVT()
	if err := m.UnmarshalVT(encoded); err != nil {
		return malformed("%v", err)
	}
	state.Origin = now.Mono + time.Duration(m.Origin)
	if rule.CheckName(view(m.Policy)) != nil || rule.CheckKey(view(m.Key)) != nil || len(m.Counters) > rule.MaxCounters {
		return malformed("an entry has a bad name or key, or too many counters")
	}
	for _, encoded := range m.Counters {
		counter, err := c.readCounter(encoded, now)
		if err != nil {
			return err
		}
		if state.Find(counter.Limit) != nil {
			return malformed("an entry counts %q twice", counter.Limit)
		}
		state.Add(counter)
	}
	if m.RecordClears == 0 {
		return nil
	}
	if m.LockEnds > m.RecordClears || m.LockEnds < longAgo || m.Offences >= 1<<31 {
		return malformed("an entry has a record that cannot be")
	}
	state.SetRecord(rule.Record{
		Until: instant(m.LockEnds, now), Clear: instant(m.RecordClears, now),
		Offences: int32(m.Offences), ByHand: m.LockedByHand,
	})
	return nil
}

func (c *entryCodec) limit(encoded []byte) (*rule.Limit, error) {
	if l := c.limits[string(encoded)]; l != nil {
		return l, nil
	}
	l, err := decodeLimit(encoded)
	if c.limits == nil || len(c.limits) >= maxKnownLimits {
		c.limits = map[string]*rule.Limit{}
	}
	if err == nil {
		c.limits[string(encoded)] = l
	}
	return l, err
}

func (c *entryCodec) readCounter(m *pb.Counter, now rule.Now) (rule.Counter, error) {
	l, err := c.limit(m.Limit)
	if err != nil {
		return rule.Counter{}, err
	}
	counter := rule.Counter{Limit: l, Used: m.Used, Since: instant(m.Since, now), EndOrPart: m.Extra}
	bucket := l.Kind == rule.Token || l.Kind == rule.Leaky
	if m.Used < 0 || m.Extra < 0 || m.Since > 0 || m.Since < longAgo || bucket && m.Extra >= int64(l.Per) {
		return counter, malformed("a counter of %q has figures that cannot be", l)
	}
	if l.Kind == rule.Sliding || l.Kind == rule.Concurrent {
		marks, err := readMarks(m, l.Kind, now)
		counter.SetBatches(marks)
		return counter, err
	}
	return counter, nil
}

func decodeLimit(encoded []byte) (*rule.Limit, error) {
	var m pb.Limit
	if len(encoded) > rule.MaxLimitText || m.UnmarshalVT(encoded) != nil {
		return nil, malformed("a counter's limit cannot be read")
	}
	l := readLimit(&m)
	if err := l.Check(); err != nil {
		return nil, malformed("a counter's limit: %v", err)
	}
	if l.N == 0 {
		return nil, malformed("a limit of 0 has a counter")
	}
	return &l, nil
}

func readMarks(m *pb.Counter, kind rule.Kind, now rule.Now) ([]rule.Batch, error) {
	n, most, slots := len(m.MarkAt), rule.MaxSlidingBatches, 0
	if kind == rule.Concurrent {
		most, slots = rule.MaxHolders, n
	}
	if n > most || len(m.MarkUnits) != n || len(m.MarkSlot) != slots {
		return nil, malformed("a counter's marks are too many, or incomplete")
	}
	marks, previous := make([]rule.Batch, n), longAgo
	for i, at := range m.MarkAt {
		if at < previous || at > int64(rule.MaxLease) || m.MarkUnits[i] <= 0 {
			return nil, malformed("a counter's marks are out of order, or empty")
		}
		marks[i], previous = rule.Batch{At: instant(at, now), Units: m.MarkUnits[i]}, at
		if slots > 0 {
			marks[i].Slot = m.MarkSlot[i]
		}
	}
	return marks, nil
}

// longAgo is before anything that can still matter, and safe to do arithmetic on.
const longAgo = -2 * int64(rule.MaxPeriod)

// fromNow and instant carry an instant between two clocks. The time in transit is
// lost, so whatever moves ends a little late, and never early.
func fromNow(t time.Duration, now rule.Now) int64 {
	if t == rule.Forever {
		return int64(rule.Forever)
	}
	return int64(t - now.Mono)
}

func instant(fromNow int64, now rule.Now) time.Duration {
	if d := time.Duration(fromNow); d < rule.Forever-now.Mono {
		return now.Mono + d
	}
	return rule.Forever
}
