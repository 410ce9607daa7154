package wire

import (
	"encoding/binary"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
	"github.com/ringfence/ringfence/ring"
)

// maxPolicies is how many policies have a number on one stream. Past it the numbers are given out again.
const maxPolicies = 1 << 10

// A call's fields are its cost and its name, in 8 bytes each; its policy's number, in 2; its id, if it
// has one; and its key.
const callFieldBytes = 18

// The flags of a call.
const (
	isRepeated = 1 << iota
	isNoOffence
	hasMore
	hasID
	isBrief
	isOwn
)

// CallWriter writes the calls of one stream, in their order. It sends each policy once.
type CallWriter struct {
	numbers map[*Policy]uint16
	// Most calls have the policy of the call before, which saves a lookup.
	last   *Policy
	number uint16
}

// Append adds a call to some.
func (w *CallWriter) Append(calls []byte, id uint64, p *Policy, c *store.Call) []byte {
	var arguments []byte
	if unsent := w.use(p); unsent != nil || c.Op != store.OpAllow || c.Ask.Lease != 0 || c.Tenant() != "" {
		arguments = marshal(writeArguments(c, unsent))
	}
	flags := flag(c.Repeated, isRepeated) | flag(c.Ask.NoOffence, isNoOffence)
	if m := c.More; m != nil {
		flags |= hasMore | flag(c.HasID(), hasID) | flag(m.Brief, isBrief) | flag(m.Own, isOwn)
	}
	calls, start := beginItem(calls, id, byte(c.Op), flags)
	if calls = binary.LittleEndian.AppendUint16(appendWord(appendWord(calls, c.Ask.Cost), c.Ask.Name), w.number); flags&hasID != 0 {
		calls = append(calls, c.More.ID[:]...)
	}
	return endItem(append(calls, c.Key...), start, arguments)
}

// use makes w.number that of a policy, and gives its encoding if that has yet to be sent.
func (w *CallWriter) use(p *Policy) (unsent []byte) {
	if p == w.last {
		return nil
	}
	number, known := w.numbers[p]
	if !known {
		if len(w.numbers)%maxPolicies == 0 {
			w.numbers = map[*Policy]uint16{}
		}
		number, unsent = uint16(len(w.numbers)), p.Encoded
		w.numbers[p] = number
	}
	w.last, w.number = p, number
	return unsent
}

func writeArguments(c *store.Call, policy []byte) *pb.Arguments {
	m := &pb.Arguments{Policy: policy, Lease: c.Ask.Lease, Class: []byte(c.Class), Duration: int64(c.For)}
	if c.Op.OnPartition() {
		m.Partition = uint32(c.Partition)
	}
	more := c.More
	if more == nil {
		return m
	}
	m.Issued, m.AsIssued, m.Amount, m.AllTries = more.Issued, more.Dating == store.AsIssued, more.Amount, more.AllTries
	m.After, m.Records, m.Whole, m.Credit, m.Until = []byte(more.After), more.Records, more.Whole, []byte(more.Credit), more.Until
	if m.Tenant, m.Weight = []byte(more.Tenant), uint32(more.Weight); c.Op.Corrects() {
		m.Admission = more.Admission.Append(nil)
	}
	if m.Override = writeOverride(more.Override); more.Limits != nil {
		m.Limits = writeLimits(more.Limits.Limits, 0)
	}
	return m
}

// CallBytes is about how much a call's text adds to a frame, at most.
func CallBytes(p *Policy, c *store.Call) int {
	n := len(p.Encoded) + len(c.Key) + len(c.Class)
	if c.More != nil {
		n += len(c.More.Records) + len(c.More.After) + len(c.More.Credit) + len(c.More.Tenant)
		if c.More.Limits != nil {
			n += (&store.OwnLimits{Limits: c.More.Limits.Limits}).Bytes()
		}
	}
	return n
}

// CallReader reads the calls of one stream, in their order.
type CallReader struct {
	policies []numbered
}

type numbered struct {
	policy *spec.Policy
	err    error
}

// Read fills c, whose key is a view of m. An Allow that needs a More is given spare. The errors are for
// the caller: they wrap spec.ErrInvalid.
func (r *CallReader) Read(m *Item, c *store.Call, spare *store.More) error {
	key := callFieldBytes
	if m.flags&hasID != 0 {
		key += len(state.ID{})
	}
	if len(m.fields) < key {
		return spec.Invalid("call", "it is cut short")
	}
	*c = store.Call{}
	c.Op, c.Repeated, c.Key = store.Op(m.code), m.flags&isRepeated != 0, view(m.fields[key:])
	c.Ask.Cost, c.Ask.Name, c.Ask.NoOffence = wordAt(m.fields, 0), uint64(wordAt(m.fields, 1)), m.flags&isNoOffence != 0
	if m.flags&hasMore != 0 {
		if c.More = spare; c.Op != store.OpAllow {
			c.More = new(store.More)
		}
		*c.More = store.More{Brief: m.flags&isBrief != 0, Own: m.flags&isOwn != 0, Dating: store.IfLatest}
		copy(c.More.ID[:], m.fields[callFieldBytes:key])
	}
	n := int(binary.LittleEndian.Uint16(m.fields[16:]))
	if len(m.message) > 0 || c.Op != store.OpAllow {
		if err := r.readArguments(m.message, n, c); err != nil {
			return spec.Invalid("call", "%v", err)
		}
	}
	if n >= len(r.policies) {
		return spec.Invalid("call", "its policy has not been sent")
	}
	if c.Policy = r.policies[n].policy; c.Policy == nil {
		return r.policies[n].err
	}
	if !c.Op.OnPartition() {
		c.Address(c.Policy, c.Key)
	}
	return c.Check()
}

// readArguments also keeps the policy of a number, if that has come.
func (r *CallReader) readArguments(message []byte, n int, c *store.Call) (err error) {
	var m pb.Arguments
	if err := m.UnmarshalVT(message); err != nil {
		return err
	}
	if len(m.Policy) > 0 && n <= len(r.policies) && n < maxPolicies {
		if n == len(r.policies) {
			r.policies = append(r.policies, numbered{})
		}
		r.policies[n].policy, r.policies[n].err = readPolicy(m.Policy)
	}
	c.Ask.Lease, c.Class, c.For, c.Partition = m.Lease, view(m.Class), time.Duration(m.Duration), int(min(m.Partition, ring.Partitions))
	more := c.More
	if more == nil {
		return nil
	}
	more.Issued, more.Amount, more.AllTries = max(m.Issued, 0), m.Amount, m.AllTries
	more.After, more.Records, more.Whole, more.Credit, more.Until = view(m.After), m.Records, m.Whole, view(m.Credit), m.Until
	if more.Tenant, more.Weight = string(m.Tenant), int(m.Weight); m.AsIssued {
		more.Dating = store.AsIssued
	}
	if more.Override = readOverride(m.Override); m.Limits != nil {
		if more.Limits, err = spec.NewPlan(readLimits(m.Limits.Limits)); err != nil {
			return err
		}
	}
	if c.Op.Corrects() {
		return more.Admission.Read(m.Admission)
	}
	return state.CheckRecords(m.Records)
}
