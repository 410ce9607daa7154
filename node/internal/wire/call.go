package wire

import (
	"bytes"
	"fmt"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
	"github.com/ringfence/ringfence/ring"
)

// maxPolicies is how many policies have a number on one stream. Past it the numbers are given out again.
const maxPolicies = 1 << 10

// CallWriter writes the calls of one stream, in their order. It sends each policy once.
type CallWriter struct {
	numbers map[*Policy]uint32
	// Most calls have the policy of the call before, which saves a lookup.
	last   *Policy
	number uint32
}

// Write fills m, which is empty.
func (w *CallWriter) Write(m *pb.Call, id uint64, p *Policy, c *store.Call) {
	if p != w.last {
		number, known := w.numbers[p]
		if !known {
			if len(w.numbers)%maxPolicies == 0 {
				w.numbers = map[*Policy]uint32{}
			}
			number, m.Policy = uint32(len(w.numbers)), append(m.Policy, p.Encoded...)
			w.numbers[p] = number
		}
		w.last, w.number = p, number
	}
	m.Id, m.Op, m.PolicyNumber, m.Repeated = id, uint32(c.Op), w.number, c.Repeated
	m.Key, m.Class = append(m.Key, c.Key...), append(m.Class, c.Class...)
	m.Cost, m.Name, m.Lease, m.NoOffence = c.Ask.Cost, c.Ask.Name, c.Ask.Lease, c.Ask.NoOffence
	if m.Duration = int64(c.For); c.Op.OnPartition() {
		m.Partition = uint32(c.Partition)
	}
	more := c.More
	if more == nil {
		return
	}
	m.More = &pb.Arguments{
		Brief: more.Brief, Own: more.Own, Issued: more.Issued, Amount: more.Amount, After: []byte(more.After),
		Records: bytes.Clone(more.Records), Whole: more.Whole, AllTries: more.AllTries, AsIssued: more.Dating == store.AsIssued,
		Credit: []byte(more.Credit), Until: more.Until,
	}
	if c.HasID() {
		m.More.Id = bytes.Clone(more.ID[:])
	}
	if c.Op.Corrects() {
		m.More.Admission = more.Admission.Append(nil)
	}
	if more.Limits != nil {
		m.More.Limits = writeLimits(more.Limits.Limits, 0)
	}
}

// CallBytes is about how much a call's text adds to a frame, at most.
func CallBytes(p *Policy, c *store.Call) int {
	n := len(p.Encoded) + len(c.Key) + len(c.Class)
	if c.More != nil {
		n += len(c.More.Records) + len(c.More.After) + len(c.More.Credit)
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

// Read fills c, whose strings are views of m. Its errors are for the caller: they wrap spec.ErrInvalid.
func (r *CallReader) Read(m *pb.Call, c *store.Call) error {
	n := int(m.PolicyNumber)
	if len(m.Policy) > 0 && n <= len(r.policies) && n < maxPolicies {
		if n == len(r.policies) {
			r.policies = append(r.policies, numbered{})
		}
		r.policies[n].policy, r.policies[n].err = readPolicy(m.Policy)
	}
	if n >= len(r.policies) {
		return spec.Invalid("call", "its policy has not been sent")
	}
	p := r.policies[n]
	if p.err != nil {
		return p.err
	}
	*c = store.Call{
		Op: store.Op(toByte(m.Op)), Repeated: m.Repeated, Policy: p.policy, Key: view(m.Key), Class: view(m.Class),
		Ask: rule.Ask{Cost: m.Cost, Name: m.Name, Lease: m.Lease, NoOffence: m.NoOffence},
		For: time.Duration(m.Duration), Partition: int(min(m.Partition, ring.Partitions)),
	}
	if !c.Op.OnPartition() {
		c.Address(c.Policy, c.Key)
	}
	if m.More != nil {
		if err := readArguments(m.More, c); err != nil {
			return spec.Invalid("call", "%v", err)
		}
	}
	return c.Check()
}

func readArguments(m *pb.Arguments, c *store.Call) (err error) {
	c.More = &store.More{Brief: m.Brief, Own: m.Own, Issued: max(m.Issued, 0), Amount: m.Amount, After: view(m.After), Records: m.Records, Whole: m.Whole}
	c.More.Credit, c.More.Until = view(m.Credit), m.Until
	if c.More.AllTries, c.More.Dating = m.AllTries, store.IfLatest; m.AsIssued {
		c.More.Dating = store.AsIssued
	}
	if n := copy(c.More.ID[:], m.Id); n != len(m.Id) || n != 0 && n != len(c.More.ID) {
		return fmt.Errorf("its id is not %d bytes long", len(c.More.ID))
	}
	if m.Limits != nil {
		if c.More.Limits, err = spec.NewPlan(readLimits(m.Limits.Limits)); err != nil {
			return err
		}
	}
	if c.Op.Corrects() {
		return c.More.Admission.Read(m.Admission)
	}
	return state.CheckRecords(m.Records)
}
