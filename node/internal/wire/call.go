package wire

import (
	"bytes"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
	"github.com/ringfence/ringfence/ring"
)

// WriteCall fills m, which is empty but for its policy: the stream chooses how to name that.
func WriteCall(m *pb.Call, id uint64, c *store.Call) {
	m.Id, m.Op = id, uint32(c.Op)
	m.Key = append(m.Key, c.Key...)
	m.Class = append(m.Class, c.Class...)
	m.Cost, m.Slot, m.Lease, m.Harmless = c.Ask.Cost, c.Ask.Slot, c.Ask.Lease, c.Ask.NoOffence
	if m.Duration = int64(c.For); c.Op.Lists() {
		m.Partition = uint32(c.Partition)
	}
	m.ReceiptCost, m.ReceiptSlot = c.Receipt.Cost, c.Receipt.Slot
	m.ReceiptStamp, m.ReceiptBacklog = int64(c.Receipt.Stamp), int64(c.Receipt.Backlog)
	if c.More != nil || c.Receipt.Wall != 0 {
		writeMore(m, c)
	}
}

func writeMore(m *pb.Call, c *store.Call) {
	more := pb.CallMore{ReceiptWall: c.Receipt.Wall}
	if c.More != nil {
		more.Admission, more.Amount = c.More.Admission, c.More.Amount
		more.After, more.Bundle = []byte(c.More.After), writeBundle(c.More.Bundle)
		if c.IsOnce() {
			more.Once = c.More.Once[:]
		}
		if c.More.Limits != nil {
			more.Limits = writeLimits(c.More.Limits.Limits)
		}
	}
	m.More = slices.Grow(m.More, more.SizeVT())[:more.SizeVT()]
	_, _ = more.MarshalToSizedBufferVT(m.More)
}

func readMore(encoded []byte, c *store.Call) error {
	if len(encoded) == 0 && !c.Op.TakesMore() {
		return nil
	}
	var m pb.CallMore
	if err := m.UnmarshalVTUnsafe(encoded); err != nil {
		return rule.Invalid("call", "%v", err)
	}
	bundle, err := readBundle(m.Bundle)
	if err != nil {
		return rule.Invalid("call", "%v", err)
	}
	c.More, c.Receipt.Wall = &store.More{Admission: m.Admission, Amount: m.Amount, After: view(m.After), Bundle: bundle}, m.ReceiptWall
	if n := copy(c.More.Once[:], m.Once); n != len(m.Once) || n != 0 && n != len(c.More.Once) {
		return rule.Invalid("call", "its id is not %d bytes long", len(c.More.Once))
	}
	if len(m.Limits) > 0 || c.Op == store.OpSetLimits {
		limits, err := readLimits(m.Limits)
		if err != nil {
			return err
		}
		if c.More.Limits, err = rule.NewPolicy(rule.Terms{Name: c.Policy.Name, Limits: limits}); err != nil {
			return err
		}
	}
	return c.CheckMore()
}

// CallReader reads the calls of one stream.
type CallReader struct {
	Policies *Policies
	// Most calls have the policy of the call before, which saves a lookup.
	encoded []byte
	policy  *rule.Policy
}

// Read fills c, whose strings are views of m. Its errors are for the caller: they
// wrap rule.ErrInvalid.
func (r *CallReader) Read(m *pb.Call, c *store.Call) error {
	if r.policy == nil || !bytes.Equal(m.Policy, r.encoded) {
		p, err := r.Policies.get(m.Policy)
		if err != nil {
			return err
		}
		r.policy, r.encoded = p, append(r.encoded[:0], m.Policy...)
	}
	return ReadCall(m, r.policy, c)
}

// ReadCall is [CallReader.Read] for a call whose policy is known already.
func ReadCall(m *pb.Call, p *rule.Policy, c *store.Call) error {
	*c = store.Call{
		Policy:    p,
		Op:        store.Op(toByte(m.Op)),
		Key:       view(m.Key),
		Class:     view(m.Class),
		Ask:       rule.Ask{Cost: m.Cost, Slot: m.Slot, Lease: m.Lease, NoOffence: m.Harmless},
		For:       time.Duration(m.Duration),
		Partition: int(min(m.Partition, ring.Partitions)),
		Receipt:   readReceipt(m.ReceiptCost, m.ReceiptStamp, m.ReceiptBacklog, m.ReceiptSlot),
	}
	if err := checkCall(c); err != nil {
		return err
	}
	if !c.Op.Lists() {
		c.Address(p, c.Key)
	}
	return readMore(m.More, c)
}

func readReceipt(cost, stamp, backlog int64, slot uint64) rule.Receipt {
	return rule.Receipt{Cost: cost, Stamp: time.Duration(stamp), Backlog: time.Duration(backlog), Slot: slot}
}

func checkCall(c *store.Call) error {
	switch {
	case !c.Op.Known():
		return rule.Invalid("operation", "%d is unknown to the key's holder, which may be of an older release", c.Op)
	case min(c.Ask.Cost, c.Ask.Lease, c.Receipt.Cost, int64(c.Receipt.Backlog), int64(c.For)) < 0:
		return rule.Invalid("call", "it has a negative cost or duration")
	case c.Partition >= ring.Partitions:
		return rule.Invalid("partition", "it must be below %d", ring.Partitions)
	case c.Op.Lists() && c.Key == "":
		return nil
	case c.Op == store.OpWait:
		if err := c.Policy.CheckClass(c.Class); err != nil {
			return err
		}
	}
	return rule.CheckKey(c.Key)
}
